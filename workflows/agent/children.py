"""Runs sub-agents as child workflows."""

import asyncio
import contextlib
import re
from typing import Any

from temporalio import workflow
from temporalio.common import WorkflowIDReusePolicy
from temporalio.exceptions import ApplicationError, ChildWorkflowError, FailureError, WorkflowAlreadyStartedError

from surefoot.core import entries as e
from surefoot.core import messages as m
from surefoot.core.agent_spec import BudgetLimits, SubAgentSpec
from surefoot.core.asks import ReplyStatus
from surefoot.core.base import Json, compact_json, digest, truncate
from surefoot.core.calls import Failure, ToolResult
from surefoot.core.late_messages import count_late, late_messages
from surefoot.core.memo import MEMO, markdown_literal, memo_for
from surefoot.core.names import CHILDREN_CANCELLED_AT, MAX_ID_LENGTH, WORKFLOW, task_queue
from surefoot.core.preview import preview
from surefoot.core.request import MAX_SUBAGENT_DEPTH, InheritedWrite, ParentInfo, Request
from surefoot.core.run_outcomes import Cost, RunOutcome
from surefoot.core.state import Call, State
from surefoot.core.waiting import reply_status
from surefoot.workflows.guard.parts import GuardParts
from surefoot.workflows.guard.patches import patched
from surefoot.workflows.guard.refused import STOPPED, Refused

_ANSWER_BYTES = 15_000
_MADE_BYTES = 200_000


