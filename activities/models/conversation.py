"""Makes a packet legal on the wire. Nothing in a turn depends on later ones, so prompt caches keep hitting."""

import re
from collections.abc import Callable
from functools import lru_cache

from pydantic_core import from_json, to_json

from surefoot.activities.models.decoding import storable
from surefoot.activities.models.schemas import normalised
from surefoot.contracts.base import Json, digest
from surefoot.contracts.model import Exchange, Packet, ToolSpec, Turn

_LEGAL_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")


class Names:
    """Tool names as the APIs allow them, and the way back."""

    def __init__(self, tools: list[ToolSpec]) -> None:
        self._taken = {tool.name for tool in tools}
        self._originals = {self.on_wire(tool.name): tool.name for tool in tools}

    def on_wire(self, name: str) -> str:
        if _LEGAL_NAME.fullmatch(name):
            return name
        stem, mark = re.sub(r"[^A-Za-z0-9_-]", "_", name[:55]), digest(name)
        while f"{stem}_{mark[:8]}" in self._taken:
            mark = digest(mark)
        return f"{stem}_{mark[:8]}"

    def original(self, name: str) -> str:
        return self._originals.get(name, name)


def for_wire(packet: Packet, stamp: str, legal_id: re.Pattern[str]) -> Packet:
    """With legal names and schemas, a unique `wire_id` on each call, and only this endpoint's native parts."""
    names = Names(packet.tools)
    used: set[str] = set()

    def exchange(call: Exchange) -> Exchange:
        # The model's own id comes first: some chat templates read meaning into it.
        wire_id = call.wire_id if call.wire_id not in used and legal_id.fullmatch(call.wire_id) else call.id
        while wire_id in used or not legal_id.fullmatch(wire_id):
            wire_id = digest(wire_id, call.id)[:9]
        used.add(wire_id)
        changes = {"wire_id": wire_id, "tool": names.on_wire(call.tool), "arguments": storable(call.arguments)}
        return call.model_copy(update=changes)

    def turn_of(turn: Turn) -> Turn:
        text, correction = turn.text.strip(), "\n\n".join(filter(None, [turn.correction, *turn.messages])).strip()
        ours = turn.native is not None and turn.native.endpoint == stamp
        return Turn(
            text=text,
            calls=[exchange(call) for call in turn.calls],
            native=turn.native if ours and (text or turn.calls) else None,
            # A request that ends with the model's own words asks it to go on with them, which some models refuse.
            correction=correction or ("Continue." if text and not turn.calls else ""),
        )

    return Packet(
        instructions=packet.instructions.strip(),
        task=packet.task if packet.task.strip() else "Begin.",
        tools=[
            _portable(names.on_wire(tool.name), tool.description, to_json(tool.parameters)) for tool in packet.tools
        ],
        turns=[turn_of(turn) for turn in packet.turns],
    )


@lru_cache(500)
def _portable(name: str, description: str, parameters: bytes) -> ToolSpec:
    return ToolSpec(name=name, description=description, parameters=normalised(from_json(parameters)))


def with_calls(
    parts: list[dict[str, Json]], kind: str, calls: list[Exchange], write: Callable[[Exchange], dict[str, Json]]
) -> list[dict[str, Json]]:
    """A stored reply's parts in their order, with the turn's calls in the places that parts of this kind hold.

    Calls are never sent back as they came: their arguments may be broken, and their ids repeated.
    """
    waiting = iter(calls)
    filled = []
    for part in parts:
        if part.get("type") != kind:
            filled.append(part)
        elif call := next(waiting, None):
            filled.append(part | write(call))
    return [*filled, *map(write, waiting)]
