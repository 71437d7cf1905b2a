"""Streams the decisions of a chat. The text goes to the database as a draft, and never into history."""

import asyncio
import contextlib
import re
from collections.abc import Callable, Iterator
from datetime import UTC, datetime, timedelta
from typing import TypeGuard

from temporalio import activity

from surefoot.activities.host import Host
from surefoot.activities.supervision import interruptible
from surefoot.authoring.agent import config_of
from surefoot.core.base import sanitize_text
from surefoot.core.chat import STREAM_TIMEOUTS, Draft
from surefoot.core.model import Model, ModelError, Packet, Reply, StreamingModel
from surefoot.core.state import State
from surefoot.storage import drafts
from surefoot.storage.draft_writer import DraftAttempt, DraftWriter
from surefoot.storage.payloads import namespace_of

MAX_DRAFT_CHARACTERS = 50_000
"""Each write holds the whole draft. The rest of a longer reply arrives with the decision."""

# A model may write a call as text. Its arguments are not for the customer, so a draft stops before such a line.
_MAY_BE_A_CALL = re.compile(r"\A\s*\w+\(|^[ \t]*(?:[<{]|\[\s*(?:\{|TOOL))", re.MULTILINE)


def can_stream(model: Model) -> TypeGuard[StreamingModel]:
    """False if `complete` was overridden after `complete_streaming` was defined, since streaming would bypass it."""
    for names in (getattr(model, "__dict__", {}), *map(vars, type(model).__mro__)):
        if "complete_streaming" in names or "complete" in names:
            return bool(names.get("complete_streaming"))
    return False


def draft_text(written: str) -> str:
    text = sanitize_text(written[:MAX_DRAFT_CHARACTERS])
    return text[: found.start()] if (found := _MAY_BE_A_CALL.search(text)) else text


async def read_stream(model: StreamingModel, packet: Packet, idle_timeout: float, add: Callable[[str], None]) -> Reply:
    stream = model.complete_streaming(packet)
    try:
        while True:
            async with asyncio.timeout(idle_timeout):
                piece = await anext(stream, None)
            if piece is None:
                raise ModelError("The model's stream ended before its reply.")
            if not isinstance(piece, str):
                return piece
            add(piece)
            await asyncio.sleep(0)  # Let the timeout fire, even if the stream never waits.
    except TimeoutError:
        raise ModelError(f"The model sent nothing for {idle_timeout:g} seconds.") from None
    finally:
        if close := getattr(stream, "aclose", None):
            await close()


class Streamer:
    def __init__(self, host: Host) -> None:
        self._host = host
        self._writer = DraftWriter(host.store)

    async def complete(self, model: Model, packet: Packet, state: State) -> Reply:
        """The model's reply. Only a chat's decisions are streamed, so other runs write no drafts."""
        timeout = state.agent_spec.deciding.timeout
        if not (state.chat_keys and packet.purpose == "decide" and can_stream(model)):
            return await interruptible(model.complete(packet), timeout)
        longest = timeout * STREAM_TIMEOUTS
        with self._drafting(state, await namespace_of(activity.client()), longest) as add:
            try:
                return await interruptible(read_stream(model, packet, timeout, add), longest)
            except TimeoutError:
                raise ModelError(f"The model was still writing after {longest:g} seconds.") from None

    def _shows_drafts(self, state: State) -> bool:
        spec = state.agent_spec
        # A secret argument is known only once its call has arrived, which is after the text that may repeat it.
        may_leak = any(spec.tools[name].secret_arguments for name in state.offered())
        return config_of(self._host.agent).stream and spec.output is None and not may_leak

    @contextlib.contextmanager
    def _drafting(self, state: State, namespace: str, longest: float) -> Iterator[Callable[[str], None]]:
        if not self._shows_drafts(state):
            yield lambda _: None
            return
        blank, pieces, is_over = Draft.for_next_step(state), list[str](), False

        def current() -> Draft | None:
            return None if is_over else blank.model_copy(update={"text": draft_text("".join(pieces))})

        def add(piece: str) -> None:
            if piece:
                pieces.append(piece)
                self._writer.changed(attempt)

        expires_at = datetime.now(UTC) + timedelta(seconds=longest)
        attempt = DraftAttempt(drafts.name_of(namespace, state.run), activity.info().started_time, expires_at, current)
        self._writer.changed(attempt)  # The empty draft replaces any text that a lost worker wrote.
        try:
            yield add
            is_over = True
        except Exception:
            is_over = not pieces  # An empty row tells readers at once to discard the text.
            pieces.clear()
            raise
        except asyncio.CancelledError:
            is_over = True
            raise
        finally:
            self._writer.changed(attempt)
