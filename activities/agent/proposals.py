"""Turns a model's reply into a `Decision`: it gives each call an id, cleans the values, and notes any problem."""

import re

from pydantic_core import from_json

from surefoot.core.base import RISKS, Json, compact_json, json_problem, sanitize_text, truncate
from surefoot.core.calls import Decision, Proposal
from surefoot.core.code_fences import strip_code_fence
from surefoot.core.model import DECISION_FIELD, Packet, ProposedCall, Reply, Usage, estimate_tokens
from surefoot.core.prompt.packet import head_bytes, reasoning_bytes, turn_bytes, version

MAX_CALLS = 64
MAX_ARGUMENT_BYTES = 256_000
MAX_REPLY_BYTES = 750_000

_CALL_MARKUP = re.compile(
    r"^\s*(<tool_call>|<function[=_ ]|<invoke |\[TOOL_CALLS\]|<\|(python_tag|tool.call))", re.MULTILINE
)
_NAME_KEYS = ("name", "tool", "tool_name", "function", "action")
_ARGUMENT_KEYS = ("arguments", "parameters", "args", "input", "action_input")


def decision_from(reply: Reply, packet: Packet, size: int, model: str, proposed: int) -> Decision:
    usage = usage_of(reply, packet)
    blank = Decision(context=version(packet), model=model, usage=usage, warning=_truncation_warning(usage, size))
    if len(reply.calls) > MAX_CALLS:
        return blank.model_copy(update={"problem": f"That was over {MAX_CALLS} calls, so none ran. Propose fewer."})
    text = sanitize_text(reply.text).strip()
    decision = blank.model_copy(
        update={
            "text": text,
            "reasoning": truncate(sanitize_text(reply.reasoning), 20_000),
            "native": None if reply.native and json_problem(reply.native.data) else reply.native,
            "calls": [_proposal(call, f"c{proposed + n}", reply) for n, call in enumerate(reply.calls, 1)],
            "problem": None if reply.calls else sanitize_text(reply.problem or "") or _no_answer(text, packet),
        }
    )
    if decision.native and _is_too_large(decision):
        # Drop the reasoning rather than the whole reply, because the next request works without it.
        decision = decision.model_copy(update={"native": None})
    if _is_too_large(decision):
        return blank.model_copy(update={"problem": f"That reply was over {MAX_REPLY_BYTES:,} bytes. Say less."})
    return decision


def _is_too_large(decision: Decision) -> bool:
    return len(decision.model_dump_json().encode()) > MAX_REPLY_BYTES


def usage_of(reply: Reply, packet: Packet) -> Usage:
    return reply.usage or Usage(
        input_tokens=_bytes(packet) // 3, output_tokens=estimate_tokens(ascii(reply)), estimated=True
    )


def _bytes(packet: Packet) -> int:
    return head_bytes(packet) + sum(turn_bytes(turn) + reasoning_bytes(turn) for turn in packet.turns)


def _truncation_warning(usage: Usage, size: int) -> str | None:
    """Some servers truncate a prompt silently. Over ten bytes for each counted token means that this happened."""
    if usage.estimated or not usage.input_tokens or size < max(10 * usage.input_tokens, 12_000):
        return None
    return (
        f"The server counted {usage.input_tokens:,} prompt tokens, and about {size // 4:,} were sent. "
        "It has probably cut the prompt. Raise the server's context size, or lower the agent's window to match it."
    )


def _proposal(call: ProposedCall, name: str, reply: Reply) -> Proposal:
    arguments, problem = dict(call.arguments), call.problem or reply.problem
    if found := json_problem(arguments):
        arguments, problem = {}, f"The call {found}."
    elif len(compact_json(arguments).encode()) > MAX_ARGUMENT_BYTES:
        arguments, problem = {}, f"The arguments are over {MAX_ARGUMENT_BYTES:,} bytes. Send less at a time."
    given = arguments.pop(DECISION_FIELD, None)
    remarks = _decoded(given) if isinstance(given, str) else given
    remarks = remarks if isinstance(remarks, dict) and not json_problem(remarks) else {"reason": given}
    evidence, risk = remarks.get("evidence"), str(remarks.get("risk")).lower()
    return Proposal(
        id=name,
        tool=truncate(sanitize_text(call.tool), 200),
        arguments=arguments,
        wire_id=truncate(sanitize_text(call.wire_id), 200),
        remarks=given if isinstance(given, dict) else None,
        reason=truncate(sanitize_text(str(remarks.get("reason") or reply.text).strip()), 1000),
        evidence=[truncate(str(item), 100) for item in evidence[:50]] if isinstance(evidence, list) else [],
        risk=next((level for level in RISKS if level == risk), None),
        confirm=str(remarks.get("confirm")).lower() in ("true", "yes", "1"),
        problem=problem and truncate(sanitize_text(problem), 2000),
    )


def _no_answer(text: str, packet: Packet) -> str | None:
    if not text:
        return "Your reply was empty. Call a tool, or give the answer."
    names = [tool.name for tool in packet.tools]
    written = text.startswith(tuple(f"{name}(" for name in names)) and text.endswith(")")
    if written or _CALL_MARKUP.search(text) or any(_is_call(_decoded(part), names) for part in _candidates(text)):
        return f"You wrote a call as text, so nothing ran. Make a real call to one of: {', '.join(names)}."
    return None


def _candidates(text: str) -> list[str]:
    """The whole text, and whatever it ends with after a sentence of introduction."""
    starts = [text.find(opener) for opener in ("```", "{") if opener in text]
    return [strip_code_fence(part) for part in (text, *(text[start:] for start in starts))]


def _is_call(value: Json, names: list[str], depth: int = 0) -> bool:
    if isinstance(value, list):
        return bool(value) and depth < 3 and _is_call(value[0], names, depth + 1)
    if not isinstance(value, dict):
        return False
    named = next((value[key] for key in _NAME_KEYS if isinstance(value.get(key), str)), None)
    if named and ("arguments" in value or (named in names and (len(value) == 1 or value.keys() & _ARGUMENT_KEYS))):
        return True
    return depth < 3 and any(_is_call(value.get(key), names, depth + 1) for key in ("function", "tool_calls"))


def _decoded(text: str) -> Json:
    try:
        return from_json(text)
    except ValueError:
        return None
