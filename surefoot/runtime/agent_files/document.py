"""Converts an agent file's YAML nodes to plain data by its schema. Fills in variables, and records each key's line."""

import os
import re
from collections.abc import Callable

import yaml

from surefoot.core.base import Json, truncate
from surefoot.core.errors import DefinitionError
from surefoot.core.schema_refs import resolve_ref
from surefoot.environment.redaction import redact
from surefoot.mcp.checks import Keys, nearest
from surefoot.mcp.hiding import SECRET_NAME
from surefoot.runtime.agent_files import mistyped, scalars
from surefoot.runtime.agent_files.syntax import UNTAGGED, Source

Schema = dict[str, Json]

_VARIABLE = re.compile(r"\$\$\{|\$\{([A-Za-z_]\w*)(?::-([^{}]*))?\}|\$\{")
_TEXT = "tag:yaml.org,2002:str"
_MOST_VALUES = 50_000
_MOST_TEXT = 5_000_000
_DEEPEST = 40
# The values of these keys are compared exactly, so a mistyped one would silently match nothing.
_NAMES = {"roles", "role", "environments", "environment", "approver", "only", "requires", "hosts"}
_NAMES |= {"tool", "calls", "refused", "never", "never_proposed", "effects"}
# Within these, the user chooses the keys, and a key such as `role` may hold any text.
_FREE_FORM = {"arguments", "input", "env", "headers", "equals", "answer", "state", "stubs", "edit", "script"}
_NEVER_EMPTY = ("only", "roles", "environments", "once", "approver", "equals")


