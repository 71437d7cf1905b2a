"""Every write, undo and refusal across runs, from their journals."""

import copy
from collections.abc import AsyncGenerator, Iterable
from datetime import datetime
from typing import Any, Literal

from temporalio.client import Client as Temporal
from temporalio.service import RPCError, RPCStatusCode

from surefoot.client.chain import number_of
from surefoot.client.reader import Reader
from surefoot.client.views import utc_time
from surefoot.core import entries as e
from surefoot.core.asks import StoredAsk, Verdict
from surefoot.core.base import Arguments, Record, truncate
from surefoot.core.built_ins import built_ins
from surefoot.core.calls import Action, Failure
from surefoot.core.errors import RunNotFound, SurefootError
from surefoot.core.filters import Filters
from surefoot.core.fold import apply
from surefoot.core.masking import Mask, masked_arguments
from surefoot.core.names import WORKFLOW, agent_of, id_problem, run_of, scope_of
from surefoot.core.state import Call, State
from surefoot.environment.redaction import redact


class AuditRecord(Record):
    """One write, however many attempts it took, or one undo, refusal, revocation or erasure."""

    time: datetime
    """When the call was first attempted, or when it was refused, in UTC."""
    run: str
    parent: str | None
    """For a sub-agent's call: the id of its parent's run."""
    agent: str
    call: str
    action: Literal["do", "undo", "erase", "revoke"]
    """`do` is a call, `erase` is a user's erasure, and `revoke` is the end of a standing approval."""
    tool: str
    arguments: Arguments
    """The final arguments, after any edit."""
    outcome: Literal["running", "done", "failed", "unknown", "undone", "undo_failed", "rejected", "refused"]
    """A write that was undone stays `done`. Its undo has its own record, with `undone` or `undo_failed`."""
    verified: bool | None = None
    """Whether the tool's `verify` hook passed. It is None if no such hook has finished."""
    detail: str = ""
    asked_by: str | None
    """Who sent the message before the call, or else the run's user or starter. For an undo, who asked for the undo.
    In a sub-agent's rollback, that is the parent run."""
    user: str | None
    role: str | None
    environment: str | None
    reason: str = ""
    """The reason that the model gave."""
    verdict: Verdict | None = None
    """The answer to the ask about this call, or None if nobody was asked."""
    approved_by: str | None = None
    all_approved_by: list[str] = []
    """Everyone whose approval counted. `approved_by` is the last of them."""
    declined_by: str | None = None
    resolved_by: str | None = None
    """Who said whether the write happened, or who accepted its failed verification."""
    comment: str = ""
    """The reason that the person gave."""
    edited_from: Arguments | None = None
    """The arguments before a person's edit."""
    tenant: str | None = None
    standing_approval: str | None = None
    """The standing approval that covered the call. Nobody was asked, and `approved_by` is who granted it."""
    granted: str | None = None
    """The id and the terms of the standing approval that this call's approver granted."""
    version: str | None = None
    """The agent's version when the call was made. An undo has the version of the write that it undoes."""


async def replayed_audit(
    temporal: Temporal, reader: Reader, scope: str, filters: Filters
) -> AsyncGenerator[AuditRecord]:
    """The audit for a client that has no record. It replays each run that Temporal still keeps, a run at a time."""
    agent, since, until = filters.agent, filters.since, filters.until
    wanted_values = filters.model_dump(include={"user", "tenant", "tool", "version"}, exclude_none=True).items()
    # List all ids before reading any run. A run that closes between two pages changes place, and could be missed.
    began: dict[str, datetime] = {}
    last_workflow: dict[str, str] = {}
    async for row in temporal.list_workflows(f"WorkflowType = '{WORKFLOW}'"):
        run = run_of(row.id)
        wanted = scope_of(row.task_queue) == scope and agent in (None, agent_of(row.task_queue))
        outside = (since and row.close_time and row.close_time < since) or (until and row.start_time >= until)
        if wanted and not outside and not id_problem(run):
            began[run] = min(row.start_time, began.get(run, row.start_time))
            last_workflow[run] = max(last_workflow.get(run, run), row.id, key=number_of)
    unreadable = {}
    for run in sorted(began, key=began.__getitem__):
        try:
            history = await reader.read(run)
            found = records(history.entries)
            # Under 0.1, a new run could take the id of an earlier run whose later workflows remained.
            if number_of(history.workflow) < number_of(last_workflow[run]):
                earlier = await reader.read(last_workflow[run])
                found = (records(earlier.entries) if earlier.workflow != history.workflow else []) + found
        except RunNotFound:  # It was deleted after it was listed.
            continue
        except Exception as error:
            if isinstance(error, RPCError) and error.status == RPCStatusCode.UNAVAILABLE:
                raise
            unreadable[run] = truncate(redact(str(error) or type(error).__name__), 400)
            continue
        for record in found:
            in_time = (since is None or since <= record.time) and (until is None or record.time < until)
            if in_time and all(getattr(record, name) == value for name, value in wanted_values):
                yield record
    if unreadable:
        raise unreadable_runs(unreadable)


