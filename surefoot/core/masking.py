"""Hides the fields that are marked secret from everything that people are shown.

Arguments and results are masked by the field's path, never by its value. Otherwise a model could copy a recipient into
a secret field, and so hide that recipient from the approver. Free text has no paths, so it is masked by value.
"""

import re
from collections.abc import Iterable, Iterator

from surefoot.core.agent_spec import FieldPath
from surefoot.core.asks import Preview
from surefoot.core.base import HIDDEN, Arguments, Json, compact_json, format_call
from surefoot.core.built_ins import ReadMore
from surefoot.core.entries import CallEntry, Decided, Entry, Resumed, SpecAccepted
from surefoot.core.schema_refs import resolve_ref
from surefoot.core.state import Call, GuardState

_ANY = "*"
# A shorter secret is not hidden in free text, because it would match ordinary words and numbers.
_MIN_SECRET_LENGTH = 4
_MAX_REF_DEPTH = 12


def secret_paths(schema: dict[str, Json]) -> list[FieldPath]:
    """The paths of the fields that have `writeOnly` or the format `password`, as pydantic's SecretStr does."""
    return [list(path) for path in dict.fromkeys(_walk_schema(schema, schema, (), ()))]


def _walk_schema(schema: Json, root: Json, path: tuple[str, ...], refs: tuple[str, ...]) -> Iterator[tuple[str, ...]]:
    if not isinstance(schema, dict):
        return
    if schema.get("writeOnly") is True or schema.get("format") == "password":
        yield path
    elif isinstance(ref := schema.get("$ref"), str):
        if ref not in refs and len(refs) < _MAX_REF_DEPTH:
            yield from _walk_schema(resolve_ref(root, ref), root, path, (*refs, ref))
        elif re.search('"writeOnly":true|"format":"password"', compact_json(root)):
            # A recursive type has infinitely many paths, so everything below this path is hidden.
            yield path
    else:
        for key, part in schema.items():
            if key in ("anyOf", "oneOf", "allOf", "prefixItems") and isinstance(part, list):
                for option in part:
                    yield from _walk_schema(option, root, (*path, _ANY) if key == "prefixItems" else path, refs)
            elif key == "properties" and isinstance(part, dict):
                for name, field in part.items():
                    yield from _walk_schema(field, root, (*path, name), refs)
            elif key == "patternProperties" and isinstance(part, dict):
                for field in part.values():
                    yield from _walk_schema(field, root, (*path, _ANY), refs)
            elif key in ("items", "additionalProperties"):
                yield from _walk_schema(part, root, (*path, _ANY), refs)


def _paths_below(paths: list[FieldPath], key: str) -> list[FieldPath]:
    return [path[1:] for path in paths if path[0] in (key, _ANY)]


def masked(value: Json, paths: list[FieldPath]) -> Json:
    if not paths or value is None:
        return value
    if [] in paths:
        return HIDDEN
    if isinstance(value, dict):
        return {key: masked(item, _paths_below(paths, key)) for key, item in value.items()}
    if isinstance(value, list):
        return [masked(item, _paths_below(paths, _ANY)) for item in value]
    # A string where an object is expected, such as arguments that are still JSON text, may contain the field.
    return HIDDEN if isinstance(value, str) and any(name in value for path in paths for name in path) else value


def restore_secrets(edit: Json, original: Json, paths: list[FieldPath]) -> Json:
    """Put the real values back where a person's edit of masked arguments still has "[hidden]"."""
    if [] in paths:
        return original if edit == HIDDEN else edit
    if paths and isinstance(edit, dict) and isinstance(original, dict):
        return {key: restore_secrets(item, original.get(key), _paths_below(paths, key)) for key, item in edit.items()}
    if paths and isinstance(edit, list) and isinstance(original, list):
        # Only an unchanged item at the same index gets its secret back. Any other gets None, which validation refuses.
        below = _paths_below(paths, _ANY)
        kept = [each if masked(each, below) in edit[at : at + 1] else None for at, each in enumerate(original)]
        return [restore_secrets(item, kept[at] if at < len(kept) else None, below) for at, item in enumerate(edit)]
    return restore_secrets(edit, type(edit)(), paths) if paths and isinstance(edit, dict | list) else edit


def secrets_in(value: Json, paths: list[FieldPath]) -> Iterator[str]:
    whole = [] in paths
    if paths and isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else ((_ANY, item) for item in value):
            yield from secrets_in(item, paths if whole else _paths_below(paths, key))
    elif whole and not isinstance(value, bool | None) and len(str(value)) >= _MIN_SECRET_LENGTH:
        yield str(value)


def _forms(secret: str) -> list[str]:
    return list(dict.fromkeys((secret, compact_json(secret)[1:-1], repr(secret)[1:-1])))


