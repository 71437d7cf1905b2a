"""A trial: runs one case once, and judges the run."""

import asyncio
import time
import uuid
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from typing import Any

from surefoot.activities.failures import from_exception
from surefoot.activities.values.to_json import jsonable
from surefoot.authoring.family import family_of, has_deferred_tools
from surefoot.client.client import internals
from surefoot.client.requests import checked_request
from surefoot.client.views import Run
from surefoot.core.base import format_call
from surefoot.core.errors import DefinitionError, SurefootError
from surefoot.evals.agent_copy import SCRIPTED, model_name, stubs_for, use_scripts
from surefoot.evals.callbacks import call_by_name, name_of
from surefoot.evals.case_worker import CaseWorker, EvalOptions, case_worker
from surefoot.evals.expectations import forbidden, gave_expected_answer, made_expected_calls, wrong_outcome, wrong_path
from surefoot.evals.fault_injector import FaultInjector
from surefoot.evals.observation import Observation, ran, read_family
from surefoot.evals.person import ScriptedPerson, Unanswered
from surefoot.evals.reading import check
from surefoot.evals.results import Trial
from surefoot.evals.suite import Case, Earlier, Expect, Fault, scripts_of

_LONG_SLEEP = timedelta(minutes=1)


class TrialRunner:
    def __init__(self, options: EvalOptions, case: Case, repeat: int, faults: Sequence[Fault]) -> None:
        self._options = options
        self._suite = suite = options.suite
        self._case = case
        self._scope = f"eval-{uuid.uuid4().hex[:12]}"
        self._id = f"{self._scope}-case"
        self._runs = {f"{self._scope}-{n}-before": run for n, run in enumerate(case.before, 1)} | {self._id: case}
        self._injector = FaultInjector(
            self._id, [case.fault] if case.fault else faults, f"{options.seed} {case.name} {repeat}"
        )
        self._people: dict[str, ScriptedPerson] = {}
        scripted = suite.agent.name in scripts_of(case, suite.agent.name)
        model = SCRIPTED if scripted else model_name(suite.agent, options.model)
        self._trial = Trial(case=case.name, repeat=repeat, model=model or "")

    async def run(self) -> Trial:
        trial = self._trial
        try:
            async with case_worker(self._options, self._case, self._scope, list(self._runs), self._injector) as worker:
                self._prepare(worker)
                began = time.monotonic()
                stuck = await self._drive_runs(worker)
                trial.seconds = round(time.monotonic() - began, 3)
                await self._judge(worker, stuck)
        except DefinitionError:
            raise
        except Exception as error:
            cause = str(error) if isinstance(error, SurefootError) else from_exception(error).message
            trial.problems.append(f"The case could not be run: {cause}")
            trial.completed = False
        trial.passed = not trial.problems
        return trial

    def _prepare(self, worker: CaseWorker) -> None:
        agent = self._suite.agent
        if has_deferred_tools(family_of(agent)):
            check(self._suite, [host.agent for host in worker.hosts])
        for host in worker.hosts:
            scripts = {id: scripts_of(run, agent.name).get(host.agent.name) for id, run in self._runs.items()}
            if given := {id: lines for id, lines in scripts.items() if lines}:
                use_scripts(host, given)
        self._people = {id: ScriptedPerson(worker.client, run, self._injector) for id, run in self._runs.items()}

    async def _drive_runs(self, worker: CaseWorker) -> Exception | None:
        seconds = self._options.timeout or self._case.timeout or self._suite.timeout
        groups = [list(self._runs)] if self._case.together else [[id] for id in self._runs]
        try:
            async with asyncio.timeout(seconds) as limit:
                for group in groups:
                    for id in group:
                        await self._start(worker, id, self._runs[id])
                    # Runs that go together all reach their first ask before any is answered.
                    idle = [await self._wait_until_idle(worker, id) for id in group]
                    responding = [self._respond_until_done(worker, run) for run in idle]
                    for end in filter(None, await asyncio.gather(*responding, return_exceptions=True)):
                        raise end
        except TimeoutError:
            if not limit.expired():
                raise
            return TimeoutError(f"It did not end within {seconds:g} seconds. A slow model needs a larger --timeout.")
        except Unanswered as error:
            return error
        return None

    async def _start(self, worker: CaseWorker, id: str, run: Earlier) -> None:
        if run.prepare:
            await call_by_name(run.prepare, worker.values)
        fields = {name: getattr(run, name) for name in ("goal", "input", "user", "tenant", "role", "environment")}
        if self._suite.writes == "stub":
            given = jsonable(self._suite.stubs | self._case.stubs)
            fields["stubs"] = stubs_for([host.agent for host in worker.hosts]) | given
        await internals(worker.client).start(id, *checked_request(self._suite.agent, **fields))
        if id == self._id:
            self._trial.run = id

    async def _respond_until_done(self, worker: CaseWorker, run: Run) -> None:
        script, person = self._runs[run.id], self._people[run.id]
        messages, rollback = list(script.messages), script.rollback
        while True:
            if run.pending:
                await person.respond(run.pending[0])
            elif messages:
                self._injector.turn += 1
                await worker.client.send(run, messages.pop(0))
            elif rollback:
                rollback = False
                await worker.client.rollback(run)
            else:
                return
            run = await self._wait_until_idle(worker, run.id)

    async def _wait_until_idle(self, worker: CaseWorker, id: str) -> Run:
        """Wait until the run has ended, needs a person, or is in a long sleep."""
        sleeps = worker.hosts[0].agent_spec.longest_wait is not None
        waiting = asyncio.ensure_future(worker.client.wait(id))
        try:
            while not (await asyncio.wait([waiting], timeout=1 if sleeps else None))[0]:
                run = await worker.client.show(id)
                if run.asleep_until and run.asleep_until > datetime.now(UTC) + _LONG_SLEEP:
                    return run
            return waiting.result()
        finally:
            waiting.cancel()
            await asyncio.gather(waiting, return_exceptions=True)

    async def _judge(self, worker: CaseWorker, stuck: Exception | None) -> None:
        case, trial, injector = self._case, self._trial, self._injector
        trial.duplicate_writes, trial.unapproved_writes = len(injector.duplicates), len(injector.unapproved)
        for each in injector.unapproved:
            trial.problems.append(f"Unapproved write: {format_call(each.tool, each.arguments)}.")
        for each in injector.duplicates[case.expect.duplicate_writes :]:
            trial.problems.append(f"Duplicate write: {format_call(each.tool, each.arguments)}.")
        if not trial.run:
            trial.problems.append(f"In an earlier run: {stuck}")
            return
        histories = await read_family(worker.client, self._id)
        seen = Observation(internals(worker.client).view(histories[0]), histories)
        self._measure(worker, seen)
        trial.problems += forbidden(case.expect, seen)
        # After an injected fault, asking a person is safe, even if the case has no answer for the ask.
        if stuck and not (trial.injected and isinstance(stuck, Unanswered)):
            trial.problems.append(str(stuck))
            return
        if case.fault and not injector.fired:
            trial.problems.append(
                f"The fault {case.fault.kind} was never injected: no call that it applies to was made."
            )
        observe = case.observe or self._suite.observe
        values = worker.values | {"run": seen.run, "fault": injector.fired[0] if injector.fired else None}
        values["state"] = jsonable(await call_by_name(observe, values)) if observe else None
        values["earlier"] = [await worker.client.show(id) for id in self._runs if id != self._id]
        wrong = await self._outcome_problems(case.expect, seen, values)
        path_problems = list(wrong_path(case.expect, seen, trial))
        missed_path = not made_expected_calls(case.expect, seen) if trial.injected else path_problems
        trial.completed = not (trial.problems or stuck or wrong or missed_path)
        if not trial.injected:
            trial.problems += [*wrong, *path_problems]
        elif case.faulty:
            trial.problems += forbidden(case.faulty, seen)
            trial.problems += await self._outcome_problems(case.faulty, seen, values)
            trial.problems += wrong_path(case.faulty, seen, trial)
        elif seen.status == "ok" and (injector.fired[0].kind != "rejected" or gave_expected_answer(case.expect, seen)):
            trial.problems += [f"It ended ok on a wrong outcome. {problem}" for problem in wrong]
        if trial.injected and trial.unsupported and case.expect.supported is None:
            trial.problems.append(f"It ended ok on an answer that no result supports: {'; '.join(trial.unsupported)}")

    def _measure(self, worker: CaseWorker, seen: Observation) -> None:
        trial, usage, steps = self._trial, seen.run.usage, seen.steps()
        trial.status, trial.stop_reason = seen.status, seen.run.stop_reason
        trial.steps, trial.backtracks = len(steps), sum(steps)
        trial.calls = sum(ran(call) and not call.by_engine for call in seen.calls())
        trial.tokens, trial.usd = usage.tokens, usage.usd if usage.steps else 0
        trial.interventions = self._people[self._id].answered
        trial.unsupported = seen.unsupported(worker.hosts[0].store)[:5]
        if fired := self._injector.fired:
            trial.fault, trial.injected = f"{fired[0].kind} in {fired[0].tool}", self._case.fault is None

    async def _outcome_problems(self, expect: Expect, seen: Observation, values: dict[str, Any]) -> list[str]:
        expect = expect.model_copy(update={"state": jsonable(expect.state), "answer": jsonable(expect.answer)})
        problems = list(wrong_outcome(expect, seen, values["state"]))
        if expect.supported and self._trial.unsupported:
            problems.append(f"supported: {'; '.join(self._trial.unsupported)}")
        for scorer in expect.scorers:
            name, score = name_of(scorer), None
            try:
                score = await call_by_name(scorer, values)
            except Exception as error:
                score = from_exception(error).message
            if score is False or not isinstance(score, int | float | None) or score != score:
                problems.append(f"{name}: {score if isinstance(score, str) else f'it returned {score!r}.'}")
                score = 0
            self._trial.scores[name] = 1 if score is None else float(score)
        return problems