class Children:
    def __init__(self, guard: GuardParts) -> None:
        self._journal = guard.journal
        self._state = guard.journal.state
        self._activities = guard.activities
        self._cancelled_for: RunOutcome | None = None

    async def perform(self, call: Call, child: SubAgentSpec) -> None:
        state = self._state
        if state.request.parent and state.request.parent.depth >= MAX_SUBAGENT_DEPTH:
            raise Refused(Failure(code="refused", message=f"Sub-agents go at most {MAX_SUBAGENT_DEPTH} deep."))
        jobs = await self._items(call, child) if child.each else {child_id(state.run, call.id): call.arguments}
        if state.outcome or call.withdrawn:
            raise Refused(STOPPED)
        budget = _share(state, child, len(jobs))
        if jobs and 0 in (budget.calls, budget.tokens):
            message = f"What is left of the run's budget is too little to share among {len(jobs)} sub-agents."
            raise Refused(Failure(code="over_budget", message=message))
        self._journal.record(e.Attempted(call=call.id))
        tasks: dict[str, asyncio.Task[m.Ending]] = {}
        working: set[str] = set()
        for run, job in jobs.items():
            # A child that waits for a person does not count towards `at_once`.
            await workflow.wait_condition(lambda: len(working - state.child_asks.keys()) < child.at_once)
            working.add(run)
            tasks[run] = asyncio.create_task(self._run(call, child, run, job, budget))
            tasks[run].add_done_callback(lambda _, run=run: working.discard(run))  # type: ignore[misc]
        endings = {run: await task for run, task in tasks.items()}
        self._conclude(call, child, endings)

    async def _items(self, call: Call, child: SubAgentSpec) -> dict[str, Json]:
        """The tool's own code lists the batch's items, so the model cannot leave one out."""
        report = await self._activities.validate_result(call, await self._activities.run_read_only("call", call))
        if not report.failure:
            report = await self._activities.run_on_state(
                m.LIST_ITEMS, f"{call.id}: its items", report.result.model_dump()
            )
        if report.failure:
            raise Refused(report.failure)
        return {
            child_id(self._state.run, call.tool, name): {"goal": f"{child.each} Item: {name}", "input": item}
            for name, item in report.result.value.items()
        }

    async def _run(self, call: Call, child: SubAgentSpec, run: str, job: Json, budget: BudgetLimits) -> m.Ending:
        state = self._state
        if state.outcome or call.withdrawn:
            return m.Ending(status="stopped", stop_reason="cancelled", stop_detail="It was not started.")
        # Record this first, because the child's first ask can arrive together with the event that it has started.
        self._journal.record(e.ChildStarted(call=call.id, run=run))
        try:
            handle = await workflow.start_child_workflow(
                WORKFLOW,
                _request(state, child, job, budget),
                id=run,
                task_queue=task_queue(child.agent, state.agent_spec.scope),
                id_reuse_policy=WorkflowIDReusePolicy.REJECT_DUPLICATE,
                parent_close_policy=workflow.ParentClosePolicy.REQUEST_CANCEL,
                memo={MEMO: memo_for(job["goal"])},
                static_summary=markdown_literal(job["goal"], 180),
            )
        except WorkflowAlreadyStartedError:
            self._journal.record(e.ChildEnded(call=call.id, run=run, status="stopped", standing=False, spent=Cost()))
            return m.Ending(status="stopped", stop_reason="already_run", stop_detail="It has had its run already.")
        await self._wait(call, run, handle)
        if not handle.done():
            if state.outcome:  # The memo would stop every sub-agent, so a withdrawn call must not set it.
                self._announce_cancel()
            handle.cancel()
            await workflow.wait_condition(handle.done)
        ending = _ending(handle)
        self._journal.record(
            e.ChildEnded(
                call=call.id,
                run=run,
                status=ending.status,
                standing=ending.standing,
                spent=ending.spent,
                requesters=ending.requesters,
                untrusted=ending.untrusted,
            )
        )
        for name in child.writes if ending.status == "ok" else ():
            if name in ending.items:
                self._journal.record(e.ItemShared(call=call.id, name=name, result=ending.items[name]))
        return ending

    async def _wait(self, call: Call, run: str, handle: workflow.ChildWorkflowHandle[Any, Any]) -> None:
        """Wait until the child ends or must be cancelled. Meanwhile, tell it of late messages and of their reply."""
        state, told = self._state, 0
        reply: ReplyStatus = None

        def withdrawn() -> str:
            return call.withdrawn or state.withdrawn_above

        def has_ended() -> bool:
            return handle.done() or bool(state.outcome or withdrawn())

        def has_update() -> bool:
            # Only a child that waits is told, because a batch may have thousands of others.
            waits = told > 0 or run in state.child_asks or run in state.holds
            return waits and (count_late(state), reply_status(state)) != (told, reply)

        while True:
            await workflow.wait_condition(lambda: has_ended() or has_update())
            if has_ended() or not patched("late-messages", run):
                break
            new, told, reply = late_messages(state)[told:], count_late(state), reply_status(state)
            await _signal(handle, e.ParentMessaged(messages=new, reply=reply, chat=state.serves_chat))
        if not has_ended():
            await workflow.wait_condition(has_ended)
        if withdrawn() and not handle.done():
            # Unlike a cancel, this gives the child's approvers the reason.
            await _signal(handle, e.ParentMessaged(messages=[], withdrawn=withdrawn()))

    def _announce_cancel(self) -> None:
        """A cancel takes time to reach each sub-agent, so sub-agents read this memo before each write."""
        if self._cancelled_for is not self._state.outcome and workflow.patched("announce-cancel-to-children"):
            self._cancelled_for = self._state.outcome
            workflow.upsert_memo({CHILDREN_CANCELLED_AT: workflow.time()})

    def _conclude(self, call: Call, child: SubAgentSpec, endings: dict[str, m.Ending]) -> None:
        unfinished = {
            run: f"{end.stop_reason}: {end.stop_detail}" for run, end in endings.items() if end.status != "ok"
        }
        half_done = [run for run in unfinished if endings[run].standing and call.writes]
        if unfinished and len(unfinished) == len(endings) and not half_done:
            failure = Failure(
                code="child_stopped", message=truncate(f"The agent did not finish. {compact_json(unfinished)}", 2000)
            )
            if call.writes:
                self._journal.record(e.NotApplied(call=call.id, action="do", failure=failure))
            raise Refused(failure)
        if child.each:
            answers = {run.rpartition("/")[2]: end.answer for run, end in endings.items() if end.status == "ok"}
            value: Json = {"items": len(endings), "ok": len(answers), "not_ok": unfinished, "answers": answers}
        else:
            ((run, end),) = endings.items()
            value = {"run": run, "answer": end.answer} | ({"items": list(end.items)} if end.items else {})
        self._journal.record(e.Returned(call=call.id, result=ToolResult(value=preview(value, _ANSWER_BYTES))))
        if half_done:
            problem = f"Stopped with effects standing: {'; '.join(f'{run} ({unfinished[run]})' for run in half_done)}"
            self._journal.record(e.Validated(what="verify", call=call.id, problem=truncate(problem, 2000)))


