"""Everything between a proposed call and its first attempt: validation, the gate, the `check` hook and a person."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Literal

from surefoot.core import messages as m
from surefoot.core.agent_spec import ToolDefinition
from surefoot.core.asks import ComputedPreview, StoredAsk
from surefoot.core.base import Arguments, digest
from surefoot.core.calls import UNCONFIRMED, Failure, ToolResult
from surefoot.core.entries import Admitted, Answered, Previewed, RepeatFound, SourcesChecked, Validated
from surefoot.core.evidence import supporting_evidence
from surefoot.core.masking import describe_call, restore_secrets
from surefoot.core.origins import needs_whole_results
from surefoot.core.signals import Approve, AskResponse
from surefoot.core.sources import reason_to_review_values
from surefoot.core.state import Call, GuardState
from surefoot.workflows.guard import approvals, gate
from surefoot.workflows.guard.activities import Activities
from surefoot.workflows.guard.ask_details import ApprovalNeeded, allows_standing, details_for
from surefoot.workflows.guard.asks import Asks, describe_rejection
from surefoot.workflows.guard.intake import Intake
from surefoot.workflows.guard.journal import Journal
from surefoot.workflows.guard.patches import patched
from surefoot.workflows.guard.refused import STOPPED, WITHDRAWN, Refused, if_withdrawn, refuse_if
from surefoot.workflows.guard.repeats import earlier_write, repeat_policy, repeat_refusal
from surefoot.workflows.guard.standing import StandingApprovals


@dataclass
class CallAuthorizer:
    """Each method raises `Refused` if the call must not run."""

    journal: Journal
    state: GuardState
    activities: Activities
    asks: Asks
    intake: Intake
    standing: StandingApprovals
    write_rules: Sequence[gate.WriteRule]
    _nested_defaults: dict[str, str] = field(default_factory=dict)
    _identities: dict[str, str | None] = field(default_factory=dict)

    async def admit(self, call: Call) -> None:
        """Validate the call's arguments, and put the call through the gate."""
        tool, arguments = await self._validate(call, call.arguments)
        self._detect_changed_defaults(call, tool)
        version = tool.version if tool.version and patched("tool-versions", call.id) else None
        admitted = Admitted(
            call=call.id,
            arguments=arguments,
            writes=tool.writes,
            risk=approvals.risk_of(tool, call),
            tool_digest=tool.digest,
            version=version,
        )
        self._record_admitted(call, admitted)
        self._apply_gate(call, arguments)

    async def screen(self, call: Call) -> ApprovalNeeded | None:
        """Say whether an admitted call needs a person. The check runs first, so nobody is asked about a bad call."""
        self._find_repeat(call)
        await self.check(call)
        return None if call.by_engine else await self.approval_needed(call)

    async def rescreen(self, call: Call) -> ApprovalNeeded | None:
        """Screen again after other writes. They may be the same as this call, or change a total that its hook reads."""
        may_differ = self._find_repeat(call) or "approval" in self.state.definition(call).hooks
        need = await self.approval_needed(call) if may_differ else None
        if self.must_ask(call, need):
            await self.check(call)
        return need

    async def approval_needed(self, call: Call) -> ApprovalNeeded | None:
        need, tool = await self._needed_by_policy(call), self.state.definition(call)
        if tool.sources or call.origins or (call.writes and needs_whole_results(self.journal.state)):
            report = await self.activities.run_on_state(m.CHECK_SOURCES, f"{call.id}: its sources", call=call.id)
            refuse_if(STOPPED if self.state.outcome else None)
            # If the sources cannot be read, no value counts as bound.
            unread = SourcesChecked(call=call.id, unbound=list(tool.sources))
            self.journal.record(unread if report.failure else SourcesChecked.model_validate(report.result.value))
        # If a second person must approve an edit, ask even if the edited call would otherwise need no approval.
        is_due = reason_to_review_values(self.state, call) or (call.approval and call.approval.barred_editors)
        return need or (ApprovalNeeded(roles=tool.approver_roles) if is_due else None)

    async def _needed_by_policy(self, call: Call) -> ApprovalNeeded | None:
        tool, reason = self.state.definition(call), approvals.reason_to_ask(self.state, call)
        required = reason or (call.repeat_of and repeat_policy(self.state, call, call.repeat_of) == "ask")
        if "approval" not in tool.hooks:
            needed = required or approvals.needs_approval(tool, call)
            return ApprovalNeeded(reason or "", tool.approver_roles) if needed else None
        report = await self.activities.run_read_only("approval", call)
        if failure := report.failure:
            refuse_if(failure if failure.code in ("changed", "not_run", "refused") else None)
            return ApprovalNeeded(
                f"Its approval hook failed, so a person decides: {failure.message}", tool.approver_roles
            )
        wanted = report.result.value
        roles = [wanted] if isinstance(wanted, str) else wanted if isinstance(wanted, list) else tool.approver_roles
        return ApprovalNeeded(reason or "", roles) if wanted or required else None

    def must_ask(self, call: Call, need: ApprovalNeeded | None) -> bool:
        if need and call.approval and call.approval.standing and not allows_standing(self.journal.state, call, need):
            return True
        return need is not None and not approvals.is_approved(self.state, call, need.roles)

    async def approve(
        self, call: Call, need: ApprovalNeeded | None, skip: Callable[[], Failure | None] = lambda: None
    ) -> None:
        """Ask until an approval covers the call. The ask is withdrawn as soon as `skip` gives a reason."""
        while need and self.must_ask(call, need):
            refuse_if(if_withdrawn(call) or skip())
            proposed = call.arguments
            is_covered = partial(self.standing.was_granted_for, call, need)
            await self.preview(call)
            details = self.ask_details([(call, need)], joint=False)
            answer = await self.asks.ask(
                "approval",
                "call",
                f"Approve {describe_call(self.state, call, 600)}? {details.pop('note')}".strip(),
                call,
                details=details,
                validate=lambda response, answer: self._validate_answer(call, response, answer),
                withdraw_if=partial(_any_holds, skip, is_covered),
            )
            if answer.verdict == "withdrawn" and not (self.state.outcome or answer.text or skip()) and is_covered():
                await self.standing.apply(call, need)
                continue
            refuse_unless_approved(answer, skip())
            if call.arguments != proposed:
                need = await self.readmit(call)

    async def readmit(self, call: Call) -> ApprovalNeeded | None:
        """Admit an edited call again. It may depend on other evidence, and may need another approver."""
        unchanged = call.model_dump(include={"arguments", "writes", "risk", "tool_digest", "version"})
        self._record_admitted(call, Admitted(call=call.id, **unchanged))
        self._find_repeat(call)
        return await self.approval_needed(call)

    def ask_details(self, needs: Sequence[tuple[Call, ApprovalNeeded]], *, joint: bool) -> dict[str, object]:
        details = details_for(self.journal.state, needs, joint=joint)
        if joint or any(details[name] for name in ("approvers", "edit_needs_another", "escalation")):
            # The marker stops a 0.1 worker from taking the run, where it would accept the first approval as enough.
            patched("approval-rules", needs[0][0].id)
        return details

    async def preview(self, call: Call) -> bool:
        """Compute the call's preview again. Returns True if that differs from the preview that was approved."""
        if (preview := await self._preview_of(call, None)) and preview != call.preview:
            self.journal.record(Previewed(call=call.id, preview=preview))
        given = call.approval
        return bool(preview and given and not given.standing and given.preview != preview.digest)

    async def resume_ask(self, call: Call, ask: StoredAsk) -> None:
        """Wait for the answer to an ask that an earlier workflow of the run opened."""
        self._nested_defaults[call.id] = approvals.nested_defaults(self.state.definition(call))
        answer = await self.asks.wait(
            ask, validate=lambda response, answer: self._validate_answer(call, response, answer)
        )
        refuse_unless_approved(answer, None)

    async def check(self, call: Call, edit: Arguments | None = None) -> None:
        """Run the tool's `check` hook, on the call's arguments or on an edit of them."""
        if "check" not in self.state.definition(call).hooks:
            return
        while True:
            report = await self.activities.run_read_only("check", call, arguments=edit)
            self._record_validated("check", call, report, unless=("changed", "not_run"))
            if (failure := report.failure) is None:
                return
            if edit is not None or call.unknown_cause or not await self.escalate(call, failure):
                # A check that cannot run refuses the call too. Its code is not transient, so no fallback avoids it.
                broken = Failure(code="check_failed", message=f"Its check could not be made: {failure.message}")
                raise Refused(broken if failure.is_transient else failure)

    async def escalate(self, call: Call, failure: Failure) -> bool:
        """Fail the run on a fatal error, or ask a person about a denied permission. Returns True to try again."""
        if failure.code == "fatal":
            self.journal.fail("fatal_error", f"{call.tool} hit a fatal error: {failure.message}")
        if failure.code != "permission":
            return False
        denial = f"{failure.message} {UNCONFIRMED}" if call.unconfirmed else failure.message
        prompt = f"{call.tool} was denied: {denial} Approve to try again, or reject to stop the run."
        answer = await self.asks.ask("blocked", "call", prompt, call)
        if answer.verdict != "approved" and not (answer.verdict == "withdrawn" and answer.text):
            self.journal.stop("blocked", f"{call.tool} was denied: {failure.message} {describe_rejection(answer)}")
        return answer.verdict == "approved"

    async def _validate(self, call: Call, arguments: Arguments) -> tuple[ToolDefinition, Arguments]:
        refuse_if(STOPPED if self.state.outcome else gate.screen(self.state, call))
        tool = self.state.definition(call)
        request = m.ValidationRequest(result=ToolResult(value=arguments), tool=call.tool, tool_digest=tool.digest)
        report = await self.activities.validate(m.VALIDATE_ARGUMENTS, request, f"{call.id}: {call.tool}")
        self._record_validated("arguments", call, report, unless=("changed",))
        refuse_if(report.failure)
        if tool.writes:
            self._identities[digest(call.tool, report.result.value)] = report.identity
        return tool, report.result.value

    async def validate_edit(self, call: Call, changes: Arguments) -> tuple[Arguments, ComputedPreview | None] | str:
        """Returns the call's edited arguments with their preview, or why the edit is refused."""
        while True:
            try:
                secrets = self.state.definition(call).secret_arguments
                _, edit = await self._validate(call, call.arguments | restore_secrets(changes, call.arguments, secrets))
                self._apply_gate(call, edit)
                await self.check(call, edit)
                # If the preview has changed since the editor saw it, keep the old one, so that a new ask opens.
                is_current = await self._preview_of(call, None) == call.preview
                return edit, await self._preview_of(call, edit) if is_current else None
            except Refused as refused:
                if refused.failure.code != "changed" or not await self.intake.refresh(call):
                    return f"The edit was refused, and the ask is still open. {refused.failure.message}"

    async def _validate_answer(self, call: Call, response: AskResponse, answer: Answered) -> Answered | str:
        assert isinstance(response, Approve)
        if response.standing:
            return await self.standing.grant(call, response.standing, answer)
        if isinstance(validated := await self.validate_edit(call, response.arguments or {}), str):
            return validated
        edit, preview = validated
        changed = {"arguments": edit, "previews": {call.id: preview} if preview else {}}
        return answer if edit == call.arguments else answer.model_copy(update=changed)

    async def _preview_of(self, call: Call, edit: Arguments | None) -> ComputedPreview | None:
        if "preview" not in self.state.definition(call).hooks:
            return None
        report = await self.activities.run_read_only("preview", call, arguments=edit)
        if failure := report.failure:
            refuse_if(failure if failure.code in ("changed", "not_run") else None)
            return ComputedPreview(text=f"Its preview could not be computed: {failure.message}", digest="failed")
        return ComputedPreview.model_validate(report.result.value)

    def _apply_gate(self, call: Call, arguments: Arguments) -> None:
        failure = gate.admit(self.state, call, arguments, self.write_rules)
        is_apart = failure and failure.code == "duplicate" and not gate.is_adjacent_copy(self.state, call, arguments)
        if not (is_apart and patched("repeat-after-another-write", call.id)):
            refuse_if(failure)

    def _find_repeat(self, call: Call) -> bool:
        """Record which earlier write the call repeats. Returns True if that was not known before."""
        earlier = earlier_write(self.state, call)
        if earlier is None or earlier == call.repeat_of or not patched("repeated-writes", call.id):
            return False
        refuse_if(repeat_refusal(self.state, call, earlier))
        self.journal.record(RepeatFound(call=call.id, earlier=earlier))
        return True

    def _detect_changed_defaults(self, call: Call, tool: ToolDefinition) -> None:
        defaults = approvals.nested_defaults(tool)
        # After a rollover the earlier defaults are unknown, so any change to the tool counts.
        earlier = self._nested_defaults.get(call.id, defaults if call.tool_digest == tool.digest else "")
        if call.approval and earlier != defaults and patched("changed-defaults", call.id):
            problem = "A deploy has changed the default of a nested argument since the call was approved."
            self.journal.record(Validated(what="defaults", call=call.id, problem=problem))
        self._nested_defaults[call.id] = defaults

    def _record_admitted(self, call: Call, admitted: Admitted) -> None:
        if admitted.writes:
            evidence = supporting_evidence(self.state, call.model_copy(update={"arguments": admitted.arguments}))
            identity = self._identities.get(digest(call.tool, admitted.arguments))
            admitted = admitted.model_copy(update={"rests_on": evidence, "identity": identity})
        self.journal.record(admitted)

    def _record_validated(
        self, what: Literal["arguments", "check"], call: Call, report: m.Report, unless: tuple[str, ...]
    ) -> None:
        """`unless` has the codes which mean that the validation never ran."""
        if report.failure is None or report.failure.code not in unless:
            problem = report.failure.message if report.failure else None
            self.journal.record(Validated(what=what, call=call.id, problem=problem, seconds=report.seconds))


def _any_holds(*conditions: Callable[[], object]) -> bool:
    return any(condition() for condition in conditions)


def refuse_unless_approved(answer: Answered, skipped: Failure | None) -> None:
    if answer.verdict == "withdrawn":
        raise Refused(WITHDRAWN if answer.text else skipped or STOPPED)
    if answer.verdict != "approved":
        raise Refused(Failure(code="rejected", message=describe_rejection(answer)))
