"""A model whose replies the test writes in advance."""

import re
from collections.abc import AsyncIterator, Callable, Sequence
from typing import Any, TypeAlias

from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from surefoot.core.model import ModelError, Packet, ProposedCall, Reply

Line: TypeAlias = str | ProposedCall | Sequence[ProposedCall] | Reply


def call(tool: Any, /, **arguments: Any) -> ProposedCall:
    """A proposed call, of a tool or by its name."""
    return ProposedCall(tool=getattr(tool, "name", tool), arguments=to_jsonable_python(arguments))


class ScriptedModel:
    """One line for each step: an answer, a call, a list of calls, a whole `Reply`, or a function of the packet.

    The packet's step number selects the line, so one script serves many runs and survives a worker's restart. With
    `repeat`, the last line is used for every later step. `packets` records the model's input for each decision. This
    model writes no summaries. In a chat, it streams its text word by word.
    """

    name = "scripted"

    def __init__(self, *lines: Line | Callable[[Packet], Line], repeat: bool = False) -> None:
        self._lines = lines
        self._repeat = repeat
        self.packets: list[Packet] = []

    async def complete(self, packet: Packet) -> Reply:
        if packet.purpose != "decide":
            return Reply()
        self.packets.append(packet)
        step = packet.step
        if step > len(self._lines) and not (self._repeat and self._lines):
            raise ModelError(
                f"The script has {len(self._lines)} lines, and the run asked for step {step}.", kind="fatal"
            )
        line = self._lines[min(step, len(self._lines)) - 1]
        said = line(packet) if callable(line) else line
        if isinstance(said, Reply):
            return said
        if isinstance(said, str):
            return Reply(text=said)
        return Reply(calls=[_proposed(each) for each in ([said] if isinstance(said, BaseModel) else said)])

    async def complete_streaming(self, packet: Packet) -> AsyncIterator[str | Reply]:
        reply = await self.complete(packet)
        for word in re.findall(r"\S+\s*|\s+", reply.text):
            yield word
        yield reply


def _proposed(given: Any) -> ProposedCall:
    """Also accepts the result of `surefoot.evals.call`, which users easily import instead of this module's `call`."""
    return given if isinstance(given, ProposedCall) else ProposedCall(tool=given.tool, arguments=given.arguments)