def without_partial_secret(text: str, secrets: Iterable[str]) -> str:
    """The text, less any ending that more text could turn into a secret."""
    forms, before = [form for secret in secrets for form in _forms(secret)], None
    # Secrets can overlap, so a cut can leave the beginning of another secret at the end.
    while text != before:
        before = text
        for form in forms:
            starts = range(max(len(text) - len(form) + 1, 0), len(text))
            text = text[: next((at for at in starts if text[at] == form[0] and form.startswith(text[at:])), None)]
    return text


def hide_values(text: str, secrets: Iterable[str]) -> str:
    """Hide each secret in the text, also where it is escaped or was truncated with an ellipsis."""
    for secret in secrets:
        for form in _forms(secret):
            text = text.replace(form, HIDDEN)
            if "…" in text and form[:_MIN_SECRET_LENGTH] in text:
                cut = re.compile(rf"(?=({re.escape(form[:_MIN_SECRET_LENGTH])}[^…]{{0,{len(form)}}})…)")
                for found in reversed([each for each in cut.finditer(text) if form.startswith(each[1])]):
                    text = text[: found.start()] + HIDDEN + text[found.start() + len(found[1]) :]
    return text


def masked_arguments(state: GuardState, tool: str, arguments: Arguments) -> Arguments:
    definition = state.accepted_spec.tools.get(tool) if state.accepted_spec else None
    if definition is None or not definition.secret_arguments:
        return arguments
    return dict(masked(arguments, [path or [_ANY] for path in definition.secret_arguments]))


def masked_result(state: GuardState, tool: str, value: Json) -> Json:
    tools = state.accepted_spec.tools if state.accepted_spec else {}
    if tool == ReadMore.name and any(each.secret_results for each in tools.values()):
        return HIDDEN  # A page of a result is plain text, so a secret field cannot be found in it by path.
    return masked(value, tools[tool].secret_results) if tool in tools else value


def describe_call(state: GuardState, call: Call, size: int = 200) -> str:
    """The call on one line, with its secret arguments hidden."""
    return format_call(call.tool, masked_arguments(state, call.tool, call.arguments), size)


class Mask:
    """Collects the values of a run's secret fields, and hides those values in free text."""

    def __init__(self, state: GuardState | None = None, calls: Iterable[Call] | None = None) -> None:
        self._secrets: list[str] = []
        if state:
            self.learn(state, state.calls.values() if calls is None else calls)

    def learn(self, state: GuardState, calls: Iterable[Call]) -> None:
        if state.accepted_spec is None or not state.accepted_spec.has_secrets:
            return
        found = {*self._secrets, *secrets_in(state.request.input, state.accepted_spec.secret_input)}
        for call in calls:
            if definition := state.accepted_spec.tools.get(call.tool):
                for arguments in (call.arguments, call.proposal.arguments):
                    found.update(secrets_in(arguments, definition.secret_arguments))
                found.update(secrets_in(call.result and call.result.value, definition.secret_results))
        self._secrets = sorted(found, key=lambda secret: (-len(secret), secret))

    def follow(self, state: GuardState, entry: Entry) -> None:
        """Collect the secrets that this entry adds. Call it after the entry has been applied to the state."""
        if isinstance(entry, Resumed | SpecAccepted):
            self.learn(state, state.calls.values())
        elif isinstance(entry, Decided):
            self.learn(state, [state.calls[call.id] for call in entry.decision.calls])
        elif isinstance(entry, CallEntry):
            self.learn(state, [state.calls[entry.call]])

    def text(self, text: str) -> str:
        return hide_values(text, self._secrets)

    def beginning(self, text: str) -> str:
        """What can be shown of a text that is still being written."""
        return self.text(without_partial_secret(text, self._secrets))

    def preview(self, preview: Preview) -> Preview:
        """A difference shows a secret of several lines line by line, so each of its lines is hidden too."""
        lines = {line.strip() for secret in self._secrets for line in secret.splitlines()}
        secrets = {*self._secrets, *(line for line in lines if len(line) >= _MIN_SECRET_LENGTH)}
        ordered = sorted(secrets, key=lambda secret: (-len(secret), secret))
        hidden = {"text": hide_values(preview.text, ordered), "diff": [hide_values(x, ordered) for x in preview.diff]}
        # A secret may be a key or a number in `before` or `after`. The difference is then shown without them.
        sides = compact_json([preview.before, preview.after])
        without_sides = {"before": None, "after": None} if hide_values(sides, ordered) != sides else {}
        return Preview.model_validate(dict(preview) | hidden | without_sides)

    def value(self, value: Json) -> Json:
        """Hide the secrets anywhere in a JSON value that has no schema, such as an answer."""
        if not self._secrets:
            return value
        if isinstance(value, dict):
            return {key: self.value(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self.value(item) for item in value]
        return self.text(value) if isinstance(value, str) else HIDDEN if str(value) in self._secrets else value
