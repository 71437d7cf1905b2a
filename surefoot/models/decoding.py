"""Parses what a server sent. Neither its JSON syntax nor its structure can be trusted."""

import json
import math
import re
from collections.abc import Sequence

from surefoot.core.base import Arguments, Json, json_problem, sanitize_text
from surefoot.core.model import ProposedCall
from surefoot.environment.redaction import hide

# pydantic and Temporal refuse values that nest a few hundred deep, and records add levels of their own.
_DEEPEST_VALUE = 100
_THINK, _END_THINK = "<think>", "</think>"
_QUOTE_OR_TAG = re.compile(r'\\.|["`\n]|</?think>')


class ObjectWithDuplicateKey(dict[str, Json]):
    """An object that had the same key twice. JSON parsers disagree about which of the values counts."""


def loads(text: str) -> Json:
    """Raises ValueError, and nothing else, for text that is not JSON."""
    try:
        return json.loads(text, object_pairs_hook=_object, parse_int=_integer)
    except RecursionError:
        raise ValueError("nested too deeply") from None


def _object(pairs: list[tuple[str, Json]]) -> dict[str, Json]:
    found = dict(pairs)
    return found if len(found) == len(pairs) else ObjectWithDuplicateKey(found)


def _integer(digits: str) -> int | float:
    # Python refuses to convert thousands of digits, which would lose the whole reply for one value.
    return int(digits) if len(digits) <= 300 else math.inf


def as_objects(value: Json) -> list[dict[str, Json]]:
    """The objects in a list. A single object counts as a list of one."""
    return [item for item in (value if isinstance(value, list) else [value]) if item and isinstance(item, dict)]


def as_text(value: Json) -> str:
    return value if isinstance(value, str) else ""


def as_count(value: Json) -> int:
    """A number of tokens, or 0 if the value is not a plausible count."""
    return int(value) if type(value) in (int, float) and 0 < value < 2**31 else 0


def joined(content: Json) -> str:
    """The text of content that is a string, a part or a list of parts."""
    parts = content if isinstance(content, list) else [content]
    return "".join(as_text(part.get("text") if isinstance(part, dict) else part) for part in parts)


def storable(value: Json, secrets: Sequence[str] = (), depth: int = 0) -> Json:
    """A copy that is valid JSON and valid Unicode, and holds none of the secrets."""
    if isinstance(value, str):
        return hide(sanitize_text(value), secrets)
    if depth > _DEEPEST_VALUE or (isinstance(value, float) and not math.isfinite(value)):
        return None
    if isinstance(value, dict):
        return {storable(key, secrets): storable(item, secrets, depth + 1) for key, item in value.items()}
    if isinstance(value, list):
        return [storable(item, secrets, depth + 1) for item in value]
    return value


def proposed_call(tool: Json, arguments: Json, wire_id: Json = "") -> ProposedCall:
    """Parse a call. Invalid arguments are never repaired: the call then gets no arguments, and a `problem`."""
    call = ProposedCall(tool=as_text(tool).strip(), wire_id=as_text(wire_id))
    try:
        return call.model_copy(update={"arguments": _arguments(arguments)})
    except ValueError as error:
        return call.model_copy(update={"problem": f"The arguments {error}. The call did not run. Send it again."})


def _arguments(value: Json) -> Arguments:
    if isinstance(value, str):
        try:
            value = loads(value) if value.strip() else None
        except ValueError as error:
            raise ValueError(f"were cut off or are not valid JSON ({error})") from None
    if value is None:
        return {}
    if not isinstance(value, dict):
        raise ValueError("are not a JSON object")
    if why := json_problem(value):
        raise ValueError(f"are JSON that {why}")
    if _repeats_a_key(value):
        raise ValueError("hold the same key twice")
    return value


def _repeats_a_key(value: Json) -> bool:
    items = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return isinstance(value, ObjectWithDuplicateKey) or any(map(_repeats_a_key, items))


def split_reasoning(content: str) -> tuple[str, str]:
    """Split the content into `<think>` reasoning and the text after it. Some chat templates omit the opening tag."""
    content = content.strip()
    opened = content.startswith(_THINK)
    content = content.removeprefix(_THINK)
    end = _reasoning_end(content)
    if end is None:
        if not opened:
            return "", content
        end = len(content.partition(_END_THINK)[0])
    return content[:end].strip(), content[end + len(_END_THINK) :].strip()


def text_so_far(start: str, in_reasoning: bool) -> str:
    """Like the text of `split_reasoning`, for the start of a reply. It is empty until the reasoning has ended."""
    start = start.strip()
    if (end := _reasoning_end(start.removeprefix(_THINK))) is not None:
        return start.removeprefix(_THINK)[end + len(_END_THINK) :].strip()
    return "" if in_reasoning or _THINK.startswith(start[: len(_THINK)]) else start


def closes_unopened_reasoning(content: str) -> bool:
    return _reasoning_end(content) is not None


def _reasoning_end(content: str) -> int | None:
    """The index of the first tag if that is `</think>`, else None. A tag in a string or a code span is ignored."""
    if _END_THINK not in content:
        return None
    quote = ""
    for match in _QUOTE_OR_TAG.finditer(content):
        token = match.group()
        if token in ("\n", quote):
            quote = ""
        elif not quote and token in ('"', "`"):
            quote = token
        elif not quote and token in (_THINK, _END_THINK):
            return match.start() if token == _END_THINK else None
    return None
