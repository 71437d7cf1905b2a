"""The stored form of a call's arguments: the JSON that is shown, approved, and validated again for each use.

It must always validate to the same objects as the model's own JSON did. Within that rule it is made as explicit as
possible: "tomorrow" becomes a date, and top-level defaults and generated values are written down.
"""

import copy
import functools
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel, TypeAdapter, ValidationError

from surefoot.activities.values.field_paths import ABSENT, Part, Path, contents, outline, walk
from surefoot.activities.values.parsing import lax_coercions, parse, parse_again, parse_new
from surefoot.authoring.conversions import convert
from surefoot.authoring.schema_signatures import SchemaSignature
from surefoot.authoring.signatures import Signature
from surefoot.core.base import Arguments, Json, compact_json, json_problem
from surefoot.core.model_inputs import GENERATED, as_input, checksum, without_generated_lists

# Each round and each trial runs the user's validators once more.
_MAX_ROUNDS = 6
_MAX_TRIALS = 20


def accept(signature: Signature | SchemaSignature, value: Json) -> Json:
    """A call's arguments as they will be shown, approved and used. Raises ValidationError or InvalidArguments."""
    if isinstance(signature, SchemaSignature):
        schema = signature.parameters
        return signature.complete(convert(without_generated_lists(value), [schema], schema))
    return normalise(signature.adapter, signature.parameters, value)


def by_name(
    signature: Signature | SchemaSignature, accepted: Arguments, names: Collection[str], *, after_write: bool = False
) -> Arguments:
    """The named arguments as a function takes them. The others are not read: a deploy may have changed them."""
    if isinstance(signature, SchemaSignature):
        return signature.values(accepted)
    adapter = signature.adapter_for(names)
    return signature.values((parse_again if after_write else parse)(adapter, accepted))


def normalise(adapter: TypeAdapter[Any], schema: dict[str, Json], value: Json) -> Arguments:
    given, parsed = parse_new(adapter, schema, value)
    stored = _Normaliser(adapter, *_with_schema_keys(adapter, given, parsed)).rewrite()
    return {key: stored[key] for key in (*schema["properties"], *stored) if key in stored}


@dataclass(frozen=True)
class _Change:
    value: Json
    is_default: bool
    stays_unset: bool


