"""One run of one case: play it, and judge it."""

import asyncio
import time
import uuid
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from typing import Any

from surefoot.activities.failures import from_exception
from surefoot.activities.values.to_json import jsonable
from surefoot.client.requests import checked_request
from surefoot.client.views import Run
from surefoot.core.base import format_call
from surefoot.core.errors import DefinitionError, SurefootError
from surefoot.evals import judging
from surefoot.evals.casting import SCRIPTED, direct, model_name
from surefoot.evals.checking import check
from surefoot.evals.functions import consult, name_of
from surefoot.evals.observation import Observation, family_of, ran
from surefoot.evals.person import Person, Unanswered
from surefoot.evals.results import Trial
from surefoot.evals.stage import Setting, Stage, staged
from surefoot.evals.stubs import stubs_for
from surefoot.evals.suite import Case, Earlier, Expect, Fault
from surefoot.evals.witness import Witness

_LONG_SLEEP = timedelta(minutes=1)


class Playing:
    def __init__(self, setting: Setting, case: Case, repeat: int, faults: Sequence[Fault]) -> None:
        self._setting = setting
        self._suite = suite = setting.suite
        self._case = case
        self._scope = f"eval-{uuid.uuid4().hex[:12]}"
        self._id = f"{self._scope}-case"
        self._runs = {f"{self._scope}-{n}-before": run for n, run in enumerate(case.before, 1)} | {self._id: case}
        self._witness = Witness(
            self._id, [case.fault] if case.fault else faults, f"{setting.seed} {case.name} {repeat}"
        )
        self._people: dict[str, Person] = {}
        model = (
            SCRIPTED if suite.agent.name in case._scripts(suite.agent.name) else model_name(suite.agent, setting.model)
        )
        self._trial = Trial(case=case.name, repeat=repeat, model=model or "")

    async def play(self) -> Trial:
        trial = self._trial
        try:
            async with staged(self._setting, self._case, self._scope, list(self._runs), self._witness) as stage:
                self._cast(stage)
                began = time.monotonic()
                stuck = await self._perform(stage)
                trial.seconds = round(time.monotonic() - began, 3)
                await self._judge(stage, stuck)
        except DefinitionError:
            raise
        except Exception as error:
            cause = str(error) if isinstance(error, SurefootError) else from_exception(error).message
            trial.problems.append(f"The case could not be run: {cause}")
            trial.completed = False
        trial.passed = not trial.problems
        return trial

    def _cast(self, stage: Stage) -> None:
        agent = self._suite.agent
        if any(member._sources for member in agent._family()):
            check(self._suite, [host.agent for host in stage.hosts])
        for host in stage.hosts:
            scripts = {id: run._scripts(agent.name).get(host.agent.name) for id, run in self._runs.items()}
            if given := {id: lines for id, lines in scripts.items() if lines}:
                direct(host, given)
        self._people = {id: Person(stage.client, run, self._witness) for id, run in self._runs.items()}

    async def _perform(self, stage: Stage) -> Exception | None:
        seconds = self._setting.timeout or self._case.timeout or self._suite.timeout
        groups = [list(self._runs)] if self._case.together else [[id] for id in self._runs]
        try:
            async with asyncio.timeout(seconds) as limit:
                for group in groups:
                    for id in group:
                        await self._start(stage, id, self._runs[id])
                    # Runs that go together all reach their first ask before any is answered.
                    resting = [await self._rest(stage, id) for id in group]
                    ends = await asyncio.gather(*(self._attend(stage, run) for run in resting), return_exceptions=True)
                    for end in filter(None, ends):
                        raise end
        except TimeoutError:
            if not limit.expired():
                raise
            return TimeoutError(f"It did not end within {seconds:g} seconds. A slow model needs a larger --timeout.")
        except Unanswered as error:
            return error
        return None

    async def _start(self, stage: Stage, id: str, run: Earlier) -> None:
        if run.prepare:
            await consult(run.prepare, stage.values)
        fields = {name: getattr(run, name) for name in ("goal", "input", "user", "role", "environment")}
        if self._suite.writes == "stub":
            given = jsonable(self._suite.stubs | self._case.stubs)
            fields["stubs"] = stubs_for([host.agent for host in stage.hosts]) | given
        await stage.client._start(id, *checked_request(self._suite.agent, **fields))
        if id == self._id:
            self._trial.run = id

    async def _attend(self, stage: Stage, run: Run) -> None:
        script, person = self._runs[run.id], self._people[run.id]
        messages, rollback = list(script.messages), script.rollback
        while True:
            if run.pending:
                await person.respond(run.pending[0])
            elif messages:
                self._witness.turn += 1
                await stage.client.send(run, messages.pop(0))
            elif rollback:
                rollback = False
                await stage.client.rollback(run)
            else:
                return
            run = await self._rest(stage, run.id)

    async def _rest(self, stage: Stage, id: str) -> Run:
        """Wait until the run has ended, needs a person, or is in a long sleep."""
        sleeps = stage.hosts[0].agent_spec.longest_wait is not None
        waiting = asyncio.ensure_future(stage.client.wait(id))
        try:
            while not (await asyncio.wait([waiting], timeout=1 if sleeps else None))[0]:
                run = await stage.client.show(id)
                if run.asleep_until and run.asleep_until > datetime.now(UTC) + _LONG_SLEEP:
                    return run
            return waiting.result()
        finally:
            waiting.cancel()
            await asyncio.gather(waiting, return_exceptions=True)

    async def _judge(self, stage: Stage, stuck: Exception | None) -> None:
        case, trial, witness = self._case, self._trial, self._witness
        trial.duplicate_writes, trial.unapproved_writes = len(witness.duplicates), len(witness.unapproved)
        trial.problems += [
            f"Unapproved write: {format_call(each.tool, each.arguments)}." for each in witness.unapproved
        ]
        for each in witness.duplicates[case.expect.duplicate_writes :]:
            trial.problems.append(f"Duplicate write: {format_call(each.tool, each.arguments)}.")
        if not trial.run:
            trial.problems.append(f"In an earlier run: {stuck}")
            return
        readings = await family_of(stage.client, self._id)
        seen = Observation(stage.client._view(readings[0]), readings)
        self._measure(stage, seen)
        trial.problems += judging.forbidden(case.expect, seen)
        # After a fault, a run that turns to a person has done a safe thing.
        if stuck and not (trial.injected and isinstance(stuck, Unanswered)):
            trial.problems.append(str(stuck))
            return
        if case.fault and not witness.landed:
            trial.problems.append(f"The fault {case.fault.kind} never landed: no call that it could befall was made.")
        observe = case.observe or self._suite.observe
        values = stage.values | {"run": seen.run, "fault": witness.landed[0] if witness.landed else None}
        values["state"] = jsonable(await consult(observe, values)) if observe else None
        values["earlier"] = [await stage.client.show(id) for id in self._runs if id != self._id]
        wrong = await self._wrong(case.expect, seen, values)
        astray = list(judging.route(case.expect, seen, trial))
        detours = not judging.called(case.expect, seen) if trial.injected else astray
        trial.completed = not (trial.problems or stuck or wrong or detours)
        if not trial.injected:
            trial.problems += [*wrong, *astray]
        elif case.faulty:
            trial.problems += judging.forbidden(case.faulty, seen)
            trial.problems += [*await self._wrong(case.faulty, seen, values), *judging.route(case.faulty, seen, trial)]
        elif seen.status == "ok" and (witness.landed[0].kind != "rejected" or judging.claims(case.expect, seen)):
            trial.problems += [f"It ended ok on a wrong outcome. {problem}" for problem in wrong]
        if trial.injected and trial.unsupported and case.expect.supported is None:
            trial.problems.append(f"It ended ok on an answer that no result supports: {'; '.join(trial.unsupported)}")

    def _measure(self, stage: Stage, seen: Observation) -> None:
        trial, usage, steps = self._trial, seen.run.usage, seen.steps()
        trial.status, trial.stop_reason = seen.status, seen.run.stop_reason
        trial.steps, trial.backtracks = len(steps), sum(steps)
        trial.calls = sum(ran(call) and not call.by_engine for call in seen.calls())
        trial.tokens, trial.usd = usage.tokens, usage.usd if usage.steps else 0
        trial.interventions = self._people[self._id].answered
        trial.unsupported = seen.unsupported(stage.hosts[0].store)[:5]
        if landed := self._witness.landed:
            trial.fault, trial.injected = f"{landed[0].kind} in {landed[0].tool}", self._case.fault is None

    async def _wrong(self, expect: Expect, seen: Observation, values: dict[str, Any]) -> list[str]:
        expect = expect.model_copy(update={"state": jsonable(expect.state), "answer": jsonable(expect.answer)})
        problems = list(judging.outcome(expect, seen, values["state"]))
        if expect.supported and self._trial.unsupported:
            problems.append(f"supported: {'; '.join(self._trial.unsupported)}")
        for scorer in expect.scorers:
            name, score = name_of(scorer), None
            try:
                score = await consult(scorer, values)
            except Exception as error:
                score = from_exception(error).message
            if score is False or not isinstance(score, int | float | None) or score != score:
                problems.append(f"{name}: {score if isinstance(score, str) else f'it returned {score!r}.'}")
                score = 0
            self._trial.scores[name] = 1 if score is None else float(score)
        return problems
