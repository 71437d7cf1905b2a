"""All that stands between a proposal and its first attempt: the gate, validation, the check, and a person."""

from collections.abc import Callable
from dataclasses import dataclass

from surefoot.core import messages as m
from surefoot.core.agent_spec import ToolDefinition
from surefoot.core.base import Arguments, Risk, digest
from surefoot.core.entries import UNCONFIRMED, Admitted, Answered, Failure, RepeatFound, ToolResult, Validated
from surefoot.core.evidence import supporting_evidence
from surefoot.core.masking import Mask, describe_call, restore_secrets
from surefoot.core.signals import Approve, AskResponse
from surefoot.core.state import Call
from surefoot.workflows.guard import gate
from surefoot.workflows.guard.activities import STOPPED, Activities
from surefoot.workflows.guard.asks import Asks, declined
from surefoot.workflows.guard.claims import Claims
from surefoot.workflows.guard.intake import Intake
from surefoot.workflows.guard.journal import Journal
from surefoot.workflows.guard.patches import patched
from surefoot.workflows.guard.refused import Refused
from surefoot.workflows.guard.repeats import earlier_write, repeat_policy, repeat_refusal, repeat_warning


@dataclass(frozen=True)
class ApprovalNeeded:
    """Why a person must approve a call, and in which role."""

    note: str = ""
    approver: str | None = None


