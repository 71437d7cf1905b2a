"""The rules, as pure functions of the state: which calls may run, which need a person, and when a run must stop."""

from difflib import get_close_matches

from surefoot.contracts.base import RISKS, Arguments, Risk, clip, digest, signature
from surefoot.contracts.contract import Card
from surefoot.contracts.entries import Failure, Outcome
from surefoot.contracts.state import Call, State, Step

MAX_REPEATS = 3
MAX_CORRECTIONS = 3
_MISTAKES = ("unknown_tool", "forbidden", "invalid_arguments", "invalid_answer")


def screen(state: State, call: Call) -> Failure | None:
    """What can be said against a call before its arguments are read."""
    offered = state.offered()
    card = state.contract.cards.get(call.tool)
    if card is None or not (card.offered or call.fallback_for):
        nearest = "".join(f" Did you mean {name!r}?" for name in get_close_matches(call.tool, offered, n=1))
        listed = ", ".join(offered) or "none"
        return Failure(
            code="unknown_tool", message=f"There is no tool {call.tool!r}.{nearest} The tools are: {listed}."
        )
    if not state.permits(call.tool):
        return Failure(code="forbidden", message=f"This run may not use {call.tool}.")
    if call.proposal.problem:
        return Failure(code="invalid_arguments", message=call.proposal.problem)
    limit = state.contract.budget.calls
    if limit is not None and call.started_at is None and state.spent.calls + _waiting_ahead(state, call) >= limit:
        return Failure(code="over_budget", message=f"The run has used its budget of {limit} calls.")
    return None


def admit(state: State, call: Call, arguments: Arguments) -> Failure | None:
    """What can be said against a call once its arguments are valid and complete."""
    fingerprint = digest(call.tool, arguments)
    if told := state.declined.get(fingerprint):
        return Failure(code="rejected", message=told, advice="Nobody will be asked about the same call again.")
    if not state.contract.cards[call.tool].writes:
        return None
    for other in calls_of(state, state.steps[-1]):
        if other is not call and other.admitted and not other.failure and other.fingerprint == fingerprint:
            return Failure(code="duplicate", message=f"This decision already holds the same write, as {other.id}.")
    return None


def risk_of(card: Card, call: Call) -> Risk:
    """The model can raise a tool's risk, and never lower it."""
    return max(card.risk, call.proposal.risk or "low", key=RISKS.index)


def needs_approval(card: Card, call: Call) -> bool:
    """By the tool's declared policy. Its `approval` hook, where it has one, replaces this."""
    return card.approval if card.approval is not None else card.writes and risk_of(card, call) != "low"


def caution(state: State, call: Call) -> str | None:
    """A reason to ask a person that no policy of the tool's can waive."""
    for earlier in state.written() if call.writes else ():
        doubtful = earlier.hasty or (earlier.standing and earlier.verified is False)
        if doubtful and earlier is not call and earlier.fingerprint == call.fingerprint:
            if earlier.hasty:
                return f"The same write, {earlier.id}, was said not to have happened while it could still land."
            return f"The same write was already made, as {earlier.id}, and failed its verification."
    return "The model asked for confirmation." if call.proposal.confirm else None


def covered(call: Call, approver: str | None) -> bool:
    """Whether an approval that was given still covers the call as it now is."""
    given = call.approval
    if given is None or given.arguments != call.arguments or approver not in (None, given.approver):
        return False
    return RISKS.index(call.risk) <= RISKS.index(given.risk or "low")


def cached(state: State, call: Call, now: float) -> Call | None:
    keep = state.contract.cards[call.tool].cache_for
    earlier = state.calls.get(state.cache.get(call.fingerprint, "")) if keep else None
    return earlier if keep and earlier and now - (earlier.started_at or 0) < keep else None


def overspent(state: State) -> Outcome | None:
    """Tokens and dollars are known only after a decision, so they are checked before its calls run."""
    budget, spent = state.contract.budget, state.spent
    if budget.tokens is not None and spent.tokens >= budget.tokens:
        return _stop("budget_tokens", f"The run used {spent.tokens:,} tokens of its budget of {budget.tokens:,}.")
    if budget.usd is None:
        return None
    if spent.usd is None:
        return _stop(
            "budget_usd",
            f"The run has a dollar budget, but the price of {state.contract.model} is not known. "
            "Give the model a price, or budget in tokens.",
        )
    if spent.usd >= budget.usd:
        return _stop("budget_usd", f"The run cost ${spent.usd:.4f} of its budget of ${budget.usd:g}.")
    return None


def reason_to_stop(state: State) -> Outcome | None:
    """Asked before each decision."""
    for call in calls_of(state, state.steps[-1]) if state.steps else ():
        if call.failure and call.failure.code == "over_budget":
            return _stop("budget_calls", call.failure.message)
        if call.repeats >= MAX_REPEATS:
            outcome = f"error ({clip(call.failure.message, 300)})" if call.failure else "result"
            what = signature(call.tool, call.arguments)
            return _stop("repeated_call", f"The model proposed {what} {call.repeats} times, with the same {outcome}.")
    mistakes = [_mistake(state, step) for step in state.steps[-MAX_CORRECTIONS - 1 :]]
    if len(mistakes) > MAX_CORRECTIONS and all(mistakes):
        return _stop("invalid_decisions", f"{len(mistakes)} decisions in a row were refused. The last: {mistakes[-1]}")
    if state.spent.steps >= state.contract.budget.steps:
        return _stop("budget_steps", f"The run used its budget of {state.contract.budget.steps} steps.")
    return overspent(state)


def calls_of(state: State, step: Step) -> list[Call]:
    """A step's calls in order, each followed by its fallbacks."""
    calls = []
    for first in step.calls:
        name: str | None = first
        while name:
            calls.append(state.calls[name])
            name = calls[-1].fallback
    return calls


def _waiting_ahead(state: State, call: Call) -> int:
    calls = calls_of(state, state.steps[-1])
    rivals = calls if call.fallback_for else calls[: calls.index(call)]
    waiting = (other for other in rivals if other is not call and other.started_at is None and not other.finished)
    return sum(other.tool in state.contract.cards for other in waiting)


def _mistake(state: State, step: Step) -> str:
    """What was wrong with a step in which nothing could be used."""
    failures = [state.calls[call].failure for call in step.calls]
    if failures and all(failure and failure.code in _MISTAKES for failure in failures):
        return failures[0].message if failures[0] else ""
    return step.correction


def _stop(reason: str, detail: str) -> Outcome:
    return Outcome(status="stopped", reason=reason, detail=detail)
