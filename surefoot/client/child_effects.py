"""The writes that a run's sub-agents made, so that a view of the parent shows what really changed."""

import contextlib
from collections.abc import Collection

from surefoot.client.descendants import is_child
from surefoot.client.reader import Reader, RunHistory
from surefoot.client.run_views import effect_view
from surefoot.client.views import ChildEffect, Effect
from surefoot.core.entries import ChildEnded
from surefoot.core.errors import SurefootError

MAX_READ = 20
"""The most sub-agents to read for one view. A batch can have thousands, and each needs a replay."""


async def with_child_effects(
    reader: Reader, history: RunHistory, effects: list[Effect], reopened: Collection[str]
) -> list[Effect]:
    """`reopened` names the sub-agents that were continued or rolled back after they had reported to the parent."""
    search, updated = _Search(reader), []
    for effect in effects:
        if not history.calls[effect.call].children or effect.origin != "own":
            updated.append(effect)
            continue
        found, unread = await search.below(history, effect.call, reopened)
        in_effect = [each for each in found if each.state not in ("failed", "undone")]
        undoable = effect.undoable and (bool(unread) or not in_effect or any(each.undoable for each in in_effect))
        updated.append(
            effect.model_copy(update={"child_effects": found, "unread_children": unread, "undoable": undoable})
        )
    return updated


class _Search:
    def __init__(self, reader: Reader) -> None:
        self._reader = reader
        self._left = MAX_READ

    async def below(
        self, parent: RunHistory, call: str, reopened: Collection[str] = ()
    ) -> tuple[list[ChildEffect], list[str]]:
        """The writes below one call, and the sub-agents that may have written but were not read."""
        wrote = {entry.run for entry in parent.entries if isinstance(entry, ChildEnded) and entry.standing}
        found: list[ChildEffect] = []
        unread: list[str] = []
        for run, in_effect in parent.calls[call].children.items():
            if not (in_effect or run in wrote or run in reopened):
                continue
            if (history := await self._read(run, parent)) is None:
                unread.append(run)
                continue
            state, mask = history.state, history.mask()
            where = {"run": run, "agent": state.agent}
            for write in state.written():
                if write.children:
                    deeper, deeper_unread = await self.below(history, write.id, write.children)
                    found += deeper
                    unread += deeper_unread
                else:
                    found.append(ChildEffect.model_validate(dict(effect_view(state, write, mask)) | where))
        return found, unread

    async def _read(self, run: str, parent: RunHistory) -> RunHistory | None:
        self._left -= 1
        with contextlib.suppress(SurefootError):
            history = await self._reader.read(run) if self._left >= 0 else None
            if history and is_child(history.state, parent.state.run, parent.state.started_at):
                return history
        return None
