"""Finds where a run has seen each value of a call.

The approver is shown the result. A standing approval does not cover a value that was seen only in untrusted text.
"""

import functools
import re
import string
from collections.abc import Callable, Iterator
from decimal import Decimal
from itertools import islice
from typing import NamedTuple

from surefoot.core.asks import Occurrence, Origin
from surefoot.core.base import HIDDEN, Json, truncate
from surefoot.core.built_ins import ReadMore
from surefoot.core.calls import ToolResult
from surefoot.core.masking import Mask, masked, masked_arguments, masked_result
from surefoot.core.memory import is_untrusted
from surefoot.core.numerals import Numeral, find_numerals
from surefoot.core.sources import leaves
from surefoot.core.state import Call, State

_MAX_VALUES = 12
_MAX_OCCURRENCES = 3
_MAX_CHARACTERS = 60
_CONTEXT = 80
_TO_PLAIN = str.maketrans(string.ascii_uppercase + "０１２３４５６７８９．", string.ascii_lowercase + "0123456789.")  # noqa: RUF001


class _Place(NamedTuple):
    name: str
    text: str
    untrusted: bool
    call: str | None = None
    asked_for: str = ""
    """The arguments of that call. A trusted result that only repeats them is not an origin of the value."""


def needs_whole_results(state: State) -> bool:
    """Whether injected instructions may be in the part of a long result that history does not hold."""
    return any(each.untrusted and each.result and each.result.stored for each in state.calls.values())


def origins_of(state: State, call: Call) -> list[Origin]:
    """The origins that `CHECK_SOURCES` found in whole results, or else the origins in what history holds."""
    return call.origins or find_origins(state, call, lambda result: result.value)


def find_origins(state: State, call: Call, whole: Callable[[ToolResult], Json]) -> list[Origin]:
    arguments = masked_arguments(state, call.tool, call.arguments)
    values = leaves({name: value for name, value in arguments.items() if name in call.proposal.arguments})
    wanted = ((path, str(value)) for path, value in values if type(value) in (str, int, float) and value != HIDDEN)
    places, origins = list(_places(state, call, whole)), []
    numerals = functools.cache(lambda text: list(find_numerals(text)))
    for path, value in islice(wanted, _MAX_VALUES):
        if pattern := _pattern(value):
            find = functools.partial(_find, value, pattern, numerals)
            seen = [each for place in places if (each := _occurrence(place, find))]
            only_untrusted = bool(seen) and all(each.untrusted for each in seen)
            # Show the untrusted places first, because the approver must read those.
            seen = sorted(seen, key=lambda each: not each.untrusted)
            shown = seen if len(seen) <= _MAX_OCCURRENCES else [*seen[: _MAX_OCCURRENCES - 1], seen[-1]]
            origins.append(Origin(argument=path, value=truncate(value, 80), seen=shown, only_untrusted=only_untrusted))
    # A guard does not see its caller's conversation, so an unseen value tells the approver nothing.
    return [each for each in origins if each.seen or not state.request.guard]


def untrusted_warning(origins: list[Origin]) -> str:
    untrusted = {each.argument: each.seen[0].place for each in origins if each.only_untrusted}
    return " ".join(f"Warning: {name} was seen only in untrusted text ({place})." for name, place in untrusted.items())


def _pattern(value: str) -> re.Pattern[str] | None:
    """Ignores case and separators, so that DE89370400 is found in "de89 3704 00", and 8000 cents in "80.00"."""
    if not (characters := [each for each in value[: 4 * _MAX_CHARACTERS] if each.isalnum()]):
        return None
    # The boundaries are ASCII only, because Chinese has no spaces between words.
    end = "(?![a-z0-9])" if len(value) <= _MAX_CHARACTERS else ""
    body = r"[\W_]{0,4}".join(map(re.escape, characters[:_MAX_CHARACTERS]))
    return re.compile(f"(?<![a-z0-9]){body}{end}", re.IGNORECASE)


def _find(
    value: str, pattern: re.Pattern[str], numerals: Callable[[str], list[Numeral]], text: str
) -> tuple[int, int] | None:
    """Where the text has the value. A number may be in words, and an amount in cents may be written in whole units."""
    if found := pattern.search(text):
        return found.span()
    if not re.fullmatch(r"-?[0-9]{1,20}(\.[0-9]{1,20})?", value):
        return None
    # `str.lower` and NFKC can change the length of a text, which would move the excerpt.
    number, plain = Decimal(value), text.translate(_TO_PLAIN)
    if found := pattern.search(plain):
        return found.span()
    matches = (
        each for each in numerals(plain) if number in each.values or (each.is_figure and number / 100 in each.values)
    )
    return next(((each.start, each.end) for each in matches), None)


def _occurrence(place: _Place, find: Callable[[str], tuple[int, int] | None]) -> Occurrence | None:
    found = find(place.text)
    if found is None or (not place.untrusted and find(place.asked_for)):
        return None
    start, end = max(found[0] - _CONTEXT, 0), found[1] + _CONTEXT
    excerpt = "…" * (start > 0) + place.text[start:end] + "…" * (end < len(place.text))
    return Occurrence(place=place.name, call=place.call, untrusted=place.untrusted, excerpt=excerpt * place.untrusted)


def _places(state: State, call: Call, whole: Callable[[ToolResult], Json]) -> Iterator[_Place]:
    mask, request = Mask(state), state.request

    def text(value: Json) -> str:
        return mask.text(" · ".join(str(leaf) for _, leaf in leaves(value) if leaf not in (None, [], {})))

    given = masked(request.input, state.agent_spec.secret_input)
    if request.parent:
        yield _Place("the parent's request", text([request.goal, given]), bool(request.parent.untrusted))
    else:
        yield _Place("the input", text(given), False)
    goal = [] if request.parent else [request.goal]
    yield _Place("the user's words", text([*goal, *(said.words for said in state.said)]), False)
    yield _Place("the run's user", request.user or "", False)
    for other in reversed(state.calls.values()):
        if other.step < call.step + other.by_engine and (other.source != "engine" or other.tool == ReadMore.name):
            value = masked_result(state, other.tool, whole(other.result)) if other.result else None
            said = text(other.failure.message if other.failure and other.untrusted else value)
            yield _Place(f"{other.id} {other.tool}", said, other.untrusted, other.id, text(other.arguments))
    for memory in state.recalled():
        yield _Place(f"the memory {memory.key}", text(memory.text), is_untrusted(memory))
    if state.untrusted:
        yield _Place("the summary of earlier steps", text(state.summary), True)
