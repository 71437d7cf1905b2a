"""A fork of an earlier run. It reuses that run's writes, answers and messages. New writes are real or stubbed."""

from dataclasses import dataclass, field

from temporalio import workflow

from surefoot.core import entries as e
from surefoot.core.base import Arguments, digest
from surefoot.core.calls import Failure, ToolResult
from surefoot.core.request import InheritedWrite
from surefoot.core.state import Call, State
from surefoot.workflows.guard.ask_details import ApprovalNeeded
from surefoot.workflows.guard.asks import new_ask
from surefoot.workflows.guard.journal import Journal
from surefoot.workflows.run.dry_run import DryBuiltins, DryExecutor, stub_for


@dataclass
class ForkedExecutor(DryExecutor):
    _skipped_approvals: set[str] = field(default_factory=set)

    async def screen(self, call: Call) -> ApprovalNeeded | None:
        # The check of an inherited write would see the world after that very write, so it does not run.
        if self._inherited(call):
            return None
        self._skipped_approvals.discard(call.id)
        return self._unless_stubbed(call, await super().screen(call))

    async def prepare_write(self, call: Call, need: ApprovalNeeded | None, *, others_wrote: bool) -> bool:
        if self._inherited(call):
            return need is not None
        return await super().prepare_write(call, need, others_wrote=others_wrote)

    async def execute(self, call: Call, *, waited: bool) -> None:
        if (made := self._inherited(call)) is None:
            await super().execute(call, waited=waited)
            return
        record = self.guard.journal.record
        if made.edited is not None:
            tool_digest = call.tool_digest or ""
            record(
                e.Admitted(call=call.id, arguments=made.edited, writes=True, risk=call.risk, tool_digest=tool_digest)
            )
        result = ToolResult.model_validate(made.result)
        self._record_without_running(e.Returned(call=call.id, result=result, source="original"))
        for name, item in made.shared.items():
            record(e.ItemShared(call=call.id, name=name, result=item))
        if made.problem:
            record(e.Validated(what="verify", call=call.id, problem=made.problem))

    async def _rescreen(self, call: Call) -> ApprovalNeeded | None:
        return self._unless_stubbed(call, await super()._rescreen(call))

    def _would_ask(self, call: Call) -> bool:
        return call.id in self._skipped_approvals

    def _unless_stubbed(self, call: Call, need: ApprovalNeeded | None) -> ApprovalNeeded | None:
        """Nobody needs to approve a stubbed write, because it changes nothing."""
        if need and stub_for(self.guard.state, call):
            self._skipped_approvals.add(call.id)
            return None
        return need

    def _inherited(self, call: Call) -> InheritedWrite | None:
        state = self.guard.journal.state
        made = (state.inherited_writes or {}).get(call.fingerprint) if call.writes else None
        return made if made and _can_reuse(state, made) else None


class ForkedBuiltins(DryBuiltins):
    async def _get_answer(self, call: Call, question: str) -> e.Answered:
        """If the original run asked the same question, the fork gets the same answer."""
        origin = self._state.origin
        if origin is None or question not in origin.answers:
            return await super()._get_answer(call, question)
        ask = new_ask(self._state, "question", "call", question, call)
        self._journal.record(e.Asked(ask=ask.model_copy(update={"opened_at": workflow.time()})))
        answer = e.Answered(ask=ask.id, verdict="answered", text=origin.answers[question], by=origin.run)
        return self._journal.record(answer)


def refuse_inherited_write(state: State, call: Call, arguments: Arguments) -> Failure | None:
    """Refuse a write that the original run made, if its result cannot be reused."""
    made = (state.inherited_writes or {}).get(digest(call.tool, arguments))
    if made is None or _can_reuse(state, made):
        return None
    what = "made this write and undid it" if made.undone else "has made this write, or may have"
    return Failure(code="already_done", message=f"Run {made.run} {what}. A fork does not make it again.")


def send_next_message(journal: Journal) -> None:
    """Give the fork the original run's next message, unless the fork has failed or a person has ended it."""
    origin, outcome = journal.state.origin, journal.state.outcome
    goes_on = outcome and outcome.status != "failed" and outcome.reason not in ("cancelled", "rolled_back", "blocked")
    if origin and origin.messages and goes_on and not journal.state.wake:
        if files := next(iter(origin.files), []):
            journal.record(e.Attached(files=files))
        journal.record(e.Messaged(text=origin.messages[0], by=origin.run, inherited=True, files=files))


def _can_reuse(state: State, made: InheritedWrite) -> bool:
    # A real write must not depend on a write that was undone.
    return made.result is not None and (state.request.stubs is not None or not made.undone)
