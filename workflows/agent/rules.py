"""Pure rules for a model: when its run must stop, when it may answer, and what its writes need."""

from surefoot.core.base import truncate
from surefoot.core.calls import Failure
from surefoot.core.evidence import evidence_for, is_done
from surefoot.core.masking import describe_call
from surefoot.core.prompt.state_card import unmet
from surefoot.core.run_outcomes import RunOutcome
from surefoot.core.state import Call, Spent, State, StepState

MAX_REPEATS = 3
MAX_CORRECTIONS = 3
MAX_REPLIES = 500
"""A run does not roll over while its calls wait, so this limits the growth of its history."""
_MISTAKES = ("unknown_tool", "forbidden", "invalid_arguments", "invalid_answer")


def reason_to_stop(state: State) -> RunOutcome | None:
    """The loop asks this before each decision."""
    steps = [step for step in state.steps if not step.while_waiting]
    recent = [step for step in steps[-MAX_CORRECTIONS - 1 :] if step.number > state.earlier.steps]
    for call in state.with_fallbacks(recent[-1].calls) if recent else ():
        if call.failure and call.failure.code == "over_budget":
            return _stop("budget_calls", call.failure.message)
        if call.repeats >= MAX_REPEATS:
            outcome = f"error ({truncate(call.failure.message, 300)})" if call.failure else "result"
            what = describe_call(state, call)
            return _stop("repeated_call", f"The model proposed {what} {call.repeats} times, with the same {outcome}.")
    mistakes = [_mistake(state, step) for step in recent]
    if len(mistakes) > MAX_CORRECTIONS and all(mistakes):
        return _stop("invalid_decisions", f"{len(mistakes)} decisions in a row were refused. The last: {mistakes[-1]}")
    return _out_of_steps(state, state.spent, state.not_counted()) or overspent(state)


def _out_of_steps(state: State, spent: Spent, earlier: Spent) -> RunOutcome | None:
    if spent.steps - earlier.steps >= state.agent_spec.budget.steps:
        return _stop("budget_steps", f"The run used its budget of {state.agent_spec.budget.steps} steps.")
    return None


def overspent(state: State) -> RunOutcome | None:
    """A decision's tokens and cost are known only after it, so the loop asks this before the decision's calls run."""
    return _overspent(state, state.spent, state.not_counted())


def _overspent(state: State, spent: Spent, earlier: Spent) -> RunOutcome | None:
    budget = state.agent_spec.budget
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


def reason_not_to_reply(state: State, before: Spent) -> str | None:
    """Each reply has a whole budget, as a turn does. `before` is `state.on_replies` from when this reply began."""
    if len(state.late_messages) > MAX_REPLIES:
        return f"The user has sent more than {MAX_REPLIES} messages while these calls waited."
    outcome = _out_of_steps(state, state.on_replies, before) or _overspent(state, state.on_replies, before)
    return outcome.detail if outcome else None


def reason_not_to_answer(state: State, cited: list[str]) -> str | None:
    """Why the run cannot end `ok` now, whatever its answer says."""
    if state.unseen_undos:
        return "A person asked to undo an earlier write meanwhile. Answer again."
    if state.failed_reads:
        failed = " ".join(list(state.failed_reads.values())[:5])
        return f"It follows a look-up that failed. {failed} Get that another way, or call give_up."
    if missing := unmet(state):
        return f"The job needs a successful call to {' and '.join(missing)}, and has none. Make it, or call give_up."
    if open_tasks := [task.subtask.goal for task in state.plan if not is_done(state, task)]:
        return f"These subtasks are not verified: {'; '.join(open_tasks)}. Do them, revise the plan, or call give_up."
    return _stale_citation(state, cited)


def reason_not_to_write(state: State, call: Call) -> Failure | None:
    """The gate applies this to each of the model's writes."""
    if stale := _stale_citation(state, call.proposal.evidence):
        return Failure(code="stale_evidence", message=stale)
    if state.agent_spec.plan and not state.plan:
        return Failure(code="no_plan", message="There is no plan yet.")
    return None


def last_step_failed(state: State) -> bool:
    step = state.steps[-1] if state.steps else None
    return bool(step and (step.correction or any(call.failure for call in state.with_fallbacks(step.calls))))


def _stale_citation(state: State, cited: list[str]) -> str | None:
    stale = ", ".join(name for name in cited if (found := evidence_for(state, name)) and found.call.stale)
    return f"It cites {stale}, which has expired. Read that again, and cite the new result." if stale else None


def _mistake(state: State, step: StepState) -> str:
    """What was wrong with the step, if no part of it could be used."""
    failures = [state.calls[call].failure for call in step.calls]
    if failures and all(failure and failure.code in _MISTAKES for failure in failures):
        return failures[0].message if failures[0] else ""
    return step.correction


def _stop(reason: str, detail: str) -> RunOutcome:
    return RunOutcome(status="stopped", reason=reason, detail=detail)
