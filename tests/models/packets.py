"""Packets for the tests, and the engine's part in growing them."""

from surefoot.core.model import Exchange, Packet, Reply, ToolSpec, Turn

DECISION = {"type": "object", "properties": {"reason": {"type": "string"}, "confirm": {"type": "boolean"}}}
LOOKUP = ToolSpec(
    name="lookup",
    description="Look up one order.",
    parameters={"type": "object", "properties": {"id": {"type": "integer"}, "_decision": DECISION}, "required": ["id"]},
)
PACKET = Packet(instructions="You handle orders.", task="Where is order 7?", tools=[LOOKUP])


def with_tools(*tools: ToolSpec) -> Packet:
    return PACKET.model_copy(update={"tools": list(tools)})


def with_turns(*turns: Turn) -> Packet:
    return PACKET.model_copy(update={"turns": list(turns)})


def after(packet: Packet, reply: Reply, correction: str = "") -> Packet:
    """The next step's packet. The reply goes through JSON first, as it does through a history."""
    reply = Reply.model_validate_json(reply.model_dump_json())
    calls = [
        Exchange(
            id=f"c{n}", wire_id=call.wire_id, tool=call.tool, arguments=call.arguments, content=f'{{"result":{n}}}'
        )
        for n, call in enumerate(reply.calls, start=len(packet.calls()) + 1)
    ]
    turn = Turn(text=reply.text, calls=calls, native=reply.native, correction=correction)
    return packet.model_copy(update={"turns": [*packet.turns, turn]})
