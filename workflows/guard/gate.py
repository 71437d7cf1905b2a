"""The rules, as pure functions of the state: which calls may run, which need a person, and when a run must stop."""

from difflib import get_close_matches

from surefoot.core.agent_spec import ToolDefinition
from surefoot.core.base import RISKS, Arguments, Risk, digest, truncate
from surefoot.core.entries import Failure, RunOutcome, ToolResult
from surefoot.core.evidence import evidence_for, is_done, required_for
from surefoot.core.masking import describe_call
from surefoot.core.prompt.state_card import unmet
from surefoot.core.request import InheritedWrite
from surefoot.core.signals import is_barred
from surefoot.core.state import Call, State, StepState

MAX_REPEATS = 3
MAX_CORRECTIONS = 3
_MISTAKES = ("unknown_tool", "forbidden", "invalid_arguments", "invalid_answer")


def screen(state: State, call: Call) -> Failure | None:
    """What can be said against a call before its arguments are read."""
    offered = state.offered()
    card = state.agent_spec.tools.get(call.tool)
    if card is None or not (card.offered or call.fallback_for or call.by_engine):
        nearest = "".join(f" Did you mean {name!r}?" for name in get_close_matches(call.tool, offered, n=1))
        listed = truncate(", ".join(offered), 1500) or "none"
        return Failure(
            code="unknown_tool", message=f"There is no tool {call.tool!r}.{nearest} The tools are: {listed}."
        )
    if not (state.reaches if call.by_engine else state.permits)(call.tool):
        return Failure(code="forbidden", message=f"This run may not use {call.tool}.")
    if call.by_engine:
        # The engine's own calls are reads, which nobody approves. A deploy may have made the tool a write.
        return Failure(code="forbidden", message=f"{call.tool} is no longer a read.") if card.writes else None
    if call.proposal.problem:
        return Failure(code="invalid_arguments", message=call.proposal.problem)
    limit = state.agent_spec.budget.calls
    if limit is not None and call.started_at is None and _used(state, call) >= limit:
        return Failure(code="over_budget", message=f"The run has used its budget of {limit} calls.")
    return None


def admit(state: State, call: Call, arguments: Arguments) -> Failure | None:
    """What can be said against a call once its arguments are valid and complete."""
    fingerprint = digest(call.tool, arguments)
    if refusal := None if call.by_engine else state.declined.get(fingerprint):
        return Failure(code="rejected", message=refusal.told, advice="Nobody will be asked about the same call again.")
    card = state.agent_spec.tools[call.tool]
    for tool in () if call.by_engine else card.requires:
        if not required_for(state, call.model_copy(update={"arguments": arguments}), tool):
            message = f"{call.tool} needs a fresh result of {tool}, about the same thing, from an earlier step."
            return Failure(code="missing_evidence", message=message)
    if not card.writes:
        return None
    if (made := (state.inherited_writes or {}).get(fingerprint)) and not _stands_in(state, made):
        what = "made this write and undid it" if made.undone else "has made this write, or may have"
        return Failure(code="already_done", message=f"Run {made.run} {what}. A fork does not make it again.")
    if stale := _stale(state, call.proposal.evidence):
        return Failure(code="stale_evidence", message=stale)
    if state.agent_spec.plan and not state.plan:
        return Failure(code="no_plan", message="There is no plan yet.")
    for other in calls_of(state, state.batch):
        if other is not call and other.admitted and not other.failure and other.fingerprint == fingerprint:
            return Failure(code="duplicate", message=f"This decision already holds the same write, as {other.id}.")
    return None


def is_adjacent_copy(state: State, call: Call, arguments: Arguments) -> bool:
    """Whether its decision has the same write, with no other between them. In "stop, start, stop" each write counts."""
    calls = [
        each for each in calls_of(state, state.batch) if (card := state.agent_spec.tools.get(each.tool)) and card.writes
    ]
    position = next(index for index, each in enumerate(calls) if each is call)
    for side in calls[:position][::-1], calls[position + 1 :]:
        for other in side:
            is_same = other.fingerprint == digest(call.tool, arguments)
            if is_same and other.admitted and not other.failure:
                return True
            if not is_same and (other.tool, other.proposal.arguments) != (call.tool, call.proposal.arguments):
                break
    return False


def risk_of(card: ToolDefinition, call: Call) -> Risk:
    """The model can raise a tool's risk, and never lower it."""
    return max(card.risk, call.proposal.risk or "low", key=RISKS.index)


def needs_approval(card: ToolDefinition, call: Call) -> bool:
    """By the tool's declared policy. Its `approval` hook, where it has one, replaces this."""
    return card.approval if card.approval is not None else card.writes and risk_of(card, call) != "low"


def caution(state: State, call: Call) -> str | None:
    """A reason to ask a person that no policy of the tool's can waive."""
    for earlier in state.written() if call.writes else ():
        doubtful = earlier.resolved_before_settle or (earlier.in_effect and earlier.verified is False)
        if (
            doubtful
            and earlier is not call
            and (earlier.fallback == call.id or earlier.fingerprint == call.fingerprint)
        ):
            if earlier.resolved_before_settle:
                return f"The same write, {earlier.id}, was said not to have happened while it could still land."
            return f"The same write was already made, as {earlier.id}, and failed its verification."
    return "The model asked for confirmation." if call.proposal.confirm else None


def covered(state: State, call: Call, approver: str | None) -> bool:
    """Whether an approval that was given still covers the call as it now is."""
    given = call.approval
    if given is None or given.lapsed or given.arguments != call.arguments or approver not in (None, given.approver):
        return False
    if given.version != call.version or call.repeat_of not in (None, given.repeat_of):
        return False
    # A deploy may have forbidden self-approval since the ask opened.
    if not (state.agent_spec.tools[call.tool].self_approval or given.by_another) and is_barred(
        state.requesters, given.by
    ):
        return False
    return RISKS.index(call.risk) <= RISKS.index(given.risk or "low")


