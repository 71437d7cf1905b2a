"""Rewrites a packet so that model APIs accept it. No turn depends on a later turn, so prompt caches stay valid."""

import re
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache

from pydantic_core import from_json, to_json

from surefoot.core.base import Json, digest
from surefoot.core.model import Exchange, Packet, ProposedCall, ToolSpec, Turn
from surefoot.core.schema_dialects import property_names, with_keys_renamed
from surefoot.core.schemas import Schema
from surefoot.models.decoding import storable
from surefoot.models.quirks import Quirk
from surefoot.models.schemas import normalised, with_aliases

_LEGAL_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")
_LEGAL_PROPERTY = re.compile(r"[A-Za-z0-9_.-]{1,64}")
_NINE_CHARACTERS = re.compile(r"[A-Za-z0-9]{9}")


class WireNames:
    """Gives an alias to each tool or property whose name the API does not allow, and maps aliases back in replies."""

    def __init__(self, tools: list[ToolSpec], quirks: frozenset[Quirk]) -> None:
        self._taken = {tool.name for tool in tools}
        self._originals = {self.on_wire(tool.name): tool.name for tool in tools}
        plain = Quirk.PLAIN_PROPERTY_NAMES in quirks
        self._schemas = {tool.name: _portable(to_json(tool.parameters), plain) for tool in tools}

    def on_wire(self, name: str) -> str:
        return name if _LEGAL_NAME.fullmatch(name) else _alias_for(name, self._taken)

    def tool_on_wire(self, tool: ToolSpec) -> ToolSpec:
        return tool.model_copy(update={"name": self.on_wire(tool.name), "parameters": self._schemas[tool.name][0]})

    def arguments_on_wire(self, call: Exchange) -> Json:
        arguments = storable(call.arguments)
        if aliases := self._aliases(call.tool):
            with suppress(ValueError):
                return with_keys_renamed(arguments, aliases)
        return arguments

    def original(self, call: ProposedCall) -> ProposedCall:
        """The call with the real names of its tool and its arguments."""
        call = call.model_copy(update={"tool": self._originals.get(call.tool, call.tool)})
        originals = {alias: name for name, alias in self._aliases(call.tool).items()}
        try:
            return call.model_copy(update={"arguments": with_keys_renamed(call.arguments, originals)})
        except ValueError:
            problem = "The arguments hold one field under two names. The call did not run. Send it again."
            return call.model_copy(update={"arguments": {}, "problem": problem})

    def _aliases(self, tool: str) -> dict[str, str]:
        return self._schemas[tool][1] if tool in self._schemas else {}


def _alias_for(name: str, taken: set[str]) -> str:
    stem, mark = re.sub(r"[^A-Za-z0-9_-]", "_", name[:55]), digest(name)
    while f"{stem}_{mark[:8]}" in taken:
        mark = digest(mark)
    return f"{stem}_{mark[:8]}"


@lru_cache(500)
def _portable(parameters: bytes, plain_names: bool) -> tuple[Schema, dict[str, str]]:
    """The schema to send, and the alias of each property that needs an alias."""
    schema = normalised(from_json(parameters))
    names = property_names(schema) if plain_names else set()
    aliases = {name: _alias_for(name, names) for name in names if not _LEGAL_PROPERTY.fullmatch(name)}
    return with_aliases(schema, aliases) if aliases else schema, aliases


def for_wire(
    packet: Packet, names: WireNames, stamp: str, legal_id: re.Pattern[str], quirks: frozenset[Quirk]
) -> Packet:
    """The packet with legal names and schemas, unique call ids, and no native parts from other endpoints.

    Every turn of the result has text or calls, so two user messages never follow each other.
    """
    used: set[str] = set()
    if Quirk.NINE_CHARACTER_IDS in quirks:
        legal_id = _NINE_CHARACTERS

    def exchange(call: Exchange) -> Exchange:
        # Prefer the id that the model gave, because some chat templates parse it.
        wire_id = call.wire_id if call.wire_id not in used and legal_id.fullmatch(call.wire_id) else call.id
        while wire_id in used or not legal_id.fullmatch(wire_id):
            wire_id = digest(wire_id, call.id)[:9]
        used.add(wire_id)
        changes = {"wire_id": wire_id, "tool": names.on_wire(call.tool), "arguments": names.arguments_on_wire(call)}
        return call.model_copy(update=changes)

    task, turns = packet.task if packet.task.strip() else "Begin.", list[Turn]()
    files = packet.files
    for turn in packet.turns:
        text, user_text = turn.text.strip(), paragraphs(turn.correction, *turn.messages).strip()
        if text or turn.calls:
            ours = turn.native is not None and turn.native.endpoint == stamp
            # A request that ends with an assistant message asks the model to continue it, which some models refuse.
            correction = user_text or ("" if turn.calls or turn.files else "Continue.")
            calls = [exchange(call) for call in turn.calls]
            native = turn.native if ours else None
            turns.append(Turn(text=text, calls=calls, native=native, correction=correction, files=turn.files))
        elif turns:
            both = {"correction": paragraphs(turns[-1].correction, user_text), "files": turns[-1].files + turn.files}
            turns[-1] = turns[-1].model_copy(update=both)
        else:
            task, files = paragraphs(task, user_text), files + turn.files
    tools = [names.tool_on_wire(tool) for tool in packet.tools]
    return Packet(instructions=packet.instructions.strip(), task=task, tools=tools, turns=turns, files=files)


def paragraphs(*texts: str) -> str:
    return "\n\n".join(filter(None, texts))


def with_calls(
    parts: list[dict[str, Json]], kind: str, calls: list[Exchange], write: Callable[[Exchange], dict[str, Json]]
) -> list[dict[str, Json]]:
    """The parts of a stored reply, with each part of the type `kind` filled in from the turn's next call.

    The stored calls cannot be sent back as they were, because their arguments may be invalid and their ids repeated.
    """
    waiting = iter(calls)
    filled = []
    for part in parts:
        if part.get("type") != kind:
            filled.append(part)
        elif call := next(waiting, None):
            filled.append(part | write(call))
    return [*filled, *map(write, waiting)]
