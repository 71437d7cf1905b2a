"""The activity that checks an answer: by the user's validators, and against the evidence."""

import re
import time
from collections.abc import Callable
from typing import Any

from temporalio import activity

from surefoot.activities.agent.grounding import Sources
from surefoot.activities.failures import EngineError, failure, from_exception, retryable
from surefoot.activities.host import Host
from surefoot.activities.supervision import heartbeating, in_thread, interruptible
from surefoot.activities.user_call import call
from surefoot.activities.values.outputs import typed_answer
from surefoot.activities.values.results import unpack
from surefoot.authoring.agent import config_of
from surefoot.authoring.callables import name_of, signature_of
from surefoot.authoring.context import ActivityContext
from surefoot.authoring.outcomes import ToolError
from surefoot.core import messages as m
from surefoot.core.base import Json, compact_json
from surefoot.core.built_ins import FinalAnswer
from surefoot.core.effects import run_context
from surefoot.core.evidence import all_evidence
from surefoot.core.state import State
from surefoot.storage import WorkerNotReady


class AnswerActivities:
    def __init__(self, host: Host) -> None:
        self._host = host

    @activity.defn(name=m.CHECK_ANSWER)
    async def check(self, request: m.BuiltinRequest) -> m.Report:
        began = time.monotonic()
        with heartbeating():
            state, final = await self._host.state(request.tail), FinalAnswer.model_validate(request.arguments)
            try:
                problem = await interruptible(self._problem(state, final), state.agent_spec.validating.timeout)
            except (ToolError, ValueError, AssertionError) as error:
                problem = str(error) or "A validator refused it."
            except WorkerNotReady as error:
                raise retryable(failure(m.WORKER_NOT_READY, str(error))) from None
            except EngineError:
                raise
            except Exception as error:
                raise retryable(from_exception(error)) from None
        return m.Report(failure=failure("refused", problem) if problem else None, seconds=time.monotonic() - began)

    async def _problem(self, state: State, final: FinalAnswer) -> str | None:
        if state.agent_spec.evidence and (problem := await in_thread(lambda: self._ungrounded(state, final))):
            return problem
        agent = self._host.agent
        answer = final.answer
        if agent.validators and (adapter := config_of(agent).output):
            answer = await in_thread(lambda: typed_answer(adapter, final.answer, _as_written(state)))
        who = state.request
        ctx = ActivityContext(user=who.user, tenant=who.tenant, role=who.role, deps=self._host.deps, run=state.run)
        await self._host.fill_context(ctx, run_context(state), "validator")
        for validator in agent.validators:
            verdict = await _run(validator, answer, ctx)
            if verdict is False or (isinstance(verdict, str) and verdict is not answer):
                return verdict or f"The validator {name_of(validator)} refused it."
        return None

    def _ungrounded(self, state: State, final: FinalAnswer) -> str | None:
        fresh = [each for each in all_evidence(state) if each.fresh and each.call.result]
        named = {*final.evidence, *re.findall(r"\b[cx]\d+\w*", compact_json(final.answer))}
        cited = [each for each in fresh if each.id in named]
        values: list[Json] = [state.request.goal, state.request.input, *(said.words for said in state.said)]
        values += [memory.text for memory in state.recalled()]
        values += [unpack(item.result, self._host.store) for item in state.workspace.values()]
        for each in cited or fresh:
            # A write's arguments are evidence of what was done. A read's arguments are only the model's own words.
            values += [unpack(each.call.result, self._host.store)] if each.call.result else []
            values += [each.call.arguments] if each.call.writes else []
        missing = Sources(values).unsupported(final.answer, final.derived, known=state.calls)
        if not missing:
            return None
        where = f"the cited results ({', '.join(each.id for each in cited)})" if cited else "any fresh result"
        return (
            f"Not found in {where}: {'; '.join(missing[:12])}. "
            "Cite the result that has each, list it under `derived` with its formula, or leave it out."
        )


def _as_written(state: State) -> Json:
    """The answer as the model wrote it, before its defaults were filled in."""
    calls = state.steps[-1].decision.calls if state.steps else []
    return calls[0].arguments.get("answer") if calls else None


async def _run(validator: Callable[..., Any], answer: object, ctx: ActivityContext) -> Any:
    extra = {"ctx": ctx} if "ctx" in signature_of(validator).parameters else {}
    return await call(validator, answer, **extra)
