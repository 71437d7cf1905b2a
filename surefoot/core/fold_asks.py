"""The part of the fold that follows an ask: its approvals, its escalation and its answer."""

from surefoot.core import entries as e
from surefoot.core.asks import AskedCall, PersonApproval, StoredAsk
from surefoot.core.base import Arguments, format_call, truncate
from surefoot.core.late_messages import count_late
from surefoot.core.state import Call, GivenApproval, State, UserStatement


def add_requesters(state: State, *names: str | None) -> None:
    state.requesters = list(dict.fromkeys([*state.requesters, *filter(None, names)]))


def apply_to_ask(state: State, entry: e.PartlyApproved | e.Escalated | e.Answered) -> None:
    ask = state.asks[entry.ask]
    if isinstance(entry, e.PartlyApproved):
        signatures = [*ask.signatures, PersonApproval(by=entry.by, roles=entry.roles, messages=count_late(state))]
        state.asks[ask.id] = ask.model_copy(update={"signatures": signatures})
    elif isinstance(entry, e.Escalated):
        state.asks[ask.id] = ask.model_copy(update={"escalated": ask.escalated + 1})
    else:
        _answered(state, state.asks.pop(ask.id), entry)


def _answered(state: State, ask: StoredAsk, answer: e.Answered) -> None:
    state.validating_answers.pop(ask.id, None)
    state.answers[ask.id] = e.Answered(ask=ask.id, verdict=answer.verdict, by=answer.by, at=answer.at)
    if answer.verdict == "answered":
        add_requesters(state, answer.by)
        state.read_outcomes.clear()
        occasion = f"Asked {truncate(ask.prompt, 300)!r}, the user answered"
        state.said.append(UserStatement(occasion=occasion, words=answer.text))
    elif answer.verdict == "rejected" and ask.subject == "call" and ask.tool:
        state.said.append(UserStatement(occasion=f"Declined {format_call(ask.tool, ask.arguments)}", words=answer.text))
    for each in ask.calls:
        if answer.verdict == "rejected" or each.call in answer.struck:
            state.calls[each.call].rejected_at = answer.at
            occasion = f"Declined {format_call(each.tool, each.arguments)}"
            state.said.append(UserStatement(occasion=occasion, words=answer.text))
        elif answer.verdict == "approved":
            _approved(state.calls[each.call], ask, answer, answer.edits.get(each.call), each)
    if ask.call is None or answer.verdict not in ("approved", "happened"):
        return
    call = state.calls[ask.call]
    if ask.subject == "unverified":
        call.accepted = True
    elif ask.subject == "result":
        call.result, call.unverifiable = answer.result or call.result, answer.result is None
    elif ask.kind == "approval":
        _approved(call, ask, answer, answer.arguments, ask)


def _approved(
    call: Call, ask: StoredAsk, answer: e.Answered, edit: Arguments | None, shown: StoredAsk | AskedCall
) -> None:
    if edit is not None:
        call.arguments, call.repeat_of, call.over_cap = edit, None, None
        call.preview = answer.previews.get(call.id, call.preview)
    editors = list(call.approval.barred_editors) if call.approval else []
    edited_by = list(call.approval.edited_by) if call.approval else []
    signatures = [PersonApproval(by=answer.by, roles=answer.roles, messages=answer.seen or 0)]
    is_edit = answer.arguments is not None or bool(answer.edits)
    if is_edit and ask.edit_needs_another:
        editors, signatures = [*editors, answer.by or ""], []
    elif not (is_edit or answer.struck):
        signatures = [*ask.signatures, *signatures]
    is_simple = not (ask.approvers or ask.calls or ask.edit_needs_another)
    call.approval = GivenApproval(
        arguments=call.arguments,
        risk=shown.risk,
        approver=next(iter(shown.approvers), None if ask.calls else ask.approver),
        approvers=shown.approvers,
        signatures=None if is_simple else signatures,
        barred_editors=editors,
        edited_by=edited_by if edit is None else [*edited_by, answer.by or ""],
        preview=call.preview.digest if call.preview else None,
        by=answer.by,
        by_another=bool(ask.not_by),
        edited=edit is not None or bool(call.approval and call.approval.edited),
        at=answer.at,
        seen=answer.seen or 0,
        version=call.version,
        repeat_of=call.repeat_of,
        caps=call.over_cap.ask_for if call.over_cap else [],
    )