def unreadable_runs(reasons: dict[str, str]) -> SurefootError:
    lines = (f"{run}: {reason}" for run, reason in reasons.items())
    return SurefootError("\n  ".join(["The audit has every run but these, which could not be read:", *lines]))


def records(entries: Iterable[e.Entry]) -> list[AuditRecord]:
    """The audit records of one run, oldest first."""
    builder = AuditRows()
    for entry in entries:
        builder.add(entry)
    return sorted((builder.record(row) for row in builder.rows if "time" in row), key=lambda record: record.time)


class AuditRows:
    """Builds a row for each call and undo. A row gets a `time`, and is reported, once it is attempted or refused."""

    def __init__(self) -> None:
        self.rows: list[dict[str, Any]] = []
        self._open: dict[tuple[str, Action], dict[str, Any]] = {}
        self.state = State()
        self.mask = Mask()
        self.version: str | None = None
        self._taken: dict[int, object] = {}
        self._was_in_effect: dict[str, bool] = {}
        """For each write that has left the state, whether it was in effect then."""
        self._sender: str | None = None
        self._delivered_sender: str | None = None
        self._rollback_requester: str | None = None

    def record(self, row: dict[str, Any]) -> AuditRecord:
        arguments = {
            name: row.get(name) and masked_arguments(self.state, row["tool"], row[name])
            for name in ("arguments", "edited_from")
        }
        texts = {name: self.mask.text(row.get(name, "")) for name in ("reason", "detail", "comment")}
        return AuditRecord(**row | arguments | texts)

    def take_changes(self) -> list[tuple[int, AuditRecord | None, bool]]:
        """Each row that has changed: its position, its record if it is reported, and whether its write is in effect."""
        changes = []
        # A secret that a later call reveals must be masked in the earlier rows too.
        has_secrets = self.state.accepted_spec is not None and self.state.accepted_spec.has_secrets
        for position, row in enumerate(self.rows):
            call = self.state.calls.get(row["call"])
            may_stand = _may_be_in_effect(call) if call else self._was_in_effect.get(row["call"], False)
            in_effect = row["action"] == "do" and may_stand
            now = (self.record(row) if has_secrets else row, in_effect) if "time" in row else None
            if now != self._taken.get(position):
                self._taken[position] = now and (copy.copy(now[0]), in_effect)
                changes.append((position, self.record(row) if now else None, in_effect))
        return changes

    def drop_old_calls(self, checkpoint: State) -> None:
        """Keep only the calls that a guard's next workflow has, so that a long run's results do not fill the memory."""
        self._was_in_effect |= {call.id: _may_be_in_effect(call) for call in self.state.written()}
        vars(self.state).update(vars(checkpoint) | {"started_at": self.state.started_at})

    def add(self, entry: e.Entry) -> None:
        state = self.state
        first, ask = not state.run, state.asks.get(entry.ask) if isinstance(entry, e.Answered) else None
        apply(state, entry)
        self.mask.follow(state, entry)
        if state.accepted_spec and (first or isinstance(entry, e.SpecAccepted)):
            self.version = state.accepted_spec.version_label()
        match entry:
            case e.Resumed() if first:
                self._add_from_checkpoint()
            case e.Messaged():
                self._sender = entry.by
            case e.Delivered():
                self._delivered_sender = self._sender
            case e.RollbackAsked() | e.UndoAsked():
                self._rollback_requester = entry.by
            case e.RollbackEnded() | e.UndoEnded():
                # Keep the row of an undo whose outcome is unknown, because a later workflow resolves that same undo.
                self._open = {key: row for key, row in self._open.items() if key[1] == "do" or _is_unresolved(row)}
            case e.Answered() if ask and ask.call and ask.kind != "question":
                self._answered(state.calls[ask.call], ask, entry)
            case e.Answered() if ask:
                for each in ask.calls:
                    verdict = "rejected" if each.call in entry.struck else entry.verdict
                    answer = entry.model_copy(update={"verdict": verdict, "arguments": entry.edits.get(each.call)})
                    self._answered(state.calls[each.call], ask.model_copy(update={"arguments": each.arguments}), answer)
            case e.Validated(what="verify", call=str(name)):
                self._row(state.calls[name], "do").update(verified=entry.problem is None, detail=entry.problem or "")
            case e.StandingApplied():
                row = self._row(state.calls[entry.call], "do")
                row.update(
                    verdict="approved", approved_by=entry.by, all_approved_by=[entry.by], standing_approval=entry.id
                )
            case e.Failed():
                self._failed(state.calls[entry.call], entry)
            case e.Attempted() | e.OutcomeUnknown() | e.NotApplied():
                self._update_outcome(state.calls[entry.call], entry.action, entry)
            case e.Held() | e.CapExceeded() | e.StandingEnded() if state.calls[entry.call].effect is None:
                self._row(state.calls[entry.call], "do").pop("time", None)  # The attempt did not begin.
            case e.Returned() | e.Held() | e.CapExceeded() | e.StandingEnded():
                self._update_outcome(state.calls[entry.call], "do", entry)
            case e.Undone() | e.UndoFailed():
                self._update_outcome(state.calls[entry.call], "undo", entry)

    def _add_from_checkpoint(self) -> None:
        """Used when retention has deleted the run's start. The checkpoint has every write, but no refusals."""
        for call in self.state.written():
            if call.children or not call.own:
                continue
            row = self._row(call, "do")
            undone = call.effect in ("undoing", "undone", "undo_failed")
            row.update(time=utc_time(call.started_at or 0), outcome="done" if undone else call.effect)
            row.update(verified=call.verified, detail=f"It is now {call.effect}." if undone else call.note)
            if call.approval:
                edited_from = call.proposal.arguments if call.approval.edited else None
                row.update(verdict="approved", approved_by=call.approval.by, edited_from=edited_from)
                row.update(all_approved_by=call.approval.people, standing_approval=call.approval.standing)

    def _row(self, call: Call, action: Action) -> dict[str, Any]:
        state, request = self.state, self.state.request
        if (call.id, action) not in self._open:
            self.rows.append(
                {
                    "run": state.run,
                    "parent": run_of(request.parent.workflow) if request.parent else None,
                    "agent": state.agent,
                    "call": call.id,
                    "action": action,
                    "tool": call.tool,
                    "asked_by": (self._delivered_sender or request.user or request.by)
                    if action == "do"
                    else self._rollback_requester,
                    "user": request.user,
                    "tenant": request.tenant,
                    "version": self._open.get((call.id, "do"), {}).get("version", self.version),
                    "role": request.role,
                    "environment": state.environment,
                    "reason": call.proposal.reason if action == "do" else "",
                }
            )
            self._open[call.id, action] = self.rows[-1]
        self._open[call.id, action]["arguments"] = call.arguments
        return self._open[call.id, action]

    def _answered(self, call: Call, ask: StoredAsk, answer: e.Answered) -> None:
        undoing = ask.subject == "undo"
        if undoing and answer.verdict == "approved":
            self._open.pop((call.id, "undo"), None)
        row = self._row(call, "undo" if undoing else "do")
        if ask.kind == "resolution" or ask.subject == "unverified":
            if answer.verdict in ("happened", "not_happened", "approved"):
                row["resolved_by"] = answer.by
            return
        # Approving the retry of a blocked call does not replace the call's original approver.
        if ask.kind == "blocked" and answer.verdict == "approved" and row.get("verdict") == "approved":
            return
        if row.pop("standing_approval", None):  # It ended before the write began, so a person was asked.
            row.update(approved_by=None, all_approved_by=[])
        if answer.standing:
            row["granted"] = f"{answer.standing_approval}: {answer.standing.describe()}"
        row.update(verdict=answer.verdict, comment=answer.text)
        if answer.verdict in ("approved", "rejected"):
            row["approved_by" if answer.verdict == "approved" else "declined_by"] = answer.by
        if answer.verdict == "approved" and ask.kind == "approval" and call.approval:
            row["all_approved_by"] = call.approval.people
        if answer.arguments is not None:
            row.setdefault("edited_from", ask.arguments)

    def _failed(self, call: Call, entry: e.Failed) -> None:
        code = entry.failure.code
        if call.tool in built_ins(self.state.agent_spec):
            return
        if call.started_at is None or (not call.writes and code in ("refused", "permission")):
            outcome = "rejected" if code == "rejected" else "refused"
            self._row(call, "do").update(
                time=utc_time(entry.at), outcome=outcome, detail=_describe_failure(entry.failure)
            )
        else:
            self._update_outcome(call, "do", entry)

    def _update_outcome(self, call: Call, action: Action, entry: e.CallEntry) -> None:
        if call.effect is None:
            return
        if not call.own:  # A fork did not really make this call, so it is not reported.
            self._row(call, action).pop("time", None)
            return
        # A sub-agent's writes are reported under its own run. Its start is reported only if a person approved it.
        if self.state.agent_spec.tools[call.tool].child and (action == "undo" or not call.approval):
            return
        row, failure = self._row(call, action), getattr(entry, "failure", None)
        row.setdefault("time", utc_time(entry.at))
        undoing = {"undoing": "unknown" if call.unknown_cause else "running", "done": "undo_failed"}
        row["outcome"] = undoing.get(call.effect, call.effect) if action == "undo" else call.effect
        row["detail"] = _describe_failure(failure) if failure else row.get("detail", "") if call.unknown_cause else ""


def _may_be_in_effect(call: Call) -> bool:
    return bool((call.in_effect or call.unconfirmed) and call.own and not call.children)


def _is_unresolved(row: dict[str, Any]) -> bool:
    return row.get("outcome") in ("running", "unknown")


def _describe_failure(failure: Failure) -> str:
    return f"{failure.code}: {failure.message}"
