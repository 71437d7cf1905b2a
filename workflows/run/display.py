"""Publishes a run's status where no journal is read: in its memo, the Temporal Web UI and the log."""

import structlog
from temporalio import workflow
from temporalio.common import SearchAttributeKey

from surefoot.core import entries as e
from surefoot.core.base import compact_json
from surefoot.core.masking import Mask, describe_call
from surefoot.core.memo import MEMO, Memo, markdown_literal, memo_of, summary_line
from surefoot.core.names import STATUS_ATTRIBUTE
from surefoot.core.state import State, StepState
from surefoot.workflows.guard.patches import patched

STATUS = SearchAttributeKey.for_keyword(STATUS_ATTRIBUTE)
# The entries after which each place is updated.
_CHANGES_STATUS = (e.Resumed, e.Asked, e.Answered, e.ChildAsksChanged, e.ChildEnded, e.Closed)
_IN_THE_INDEX = (*_CHANGES_STATUS, e.SpecAccepted)
_IN_THE_MEMO = (*_CHANGES_STATUS, e.Requested, e.PartlyApproved, e.Escalated)
_IN_THE_DETAILS = (
    *_CHANGES_STATUS,
    *(e.Requested, e.PartlyApproved, e.Decided, e.ModelUnavailable, e.Held, e.HoldEnded, e.SignalIgnored),
)
_SIGNALS = {"approval": "approve", "blocked": "approve", "question": "answer", "resolution": "resolve"}
_PAYLOADS: dict[str, dict[str, object]] = {"question": {"text": "..."}, "resolution": {"happened": True}}

log = structlog.get_logger("surefoot")


class Display:
    def __init__(self) -> None:
        memo = workflow.memo_value(MEMO, None, type_hint=Memo)
        self._published = memo and _memo_key(memo)
        self._is_held = False
        self._steps: dict[int, str] = {}

    def __call__(self, state: State, entry: e.Entry) -> None:
        first_write = isinstance(entry, e.Attempted) and len(state.effects) == 1
        was_held, self._is_held = self._is_held, bool(state.holds)
        is_message = isinstance(entry, e.Messaged | e.ParentMessaged)
        is_on_an_ask = is_message and bool(state.asks) and patched("late-messages", state.asked)
        if first_write or was_held != self._is_held or is_on_an_ask or isinstance(entry, _IN_THE_MEMO):
            memo = memo_of(state)
            if is_on_an_ask or _memo_key(memo) != self._published:
                self._published = _memo_key(memo)
                workflow.upsert_memo({MEMO: memo})
        if isinstance(entry, _IN_THE_INDEX):
            _index(state)
        if isinstance(entry, _IN_THE_DETAILS):
            self._steps = {step.number: self._steps.get(step.number) or _step(state, step) for step in state.steps[-8:]}
            workflow.set_current_details("\n\n".join([*_details(state, entry), *self._steps.values()]))
        if not workflow.unsafe.is_replaying():
            _log(state, entry)


def _memo_key(memo: Memo) -> tuple[object, ...]:
    """The memo is upserted when this changes. A replay must repeat each upsert, so never add wording or fields here."""
    return memo.status, memo.reason, memo.open, memo.wrote, memo.held is not None, memo.progress


def _index(state: State) -> None:
    """Update the status attribute, but only if the namespace has it. Setting an unknown attribute hangs the run."""
    status = workflow.info().typed_search_attributes.get(STATUS)
    if status != state.status and (status or (state.accepted_spec and state.accepted_spec.indexed)):
        workflow.upsert_search_attributes([STATUS.value_set(state.status)])


def _details(state: State, entry: e.Entry) -> list[str]:
    mask = Mask(state)
    lines = [f"**{state.status}** · {markdown_literal(mask.text(state.request.goal), 500)}"]
    if state.outcome:
        lines.append(markdown_literal(mask.text(state.outcome.detail or compact_json(state.outcome.answer)), 1000))
    if state.outage:
        lines.append(f"**Waiting for the model:** {markdown_literal(mask.text(state.outage.reason), 500)}")
    for name, reason in list(state.holds.items())[:8]:
        lines.append(f"**Held:** {markdown_literal(name)}. {markdown_literal(mask.text(reason), 600)}")
    if isinstance(entry, e.SignalIgnored):
        lines.append(f"**Ignored** {markdown_literal(entry.signal)}: {markdown_literal(mask.text(entry.reason), 500)}")
    for ask in list(state.asks.values())[:8]:
        payload = compact_json({"ask": ask.id, **_PAYLOADS.get(ask.kind, {}), "by": "your name"})
        lines.append(f"**Waiting ({ask.kind}):** {markdown_literal(ask.prompt, 600)}")
        lines.append(f"Send the signal `{_SIGNALS[ask.kind]}` with `{payload}`")
    for each in [each for asks in state.child_asks.values() for each in asks][:8]:
        ask, workflow_id = each.ask, markdown_literal(each.workflow, 1000)
        lines.append(f"**A sub-agent is waiting ({ask.kind}):** {markdown_literal(ask.prompt, 600)}")
        lines.append(f"Answer the ask {markdown_literal(ask.id)} in the workflow {workflow_id}")
    return lines


def _step(state: State, step: StepState) -> str:
    calls = [state.calls[name] for name in step.calls[:3]]
    said = "; ".join(f"{describe_call(state, call, 120)} {summary_line(call.proposal.reason, 120)}" for call in calls)
    return f"Step {step.number}: {markdown_literal(Mask(state).text(said or step.decision.text), 500)}"


def _log(state: State, entry: e.Entry) -> None:
    """Log only names and codes, because arguments and results may be personal data."""
    fields: dict[str, object] = {"run": state.run, "step": state.spent.steps}
    if isinstance(entry, e.CallEntry):
        fields |= {"call": entry.call, "tool": state.calls[entry.call].tool}
    match entry:
        case e.Validated() | e.AnswerValidating() | e.Admitted() | e.Claimed() | e.SpecAccepted() | e.Delivered():
            return
        case e.Asked():
            fields |= {"ask": entry.ask.id, "kind": entry.ask.kind}
        case e.Answered():
            fields |= {"ask": entry.ask, "verdict": entry.verdict}
        case e.Concluded():
            fields |= {"status": entry.outcome.status, "reason": entry.outcome.reason}
        case e.Failed() | e.OutcomeUnknown() | e.NotApplied() | e.UndoFailed():
            fields["code"] = entry.failure.code
    is_serious = (
        isinstance(entry, e.OutcomeUnknown | e.UndoFailed | e.ModelUnavailable) or fields.get("status") == "failed"
    )
    (log.warning if is_serious else log.info)(entry.type, **fields)