class CallAuthorizer:
    def __init__(self, journal: Journal, dispatch: Activities, asks: Asks, intake: Intake, claims: Claims) -> None:
        self._journal = journal
        self._state = journal.state
        self._dispatch = dispatch
        self._asks = asks
        self._intake = intake
        self._claims = claims
        self._defaults: dict[str, str] = {}
        self._identities: dict[str, str | None] = {}

    async def screen(self, call: Call) -> ApprovalNeeded | None:
        """Refuse the call, or admit it and say whether it needs a person. Nobody is asked about an invalid call."""
        card, arguments = await self._validate(call, call.arguments)
        self._notice_changed_defaults(call, card)
        self._admit(call, arguments, card.writes, gate.risk_of(card, call), card.digest, self._version(call))
        self._apply_gate(call, arguments)
        if gate.made_already(self._state, call):
            # Its check would see the world after this very write.
            return None
        self._find_repeat(call)
        await self.check(call)
        return None if call.by_engine else await self.need(call)

    async def reconsider(self, call: Call) -> ApprovalNeeded | None:
        """Decide again, after other writes. One may be the same as this call, or change a total that its hook reads."""
        changeable = self._find_repeat(call) or "approval" in self._state.agent_spec.tools[call.tool].hooks
        need = await self.need(call) if changeable else None
        if need and not gate.covered(self._state, call, need.approver):
            await self.check(call)
        return need

    async def approve(
        self, call: Call, need: ApprovalNeeded | None, skip: Callable[[], Failure | None] = lambda: None
    ) -> None:
        """Ask until an approval covers the call. The ask is withdrawn as soon as `skip` gives a reason."""
        while need and not gate.covered(self._state, call, need.approver):
            _raise(skip())
            before = call.arguments
            notes = " ".join(filter(None, [need.note, repeat_warning(self._state, call), _version_warning(call)]))
            prompt = f"Approve {describe_call(self._state, call, 600)}? {Mask(self._state).text(notes)}".strip()
            answer = await self._asks.ask(
                "approval",
                "call",
                prompt,
                call,
                approver=need.approver,
                vet=lambda response, answer: self._vet_edit(call, response, answer),
                withdraw_if=lambda: skip() is not None,
            )
            if answer.verdict == "withdrawn":
                raise Refused(skip() or STOPPED)
            if answer.verdict != "approved":
                raise Refused(Failure(code="rejected", message=declined(answer)))
            if call.arguments != before:
                # The edit may rest on other evidence, and may need another approver than the one who made it.
                self._admit(call, call.arguments, call.writes, call.risk, call.tool_digest or "", call.version)
                self._find_repeat(call)
                need = await self.need(call)

    async def check(self, call: Call, edit: Arguments | None = None) -> None:
        if "check" not in self._state.agent_spec.tools[call.tool].hooks:
            return
        while True:
            report = await self._dispatch.consult("check", call, arguments=edit)
            if report.failure is None or report.failure.code not in ("changed", "not_run"):
                problem = report.failure.message if report.failure else None
                self._journal.record(Validated(what="check", call=call.id, problem=problem, seconds=report.seconds))
            if report.failure is None:
                return
            if edit is not None or call.unknown_cause or not await self.unblocked(call, report.failure):
                # A check that cannot be made refuses too, and no fallback gets round it.
                broken = Failure(code="check_failed", message=f"Its check could not be made: {report.failure.message}")
                raise Refused(broken if report.failure.is_transient else report.failure)

    async def unblocked(self, call: Call, failure: Failure) -> bool:
        """Deal with the failures that the model cannot: True if a person has put it right and says to try again."""
        if failure.code == "fatal":
            self._journal.fail("fatal_error", f"{call.tool} hit a fatal error: {failure.message}")
        if failure.code != "permission":
            return False
        denial = f"{failure.message} {UNCONFIRMED}" if call.unconfirmed else failure.message
        prompt = f"{call.tool} was denied: {denial} Approve to try again, or reject to stop the run."
        answer = await self._asks.ask("blocked", "call", prompt, call)
        if answer.verdict != "approved":
            self._journal.stop("blocked", f"{call.tool} was denied: {failure.message} {declined(answer)}")
        return answer.verdict == "approved"

    def _admit(
        self, call: Call, arguments: Arguments, writes: bool, risk: Risk, card: str, version: str | None
    ) -> None:
        rests_on = supporting_evidence(self._state, call.model_copy(update={"arguments": arguments})) if writes else []
        self._journal.record(
            Admitted(
                call=call.id,
                arguments=arguments,
                writes=writes,
                risk=risk,
                tool_digest=card,
                rests_on=rests_on,
                version=version,
                identity=self._identities.get(digest(call.tool, arguments)),
            )
        )

    def _apply_gate(self, call: Call, arguments: Arguments) -> None:
        refusal = gate.admit(self._state, call, arguments)
        is_separate = (
            refusal and refusal.code == "duplicate" and not gate.is_adjacent_copy(self._state, call, arguments)
        )
        if not (is_separate and patched("repeat-after-another-write", call.id)):
            _raise(refusal)

    def _notice_changed_defaults(self, call: Call, card: ToolDefinition) -> None:
        """The defaults of nested fields are not among the approved arguments, so a deploy could change what runs."""
        models = card.parameters.get("$defs", {}).values()
        fields = (field for model in models for field in model.get("properties", {}).items())
        defaults = digest(
            [(name, each["default"]) for name, each in fields if isinstance(each, dict) and "default" in each]
        )
        before, self._defaults[call.id] = self._defaults.get(call.id, defaults), defaults
        if before != defaults and call.approval and patched("changed-defaults", call.id):
            problem = "A deploy has changed the default of a nested argument since the call was approved."
            self._journal.record(Validated(what="defaults", call=call.id, problem=problem))

    def _version(self, call: Call) -> str | None:
        version = self._state.agent_spec.tools[call.tool].version
        return version if version and patched("tool-versions", call.id) else None

    def _find_repeat(self, call: Call) -> bool:
        """Record which earlier write the call repeats, or refuse the call. True if this is a new finding."""
        earlier = earlier_write(self._state, call)
        if earlier is None or earlier == call.repeat_of or not patched("repeated-writes", call.id):
            return False
        _raise(repeat_refusal(self._state, call, earlier))
        self._journal.record(RepeatFound(call=call.id, earlier=earlier))
        return True

    async def _validate(self, call: Call, arguments: Arguments) -> tuple[ToolDefinition, Arguments]:
        _raise(STOPPED if self._state.outcome else gate.screen(self._state, call))
        card = self._state.agent_spec.tools[call.tool]
        specimen = m.ValidationRequest(result=ToolResult(value=arguments), tool=call.tool, tool_digest=card.digest)
        report = await self._dispatch.validate(m.VALIDATE_ARGUMENTS, specimen, f"{call.id}: {call.tool}")
        if report.failure is None or report.failure.code != "changed":
            problem = report.failure.message if report.failure else None
            self._journal.record(Validated(what="arguments", call=call.id, problem=problem, seconds=report.seconds))
        _raise(report.failure)
        if card.writes:
            self._identities[digest(call.tool, report.result.value)] = report.identity
        return card, report.result.value

    async def need(self, call: Call) -> ApprovalNeeded | None:
        """Whether a person must approve the call. If the call could not run anyway, this refuses it."""
        need = await self._need_by_policy(call)
        if need and not gate.covered(self._state, call, need.approver):
            await self._claims.refuse_if_taken(call)
        return need

    async def _need_by_policy(self, call: Call) -> ApprovalNeeded | None:
        card = self._state.agent_spec.tools[call.tool]
        caution = gate.caution(self._state, call)
        must_ask = caution or (call.repeat_of and repeat_policy(self._state, call, call.repeat_of) == "ask")
        if "approval" not in card.hooks:
            return ApprovalNeeded(caution or "", card.approver) if must_ask or gate.needs_approval(card, call) else None
        report = await self._dispatch.consult("approval", call)
        if report.failure:
            _raise(report.failure if report.failure.code in ("changed", "not_run", "refused") else None)
            return ApprovalNeeded(
                f"Its approval hook failed, so a person decides: {report.failure.message}", card.approver
            )
        wanted = report.result.value
        approver = wanted if isinstance(wanted, str) else card.approver
        return ApprovalNeeded(caution or "", approver) if wanted or must_ask else None

    async def _vet_edit(self, call: Call, response: AskResponse, answer: Answered) -> Answered | str:
        assert isinstance(response, Approve)
        while True:
            try:
                card = self._state.agent_spec.tools.get(call.tool)
                changes = restore_secrets(
                    response.arguments or {}, call.arguments, card.secret_arguments if card else []
                )
                _, edit = await self._validate(call, call.arguments | changes)
                self._apply_gate(call, edit)
                await self.check(call, edit)
            except Refused as refused:
                if refused.failure.code != "changed" or not await self._intake.refresh(call):
                    return f"The edit was refused, and the ask is still open. {refused.failure.message}"
            else:
                return answer if edit == call.arguments else answer.model_copy(update={"arguments": edit})


def _version_warning(call: Call) -> str:
    if call.approval is None or call.approval.version == call.version:
        return ""
    return f"It was approved for another version of the tool, which is now {call.version or 'unversioned'}."


def _raise(failure: Failure | None) -> None:
    if failure:
        raise Refused(failure)
