"""Fields that are marked secret, kept out of what people are shown.

Arguments and results are masked by where the field stands, and never by its value: a model that copied a recipient into
a secret field must not hide that recipient from the approver. Free text is masked by value.
"""

import re
from collections.abc import Iterable, Iterator

from surefoot.core.agent_spec import FieldPath
from surefoot.core.base import HIDDEN, Arguments, Json, compact_json, format_call
from surefoot.core.built_ins import ReadMore
from surefoot.core.entries import CallEntry, Decided, Entry, Resumed, SpecAccepted
from surefoot.core.state import Call, GuardState

_ANY = "*"
# A shorter value would match ordinary words and numbers.
_SHORTEST = 4
_DEEPEST = 12


def secret_paths(schema: dict[str, Json]) -> list[FieldPath]:
    """Where a schema has `writeOnly` or the format `password`, as pydantic's SecretStr does."""
    return [list(place) for place in dict.fromkeys(_marked(schema, schema, (), ()))]


def _marked(schema: Json, root: Json, place: tuple[str, ...], refs: tuple[str, ...]) -> Iterator[tuple[str, ...]]:
    if not isinstance(schema, dict):
        return
    if schema.get("writeOnly") is True or schema.get("format") == "password":
        yield place
    elif isinstance(ref := schema.get("$ref"), str):
        target = _target(ref, root)
        if ref not in refs and len(refs) < _DEEPEST:
            yield from _marked(target, root, place, (*refs, ref))
        elif re.search('"writeOnly":true|"format":"password"', compact_json(root)):
            # A type that holds itself has no end of places, so all of it is hidden from here down.
            yield place
    else:
        for key, part in schema.items():
            if key in ("anyOf", "oneOf", "allOf", "prefixItems") and isinstance(part, list):
                for option in part:
                    yield from _marked(option, root, (*place, _ANY) if key == "prefixItems" else place, refs)
            elif key == "properties" and isinstance(part, dict):
                for name, field in part.items():
                    yield from _marked(field, root, (*place, name), refs)
            elif key == "patternProperties" and isinstance(part, dict):
                for field in part.values():
                    yield from _marked(field, root, (*place, _ANY), refs)
            elif key in ("items", "additionalProperties"):
                yield from _marked(part, root, (*place, _ANY), refs)


def _target(ref: str, root: Json) -> Json:
    for name in ref.split("/")[1:]:
        root = root.get(name) if isinstance(root, dict) else None
    return root


def _below(places: list[FieldPath], key: str) -> list[FieldPath]:
    return [place[1:] for place in places if place[0] in (key, _ANY)]


def masked(value: Json, places: list[FieldPath]) -> Json:
    if not places or value is None:
        return value
    if [] in places:
        return HIDDEN
    if isinstance(value, dict):
        return {key: masked(item, _below(places, key)) for key, item in value.items()}
    if isinstance(value, list):
        return [masked(item, _below(places, _ANY)) for item in value]
    # Text in the place of an object, such as arguments that are yet to be decoded, may hold the field too.
    return HIDDEN if isinstance(value, str) and any(name in value for place in places for name in place) else value


def restore_secrets(edit: Json, original: Json, places: list[FieldPath]) -> Json:
    """An edit of what was shown masked, with the secrets that it left alone put back."""
    if [] in places:
        return original if edit == HIDDEN else edit
    if places and isinstance(edit, dict) and isinstance(original, dict):
        return {key: restore_secrets(item, original.get(key), _below(places, key)) for key, item in edit.items()}
    if places and isinstance(edit, list) and isinstance(original, list):
        # Only an item that is still where it was gets its secret back. Any other is left with none, and is refused.
        below = _below(places, _ANY)
        kept = [each if masked(each, below) in edit[at : at + 1] else None for at, each in enumerate(original)]
        return [restore_secrets(item, kept[at] if at < len(kept) else None, below) for at, item in enumerate(edit)]
    return restore_secrets(edit, type(edit)(), places) if places and isinstance(edit, dict | list) else edit


def secrets_in(value: Json, places: list[FieldPath]) -> Iterator[str]:
    whole = [] in places
    if places and isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else ((_ANY, item) for item in value):
            yield from secrets_in(item, places if whole else _below(places, key))
    elif whole and not isinstance(value, bool | None) and len(str(value)) >= _SHORTEST:
        yield str(value)


def hide_values(text: str, secrets: Iterable[str]) -> str:
    """The text with each secret hidden, also where it is escaped, or was cut short at an ellipsis."""
    for secret in secrets:
        for form in dict.fromkeys((secret, compact_json(secret)[1:-1], repr(secret)[1:-1])):
            text = text.replace(form, HIDDEN)
            if "…" in text and form[:_SHORTEST] in text:
                cut = re.compile(rf"(?=({re.escape(form[:_SHORTEST])}[^…]{{0,{len(form)}}})…)")
                for found in reversed([each for each in cut.finditer(text) if form.startswith(each[1])]):
                    text = text[: found.start()] + HIDDEN + text[found.start() + len(found[1]) :]
    return text


def masked_arguments(state: GuardState, tool: str, arguments: Arguments) -> Arguments:
    card = state.accepted_spec.tools.get(tool) if state.accepted_spec else None
    if card is None or not card.secret_arguments:
        return arguments
    return dict(masked(arguments, [place or [_ANY] for place in card.secret_arguments]))


def masked_result(state: GuardState, tool: str, value: Json) -> Json:
    card = state.accepted_spec.tools.get(tool) if state.accepted_spec else None
    if (
        state.accepted_spec
        and tool == ReadMore.name
        and any(each.secret_results for each in state.accepted_spec.tools.values())
    ):
        return HIDDEN  # A page is text, in which no field can be found.
    return masked(value, card.secret_results) if card else value


def describe_call(state: GuardState, call: Call, size: int = 200) -> str:
    """A call as a person reads it."""
    return format_call(call.tool, masked_arguments(state, call.tool, call.arguments), size)


class Mask:
    """Hides, in free text, the values that a run's secret fields have had."""

    def __init__(self, state: GuardState | None = None, calls: Iterable[Call] | None = None) -> None:
        self._secrets: list[str] = []
        if state:
            self.learn(state, state.calls.values() if calls is None else calls)

    def learn(self, state: GuardState, calls: Iterable[Call]) -> None:
        if state.accepted_spec is None or not state.accepted_spec.has_secrets:
            return
        found = {*self._secrets, *secrets_in(state.request.input, state.accepted_spec.secret_input)}
        for call in calls:
            if card := state.accepted_spec.tools.get(call.tool):
                for arguments in (call.arguments, call.proposal.arguments):
                    found.update(secrets_in(arguments, card.secret_arguments))
                found.update(secrets_in(call.result and call.result.value, card.secret_results))
        self._secrets = sorted(found, key=lambda secret: (-len(secret), secret))

    def follow(self, state: GuardState, entry: Entry) -> None:
        """Learn from an entry that has just been folded."""
        if isinstance(entry, Resumed | SpecAccepted):
            self.learn(state, state.calls.values())
        elif isinstance(entry, Decided | CallEntry):
            self.learn(
                state, [state.calls[name] for name in (state.batch if isinstance(entry, Decided) else [entry.call])]
            )

    def text(self, text: str) -> str:
        return hide_values(text, self._secrets)

    def value(self, value: Json) -> Json:
        """For values with no schema to go by, such as an answer."""
        if not self._secrets:
            return value
        if isinstance(value, dict):
            return {key: self.value(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self.value(item) for item in value]
        return self.text(value) if isinstance(value, str) else HIDDEN if str(value) in self._secrets else value