class _Normaliser:
    """Writes the validated values into the JSON, and reverts each change that would alter the validated object."""

    def __init__(self, adapter: TypeAdapter[Any], given: Arguments, parsed: object) -> None:
        self._adapter = adapter
        self._given = given
        self._parts = {part.path: part for part in walk(parsed, given)}

    def rewrite(self) -> Arguments:
        changes = {path: change for path, part in self._parts.items() if (change := self._change_for(part))}
        for _ in range(_MAX_ROUNDS):
            if not changes:
                break
            try:
                candidate = self._with(changes)
                parsed = parse(self._adapter, candidate)
                broken = {error["loc"] for error in lax_coercions(self._adapter, candidate)}
                broken |= self._differences(parsed, changes)
            except ValidationError as error:
                broken = {each["loc"] for each in error.errors()}
            except Exception:  # A user's validator may crash on the normalised form of a value.
                broken = {path for path in list(changes)[:_MAX_TRIALS] if self._fails({path: changes[path]})} or {()}
            if broken - changes.keys():
                broken -= self._varying - changes.keys()
            if not broken:
                return self._with(changes | self._typed_defaults(parsed, changes))
            blamed = {path for place in broken for path in _nearest(changes, place)}
            changes = {path: change for path, change in changes.items() if path not in blamed}
        return self._given

    def _fails(self, changes: dict[Path, _Change]) -> bool:
        try:
            parse(self._adapter, self._with(changes))
        except Exception:
            return True
        return False

    def _change_for(self, part: Part) -> _Change | None:
        absent, top_level, field = part.given is ABSENT, len(part.path) == 1, part.field
        if not part.is_leaf or (absent and not top_level and field and field.excluded):
            return None
        try:
            value = as_input(part.value)
        except Exception:
            return None
        if json_problem(value, len(part.path)) or (not absent and compact_json(value) == compact_json(part.given)):
            return None
        if not absent or top_level:
            return _Change(value, is_default=absent, stays_unset=False)
        assert field
        is_unset = isinstance(part.owner, BaseModel) and field.name not in part.owner.model_fields_set
        # Do not store a value that is computed from other fields, so that it is computed again after an edit.
        if value and (field.has_factory or (_differs_from_default(part) and part.path in self._varying)):
            return _Change(value, is_default=True, stays_unset=is_unset)
        return None

    @functools.cached_property
    def _varying(self) -> set[Path]:
        """The parts that differ each time that the same JSON is validated."""
        return self._differences(parse(self._adapter, self._given), {})

    def _differences(self, parsed: object, changes: dict[Path, _Change]) -> set[Path]:
        others = {part.path: part for part in walk(parsed, self._given)}

        def same(old: Part, new: Part) -> bool:
            if not old.path:
                return True
            if len(old.path) == 1 and old.given is ABSENT and old.path in changes:
                # Pydantic does not validate a default, so `price: Decimal = 0` is an int until it is written down.
                return bool(as_input(new.value) == changes[old.path].value or old.value == new.value)
            describe = contents if old.is_leaf else outline
            return describe(old.value) == describe(new.value)

        return {path for path, part in self._parts.items() if path not in others or not same(part, others[path])}

    def _typed_defaults(self, parsed: object, changes: dict[Path, _Change]) -> dict[Path, _Change]:
        """Top-level defaults in their validated form, so that a call is the same with and without them."""
        return {
            part.path: _Change(as_input(part.value), is_default=True, stays_unset=False)
            for part in walk(parsed, self._given)
            if len(part.path) == 1 and part.given is ABSENT and part.path in changes
        }

    def _with(self, changes: dict[Path, _Change]) -> Arguments:
        result = copy.deepcopy(self._given)
        for (*parents, key), change in changes.items():
            owner = _at(result, parents)
            owner[key] = change.value
            if change.stays_unset:
                owner.setdefault(GENERATED, {})[key] = checksum(change.value)
        return result


def _differs_from_default(part: Part) -> bool:
    return part.field is not None and contents(part.value) != contents(part.field.default)


def _nearest(changes: dict[Path, _Change], place: Path) -> list[Path]:
    """The changes that most likely caused a difference or an error at that place."""
    # Pydantic's error location also has the names of union members, which are not keys. Remove them.
    steps = {step for path in changes for step in path}
    place = tuple(step for step in place if step in steps)
    if place in changes:
        return [place]
    while not (near := [path for path in changes if path[: len(place)] == place]):
        place = place[:-1]
    return [path for path in near if not changes[path].is_default] or near


def _with_schema_keys(adapter: TypeAdapter[Any], given: Arguments, parsed: object) -> tuple[Arguments, object]:
    """Rename each field to the key that the schema uses, because secret fields are masked by that key."""
    present = [part for part in walk(parsed, given) if part.given is not ABSENT]
    moves = [(part.path, part.field.keys[0]) for part in present if part.field and part.path[-1] != part.field.keys[0]]
    if not moves:
        return given, parsed
    renamed = copy.deepcopy(given)
    for (*parents, key), schema_key in reversed(moves):
        owner = _at(renamed, parents)
        owner[schema_key] = owner.pop(key)
    try:
        again = parse(adapter, renamed)
    except Exception:
        return given, parsed
    before = [contents(part.value) for part in present if part.is_leaf]
    after = [contents(part.value) for part in walk(again, renamed) if part.is_leaf and part.given is not ABSENT]
    return (renamed, again) if before == after else (given, parsed)


def _at(value: Json, path: list[str | int]) -> Json:
    for step in path:
        value = value[step]
    return value