def cached(state: State, call: Call, now: float) -> Call | None:
    keep = state.agent_spec.tools[call.tool].cache_for
    earlier = state.calls.get(state.cache.get(call.fingerprint, "")) if keep else None
    if not keep or not earlier or call.by_engine or (earlier.expires_at or float("inf")) <= now:
        return None
    return earlier if now - (earlier.started_at or 0) < keep else None


def against_answering(state: State, cited: list[str]) -> str | None:
    """Why no answer can be `ok` as things stand, whatever it says."""
    if state.gaps:
        failed = " ".join(list(state.gaps.values())[:5])
        return f"It follows a look-up that failed. {failed} Get that another way, or call give_up."
    if missing := unmet(state):
        return f"The job needs a successful call to {' and '.join(missing)}, and has none. Make it, or call give_up."
    if open_tasks := [task.subtask.goal for task in state.plan if not is_done(state, task)]:
        return f"These subtasks are not verified: {'; '.join(open_tasks)}. Do them, revise the plan, or call give_up."
    return _stale(state, cited)


def made_already(state: State, call: Call) -> InheritedWrite | None:
    """In a fork, the original's write whose result takes the place of this one."""
    made = (state.inherited_writes or {}).get(call.fingerprint) if call.writes else None
    return made if made and _stands_in(state, made) else None


def stub(state: State, call: Call) -> ToolResult | None:
    """The result of a write that must not run. A sub-agent does run, and stubs its own writes."""
    stubs = state.request.stubs
    if stubs is None or not call.writes or state.agent_spec.tools[call.tool].child:
        return None
    return ToolResult(value=stubs.get(call.tool), absent=call.tool not in stubs)


def _stands_in(state: State, made: InheritedWrite) -> bool:
    # Real writes must not be built on one that has been taken back.
    return made.result is not None and (state.request.stubs is not None or not made.undone)


def went_wrong(state: State) -> bool:
    """Whether anything in the last step was refused, or failed."""
    step = state.steps[-1] if state.steps else None
    return bool(step and (step.correction or any(call.failure for call in calls_of(state, step.calls))))


def overspent(state: State) -> RunOutcome | None:
    """Tokens and dollars are known only after a decision, so they are checked before its calls run."""
    budget, spent, earlier = state.agent_spec.budget, state.spent, state.earlier
    if budget.tokens is not None and (tokens := spent.tokens - earlier.tokens) >= budget.tokens:
        return _stop("budget_tokens", f"The run used {tokens:,} tokens of its budget of {budget.tokens:,}.")
    if budget.usd is None:
        return None
    if spent.usd is None:
        return _stop(
            "budget_usd",
            f"The run has a dollar budget, but the price of {state.agent_spec.model} is not known. "
            "Give the model a price, or budget in tokens.",
        )
    if (usd := spent.usd - (earlier.usd or 0)) >= budget.usd:
        return _stop("budget_usd", f"The run cost ${usd:.4f} of its budget of ${budget.usd:g}.")
    return None


def reason_to_stop(state: State) -> RunOutcome | None:
    """Asked before each decision."""
    recent = [step for step in state.steps[-MAX_CORRECTIONS - 1 :] if step.number > state.earlier.steps]
    for call in calls_of(state, recent[-1].calls) if recent else ():
        if call.failure and call.failure.code == "over_budget":
            return _stop("budget_calls", call.failure.message)
        if call.repeats >= MAX_REPEATS:
            outcome = f"error ({truncate(call.failure.message, 300)})" if call.failure else "result"
            what = describe_call(state, call)
            return _stop("repeated_call", f"The model proposed {what} {call.repeats} times, with the same {outcome}.")
    mistakes = [_mistake(state, step) for step in recent]
    if len(mistakes) > MAX_CORRECTIONS and all(mistakes):
        return _stop("invalid_decisions", f"{len(mistakes)} decisions in a row were refused. The last: {mistakes[-1]}")
    if state.spent.steps - state.earlier.steps >= state.agent_spec.budget.steps:
        return _stop("budget_steps", f"The run used its budget of {state.agent_spec.budget.steps} steps.")
    return overspent(state)


def calls_of(state: State, names: list[str]) -> list[Call]:
    """These calls in order, each followed by its fallbacks."""
    calls = []
    for first in names:
        name: str | None = first
        while name:
            calls.append(state.calls[name])
            name = calls[-1].fallback
    return calls


def _stale(state: State, cited: list[str]) -> str | None:
    stale = [name for name in cited if (found := evidence_for(state, name)) and found.call.stale]
    return (
        f"It cites {', '.join(stale)}, which has expired. Read that again, and cite the new result." if stale else None
    )


def _used(state: State, call: Call) -> int:
    """The calls made so far, and those of this decision that come first."""
    calls = calls_of(state, state.batch)
    rivals = calls if call.fallback_for else calls[: calls.index(call)]
    waiting = (other for other in rivals if other is not call and other.started_at is None and not other.finished)
    return state.spent.calls - state.earlier.calls + sum(other.tool in state.agent_spec.tools for other in waiting)


def _mistake(state: State, step: StepState) -> str:
    """What was wrong with a step in which nothing could be used."""
    failures = [state.calls[call].failure for call in step.calls]
    if failures and all(failure and failure.code in _MISTAKES for failure in failures):
        return failures[0].message if failures[0] else ""
    return step.correction


def _stop(reason: str, detail: str) -> RunOutcome:
    return RunOutcome(status="stopped", reason=reason, detail=detail)
