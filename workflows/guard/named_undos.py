"""Undoes the writes that an `undo` signal names, and no others. The run is not stopped for it."""

from collections.abc import Callable

from temporalio import workflow

from surefoot.core.calls import Failure
from surefoot.core.effects import undoable
from surefoot.core.entries import UndoEnded, UndoFailed
from surefoot.core.state import Call
from surefoot.workflows.guard.parts import GuardParts
from surefoot.workflows.guard.rollback import restore_archived_writes

_NO_HOOK = Failure(code="changed", message="The worker has no undo hook for this tool.")
_NO_RESULT = Failure(code="refused", message="Its undo hook needs the write's result, and nobody could supply it.")


class NamedUndos:
    """Runs concurrently with the decider, which can wait for days for a person or for the end of a pause."""

    def __init__(self, guard: GuardParts, notices_starting: Callable[[], bool]) -> None:
        self._guard = guard
        self._journal = guard.journal
        self._state = guard.state
        self._notices_starting = notices_starting
        self._current: Call | None = None
        self.may_start = False
        self.is_busy = False
        self.has_worked = False

    async def serve(self) -> None:
        """Never returns. A rollback goes first, because the two must not undo the same write."""

        def is_due() -> bool:
            return self.may_start and bool(self._state.undos) and not self._state.rollbacks

        while True:
            while not is_due():
                await workflow.wait_condition(is_due)
            self.is_busy = True
            await self._undo_all()
            self._journal.record(UndoEnded())
            self.is_busy, self.has_worked, self._current = False, True, None

    @property
    def allows_rollover(self) -> bool:
        """Whether nothing is being undone, or the undo only waits for a person. The next workflow can resume that."""
        if not self.is_busy:
            return True
        asks = [ask for ask in self._state.asks.values() if self._current and ask.call == self._current.id]
        is_answered = any(map(self._guard.asks.is_being_answered, asks))
        return bool(asks) and not is_answered and not self._notices_starting()

    async def _undo_all(self) -> None:
        state, seen = self._state, set[str]()
        # The order is worked out again after each undo, because another signal can name more writes meanwhile.
        while left := set(state.undos) - seen:
            self._current = None
            if archived := [name for name in state.archive.effects if name in left]:
                await restore_archived_writes(self._guard, archived)
                seen.update(name for name in archived if name not in state.calls)
            name = next((name for name in reversed(state.effects) if name in left), None)
            if name is None:
                seen |= left
                continue
            seen.add(name)
            call = self._current = state.calls[name]
            # A sub-agent's run undoes its own writes. The parent's call is named only so that its model is told.
            if call.own and not state.definition(call).child and (failure := await self._undo(call)):
                self._journal.record(UndoFailed(call=name, failure=failure))
                return  # Older writes stay, because this one may need them.

    async def _undo(self, call: Call) -> Failure | None:
        guard = self._guard
        await self._resume_after_rollover(call)
        await workflow.wait_condition(lambda: not self._is_in_use(call))
        if call.in_effect and (failure := await self._run_hook(call)):
            return failure
        await guard.claims.report(call)
        await guard.controls.release_share(call)
        return None

    async def _resume_after_rollover(self, call: Call) -> None:
        """The run may have rolled over while this undo waited for a person."""
        if call.effect == "undoing" and call.unknown_cause:
            await self._guard.reconciler.settle("undo", call, keep_open_ask=True)
        elif self._state.request.guard and not self._is_open_call(call):
            self._guard.asks.withdraw_about(call)

    def _is_open_call(self, call: Call) -> bool:
        return any(each is call for each in self._state.with_fallbacks(self._state.open_calls))

    def _is_in_use(self, call: Call) -> bool:
        """Whether the write is still being made, reconciled or asked about. Only its final outcome can be undone."""
        is_asked_about = self._state.ask_about(call) is not None
        return call.effect in ("running", "unknown") or is_asked_about or self._is_open_call(call)

    async def _run_hook(self, call: Call) -> Failure | None:
        guard = self._guard
        if not undoable(self._state, call):
            await guard.intake.refresh(only_tool=call.tool)
        guard.intake.reset_refreshes(call)
        while hook := self._state.definition(call).hooks.get("undo"):
            if hook.needs_result and not await guard.reconciler.ensure_result("undo", call):
                return _NO_RESULT
            # A request from an earlier attempt at the write could otherwise land after the undo.
            await guard.reconciler.wait_until_settled(call)
            failure = await guard.writes.run_attempts("undo", call)
            if failure is None or failure.code != "changed":
                return failure
            if not await guard.intake.refresh(call, only_tool=call.tool) or call.tool in guard.intake.removed_tools:
                break
        return _NO_HOOK