class Document:
    def __init__(self, source: Source, schema: Schema, toolkit_schema: Callable[[str], Schema]) -> None:
        self._source = source
        self._schema = schema
        self._toolkit_schema = toolkit_schema
        self._lines: dict[Keys, int] = {(): source.root.start_mark.line + 1}
        self._values = self._text = 0
        self._filled: list[tuple[Keys, str, str]] = []
        self.data: dict[str, Json] = self._read(source.root, schema, ())
        private = {name for keys, name, _ in self._filled if {"url", "headers"} & set(keys[2:3])}
        for keys, name, _ in self._filled:
            if not _is_never_recorded(keys) and (SECRET_NAME.search(name) or name in private):
                raise self.error(keys, f"${{{name}}} looks like a secret, and this setting is recorded with each run.")

    def secrets(self, within: Keys = ()) -> list[str]:
        """The values that variables gave to the settings of servers and toolkits, except paths of existing files."""
        return [
            value
            for keys, name, value in self._filled
            if keys[: len(within)] == within and _is_never_recorded(keys)
            if SECRET_NAME.search(name) or not os.path.exists(value)  # noqa: PTH110 - This never raises.
        ]

    def place(self, keys: Keys) -> str:
        path = ".".join(key for key in keys if isinstance(key, str))
        return f"{self._source.shown}:{self._line(keys)}" + (f": {truncate(path, 200)}" if path else "")

    def error(self, keys: Keys, message: str) -> DefinitionError:
        hidden = sorted((value for value in self.secrets() if len(value) >= 4), key=len, reverse=True)
        line = self._line(keys)
        hint = "" if "U+" in message else self._source.lookalike_hint(line, line)
        return DefinitionError(f"{self.place(keys)}: {redact(message, *hidden)}{hint}")

    def _line(self, keys: Keys) -> int:
        return next(self._lines[keys[:length]] for length in range(len(keys), -1, -1) if keys[:length] in self._lines)

    def _read(self, node: yaml.Node, schema: Json, keys: Keys) -> Json:
        self._check_limits(node, len(keys), keys)
        if node.tag not in (UNTAGGED, _TEXT):
            raise self.error(keys, "Tags are not supported. Put quotes around a text that starts with '!'.")
        options = self._options(self._toolkit_schema(str(keys[1])) if keys[:-1] == ("toolkits",) else schema)
        kinds = {option.get("type"): option for option in reversed(options)}
        if isinstance(node, yaml.MappingNode) and (option := kinds.get("object", kinds.get(None))) is not None:
            return self._mapping(self._pairs(node, keys, 0), option, keys)
        if isinstance(node, yaml.SequenceNode) and (option := kinds.get("array", kinds.get(None))) is not None:
            if len(node.value) < option.get("minItems", 0):
                raise self.error(keys, "The list is empty. Add an item, or remove the key.")
            self._lines |= {(*keys, index): item.start_mark.line + 1 for index, item in enumerate(node.value)}
            return [self._read(item, option.get("items"), (*keys, index)) for index, item in enumerate(node.value)]
        if isinstance(node, yaml.ScalarNode):
            return self._scalar(node, options, keys)
        found = "a list" if isinstance(node, yaml.SequenceNode) else "a mapping"
        raise self.error(keys, f"This is {found}. Give {scalars.wanted(options)}.")

    def _scalar(self, node: yaml.ScalarNode, options: list[Schema], keys: Keys) -> Json:
        written, kinds = self._source.text(node), {option.get("type"): option for option in options}
        if _is_null(node) and None not in kinds and not (node.value and "string" in kinds):
            if "object" in kinds:
                return self._mapping({}, kinds["object"], keys)
            raise self.error(keys, f"There is no value. Give {scalars.wanted(options)}.")
        if node.style is None and _holds_names(keys) and (problem := mistyped.name_problem(written)):
            raise self.error(keys, problem)
        if "array" in kinds and "string" not in kinds and "," not in written and keys[-1:] != ("command",):
            item = self._options(kinds["array"].get("items"))
            if any(option.get("type") == "string" for option in item):
                return [self._scalar(node, item, keys)]
        text = _VARIABLE.sub(lambda match: self._fill(match, keys), written)
        plain = node.style is None and node.tag == UNTAGGED and not (text != written and None in kinds)
        value = scalars.typed(text, plain, options)
        if value is scalars.UNFIT:
            allowed = [choice for option in options for choice in scalars.choices(option)]
            remedy = nearest(written, allowed) if len(options) == 1 and allowed else f"Give {scalars.wanted(options)}."
            # Show the value as it was written, so that the error never holds a variable's value.
            shown = "This" if {"headers", "env"} & set(keys) else repr(truncate(written, 60))
            raise self.error(keys, f"{shown} does not fit here. {remedy}")
        return value

    def _mapping(self, pairs: dict[str, tuple[yaml.Node, yaml.Node]], schema: Schema, keys: Keys) -> Json:
        fields, others = schema.get("properties", {}), schema.get("additionalProperties", True)
        data = {}
        for name, (key, value) in pairs.items():
            self._lines[*keys, name] = key.start_mark.line + 1
            if name not in fields and others is False:
                remedy = "Put a space after the colon." if ":" in name else nearest(name, fields)
                raise self.error((*keys, name), f"There is no such key. {remedy}")
            # An empty `only:` or `roles:` must not read as "no restriction".
            if not (_is_null(value) and name in fields and name not in (*_NEVER_EMPTY, *schema.get("required", ()))):
                data[name] = self._read(value, fields.get(name, others), (*keys, name))
        if missing := [name for name in schema.get("required", ()) if name not in data]:
            raise self.error(keys, f"The key {missing[0]!r} is missing. Add it.")
        return data

    def _pairs(self, node: yaml.Node, keys: Keys, depth: int) -> dict[str, tuple[yaml.Node, yaml.Node]]:
        """A mapping's entries, with those that `<<` merges in."""
        if not isinstance(node, yaml.MappingNode):
            raise self.error(keys, "'<<' merges only mappings.")
        self._check_limits(node, depth, keys)
        own: dict[str, tuple[yaml.Node, yaml.Node]] = {}
        for key, value in node.value:
            self._check_limits(key, depth, keys)
            line = key.start_mark.line + 1
            if not isinstance(key, yaml.ScalarNode):
                raise self._source.error(line, "A key must be a text. Put quotes around a value that starts with '{'.")
            if (name := self._source.text(key)) in own:
                first = own[name][0].start_mark.line + 1
                raise self._source.error(line, f"The key {truncate(name, 60)!r} is also on line {first}. Keep one.")
            own[name] = (key, value)
        if "<<" in own:
            merged = own.pop("<<")[1]
            for other in merged.value if isinstance(merged, yaml.SequenceNode) else [merged]:
                own = self._pairs(other, keys, depth + 1) | own
        return own

    def _fill(self, match: re.Match[str], keys: Keys) -> str:
        name, default = match[1], match[2]
        if match[0] == "$${":
            return "${"
        if name is None:
            raise self.error(keys, "Write a variable as ${NAME} or ${NAME:-default}, and a literal '${' as '$${'.")
        if value := os.environ.get(name):
            self._filled.append((keys, name, value))
            return value
        if default is None:
            state = "empty" if value == "" else "not set"
            raise self.error(keys, f"The variable {name} is {state}. Set it, or write ${{{name}:-default}}.")
        return default

    def _options(self, schema: Json) -> list[Schema]:
        if not isinstance(schema, dict):
            return [{}]
        if "$ref" in schema:
            return self._options(resolve_ref(self._schema, schema["$ref"]))
        if "anyOf" in schema:
            return [option for choice in schema["anyOf"] for option in self._options(choice)]
        return [] if schema.get("type") == "null" else [schema]

    def _check_limits(self, node: yaml.Node, depth: int, keys: Keys) -> None:
        self._values += 1
        self._text += len(node.value)
        if depth > _DEEPEST:
            raise self.error(keys[:4], f"It is nested more than {_DEEPEST} levels deep, or an alias holds itself.")
        if self._values > _MOST_VALUES or self._text > _MOST_TEXT:
            raise self.error(
                keys[:4], f"With its aliases written out, the file is over {_MOST_VALUES:,} values or 5 MB."
            )


def _is_null(node: yaml.Node) -> bool:
    return isinstance(node, yaml.ScalarNode) and not node.style and node.tag == UNTAGGED and node.value in scalars.NULLS


def _holds_names(keys: Keys) -> bool:
    named = [key for key in keys if isinstance(key, str)]
    # The keys under `escalate` are times, and its values are roles.
    is_named = not _NAMES.isdisjoint(named[-1:]) or named[-2:-1] == ["escalate"]
    return is_named and not _FREE_FORM.intersection(named)


def _is_never_recorded(keys: Keys) -> bool:
    if keys[0] == "mcp":
        return keys[2:3] != ("tools",) or "arguments" in keys[4:]
    return keys[0] == "toolkits"
