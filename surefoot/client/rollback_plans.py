"""Works out which writes a rollback would undo. Making a plan changes nothing."""

import time

from surefoot.client.descendants import read_with_all_calls, update_from_children
from surefoot.client.reader import Reader, RunHistory
from surefoot.client.run_views import effect_view
from surefoot.client.views import Effect
from surefoot.core.effects import is_covered, to_undo
from surefoot.core.errors import SurefootError
from surefoot.core.masking import Mask
from surefoot.core.signal_rules import reason_to_ignore
from surefoot.core.signals import RollbackSignal


class RollbackPlanner:
    def __init__(self, reader: Reader) -> None:
        self._reader = reader
        self._no_worker_until: dict[str, float] = {}

    async def plan(self, run: str, to: str | None) -> list[Effect]:
        history = await read_with_all_calls(self._reader, run)
        state = history.state
        if problem := reason_to_ignore(state, RollbackSignal.model_construct(to=to)):
            raise SurefootError(problem)
        everything = state.model_copy(update={"calls": history.calls})
        covered = (call for call in history.calls.values() if call.children and is_covered(everything, call, [to]))
        await update_from_children(self._reader, history, only={name for call in covered for name in call.children})
        plan = [effect_view(state, call, Mask(state)) for call in to_undo(state, [to])]
        restored = [] if all(effect.undoable for effect in plan) else await self._undoable_tools(history)
        return [effect.model_copy(update={"undoable": effect.undoable or effect.tool in restored}) for effect in plan]

    async def _undoable_tools(self, history: RunHistory) -> list[str]:
        """A query to a dead worker takes seconds. So after a query fails, its task queue is not queried for a while."""
        if time.monotonic() < self._no_worker_until.get(history.queue, 0):
            return []
        began = time.monotonic()
        if (tools := await self._reader.undoable_tools(history)) is None:
            self._no_worker_until[history.queue] = began + 5 * (time.monotonic() - began)
        return tools or []
