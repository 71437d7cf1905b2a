"""The part of a reply's text that a reader may see while the rest is still arriving."""

import asyncio
import re
from collections.abc import AsyncGenerator, Awaitable, Callable, Sequence

from surefoot.core.masking import without_partial_secret
from surefoot.core.model import Reply
from surefoot.models.decoding import closes_unopened_reasoning, storable, text_so_far
from surefoot.models.json_mode import answer_so_far
from surefoot.models.streams import concatenated, ends_in_half_a_character

# The chat templates of these models end the prompt with `<think>`, so their replies hold only the closing tag.
_OMITS_THINK_TAG = re.compile(r"deepseek-?r1|qwq|thinking", re.IGNORECASE)


class LiveText:
    """Holds back reasoning, the JSON of JSON mode, and anything that may be the start of a secret."""

    def __init__(self, emit: Callable[[str], None], starts_in_reasoning: bool) -> None:
        self._emit = emit
        self._starts_in_reasoning = starts_in_reasoning
        self._secrets: Sequence[str] = ()
        self._is_json = False
        self.received = ""
        self.shown = ""

    def start(self, secrets: Sequence[str], is_json: bool = False) -> None:
        """Begin a response."""
        self._secrets, self._is_json, self.received = secrets, is_json, ""

    def add(self, piece: str) -> None:
        """Call this for every event, with "" if it has no text. Each call tells the engine that the model is alive."""
        self.received = concatenated(self.received, piece)
        self.show(self._visible() if piece and not ends_in_half_a_character(piece) else "")

    def show(self, text: str) -> None:
        """Emit the part of the text that was not shown yet."""
        new = text[len(self.shown) :] if text.startswith(self.shown) else ""
        self.shown += new
        self._emit(new)

    def _visible(self) -> str:
        text = text_so_far(self.received, self._starts_in_reasoning)
        text = storable(answer_so_far(text) if self._is_json else text, self._secrets)
        return without_partial_secret(text, self._secrets)


class TextStreamer:
    """Runs a model's streamed requests. It remembers whether that model leaves out the opening `<think>` tag."""

    def __init__(self, model: str) -> None:
        self._expects_no_tag = bool(_OMITS_THINK_TAG.search(model))
        self._saw_no_tag = False

    async def stream(self, complete: Callable[[LiveText], Awaitable[Reply]]) -> AsyncGenerator[str | Reply]:
        """Yield each piece of text that `complete` adds, then any text that was held back, and then the reply."""
        pieces: asyncio.Queue[str | None] = asyncio.Queue()
        text = LiveText(pieces.put_nowait, self._expects_no_tag or self._saw_no_tag)
        request = asyncio.ensure_future(complete(text))
        request.add_done_callback(lambda _: pieces.put_nowait(None))
        try:
            while (piece := await pieces.get()) is not None:
                yield piece
        finally:
            request.cancel()
            await asyncio.gather(request, return_exceptions=True)
        reply = request.result()
        if reply.text and not reply.problem:
            self._expects_no_tag = False
            self._saw_no_tag |= closes_unopened_reasoning(text.received)
            text.show(reply.text)
            yield pieces.get_nowait() or ""
        yield reply