async def _signal(handle: workflow.ChildWorkflowHandle[Any, Any], update: e.ParentMessaged) -> None:
    with contextlib.suppress(FailureError):  # The child has just ended.
        await handle.signal(m.PARENT_MESSAGED_SIGNAL, update)


def child_id(*parts: str) -> str:
    """The id is always the same for the same parts. It is readable, unless the parts are too long or unusual."""
    whole = "/".join(parts)
    if re.fullmatch(r"[\w.@:+=-]+", parts[-1]) and len(whole.encode()) <= MAX_ID_LENGTH:
        return whole
    return f"{truncate('/'.join(parts[:-1]), MAX_ID_LENGTH - 20)}/{digest(*parts)[:16]}"


def _request(state: State, child: SubAgentSpec, job: Json, budget: BudgetLimits) -> dict[str, Json]:
    """The child's user, tenant, role and allowed tools come from the parent. The model sets only goal and input."""
    own = state.request
    parent = ParentInfo(
        workflow=workflow.info().workflow_id,
        depth=own.parent.depth + 1 if own.parent else 1,
        budget=budget,
        items={name: state.workspace[name].model_dump() for name in child.reads if name in state.workspace},
        writable=child.writes,
        one_of_many=child.each is not None,
        requesters=state.requesters,
        agents=state.agents,
        untrusted=state.untrusted,
        made=state.inherited_writes and _within_size_limit(state.inherited_writes),
    )
    inherited = own.model_dump(
        include={"user", "tenant", "role", "by", "allow", "forbid", "model", "stubs"}, exclude_defaults=True
    )
    request = Request.model_construct(
        goal=job["goal"], input=job.get("input"), environment=state.environment, parent=parent
    )
    return request.model_dump(mode="json", exclude_defaults=True) | inherited


def _within_size_limit(made: dict[str, InheritedWrite]) -> dict[str, InheritedWrite]:
    """A request's size is limited. Results past the limit are left out, so the child refuses those writes."""
    room, brief = _MADE_BYTES, {}
    for fingerprint, each in made.items():
        room -= len(each.model_dump_json(exclude_defaults=True).encode())
        brief[fingerprint] = each if room > 0 else InheritedWrite(run=each.run)
    return brief


def _share(state: State, child: SubAgentSpec, runs: int) -> BudgetLimits:
    """One child's share of the remaining budget. The children of a decision split it, so they cannot overspend."""
    budget, spent, earlier = state.agent_spec.budget, state.spent, state.not_counted()
    tools = (state.agent_spec.tools.get(call.tool) for call in state.with_fallbacks(state.batch) if not call.finished)
    part = child.share / max(runs, 1) / max(sum(bool(tool and tool.child) for tool in tools), 1)
    return BudgetLimits(
        steps=2**31 - 1,
        calls=budget.calls and max(int((budget.calls - spent.calls + earlier.calls - 1) * part), 0),
        tokens=budget.tokens and max(int((budget.tokens - spent.tokens + earlier.tokens) * part), 0),
        usd=budget.usd and max((budget.usd - (spent.usd or 0) + (earlier.usd or 0)) * part, 0),
    )


def _ending(handle: workflow.ChildWorkflowHandle[Any, Any]) -> m.Ending:
    error = None if handle.cancelled() else handle.exception()
    if not handle.cancelled() and error is None:
        return m.Ending.model_validate(handle.result())
    cause = error.cause if isinstance(error, ChildWorkflowError) else None
    if isinstance(cause, ApplicationError) and cause.details:
        return m.Ending.model_validate(cause.details[0])
    return m.Ending(
        status="stopped", stop_reason="terminated", stop_detail="It was closed from outside.", standing=True
    )
