"""Pure rules for `sources=`, which binds an argument to trusted data, and for writes that follow untrusted text."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from decimal import Decimal, InvalidOperation
from typing import NamedTuple

from surefoot.core.agent_spec import ToolDefinition
from surefoot.core.base import Arguments, Json, compact_json
from surefoot.core.calls import ToolResult
from surefoot.core.entries import SourcesChecked
from surefoot.core.evidence import all_evidence, is_about_the_same
from surefoot.core.schema_refs import resolve_ref
from surefoot.core.state import Call, GuardState

ANY = "any"
"""Allows any value. It is for an argument that can do no harm, such as a note."""
NOTHING_TO_BIND = {"*": [ANY]}
"""How `sources={}` is stored. It binds no argument, and differs from a tool that declares no sources."""
_OF_THE_RUN = ("input", "user", "tenant")


class Source(NamedTuple):
    name: str
    """A tool, `ANY`, or a field of the run's request."""
    path: list[str]


def parse_source(text: str, tools: Collection[str]) -> Source | None:
    """A tool's name may hold dots, so the longest known name wins."""
    parts = text.split(".")
    names = (Source(".".join(parts[:size]), parts[size:]) for size in range(len(parts), 0, -1))
    return next((each for each in names if each.name in tools or each.name in (ANY, *_OF_THE_RUN)), None)


def with_tools_renamed(sources: Mapping[str, Sequence[str]], names: Mapping[str, str]) -> dict[str, list[str]]:
    def renamed(text: str) -> str:
        source = parse_source(text, names)
        return ".".join([names.get(source.name, source.name), *source.path]) if source else text

    return {argument: [renamed(text) for text in texts] for argument, texts in sources.items()}


def problem_with_sources(
    tool: ToolDefinition, tools: Mapping[str, ToolDefinition], outputs: Mapping[str, Json]
) -> str | None:
    """`outputs` has the schema of each tool's result."""
    for text in (text for texts in tool.sources.values() for text in texts):
        if (source := parse_source(text, tools)) is None:
            return f"has the source {text!r}. Start it with one of: {', '.join([*tools, *_OF_THE_RUN, ANY])}."
        if (source_tool := tools.get(source.name)) and (source_tool.untrusted or source_tool.child):
            kind = "a sub-agent, whose answer a model writes" if source_tool.child else "untrusted"
            return f"has the source {text!r}, but {source_tool.name} is {kind}. Name a tool that reads your own data."
        fields = _declared_fields(outputs.get(source.name))
        if fields and source.path and source.path[0] not in fields:
            return f"has the source {text!r}, but the result of {source.name} has only: {', '.join(fields)}."
    return None


def _declared_fields(schema: Json) -> list[str]:
    """The fields of a model. This is empty for a result that may have any field, such as a dict."""
    is_closed = isinstance(schema, dict) and not schema.get("additionalProperties")
    return list(schema.get("properties", ())) if is_closed else []


def values_at(value: Json, path: Sequence[str]) -> Iterator[Json]:
    """The values that the path leads to. The path is followed into each item of a list. An empty list is a value."""
    if isinstance(value, list) and value:
        for item in value:
            yield from values_at(item, path)
    elif not path:
        yield value
    elif isinstance(value, dict) and path[0] in value:
        yield from values_at(value[path[0]], path[1:])


def leaves(value: Json, path: str = "") -> Iterator[tuple[str, Json]]:
    """Each value that holds no other, with its dotted path. The path leaves out list indexes.

    A null and an empty list count, because a tool may take them to mean "everyone" or "remove all".
    """
    if isinstance(value, dict) and value:
        for key, item in value.items():
            yield from leaves(item, f"{path}.{key}" if path else key)
    elif isinstance(value, list) and value:
        for item in value:
            yield from leaves(item, path)
    else:
        yield path, value


def check_sources(state: GuardState, call: Call, whole: Callable[[ToolResult], Json]) -> SourcesChecked:
    """Compare the call's arguments with their sources. `whole` loads a result that may be stored outside history."""
    tool = state.definition(call)
    chosen, unbound, evidence = _chosen_arguments(tool, call), [], []
    for argument, texts in tool.sources.items():
        path = argument.split(".")
        if ANY in texts or path[0] not in chosen:
            continue
        is_number = _takes_a_number(tool, path)
        offered = {_key(value, is_number): name for text in texts for value, name in _offered(state, call, text, whole)}
        wanted = [_key(value, is_number) for value in values_at(chosen, path)]
        if all(key in offered for key in wanted):
            evidence += [offered[key] for key in wanted if offered[key]]
        else:
            unbound.append(argument)
    return SourcesChecked(call=call.id, unbound=unbound, evidence=list(dict.fromkeys(evidence)))


def reason_to_review_values(state: GuardState, call: Call) -> str | None:
    """Why a person must see this call's values. Neither the tool's policy nor a standing approval can waive this."""
    tool = state.definition(call)
    if call.unbound:
        return " ".join(
            f"{name} did not come from {' or '.join(tool.sources.get(name, ['its source']))}." for name in call.unbound
        )
    # A sub-agent inherits `untrusted`, so the rule applies to its writes instead.
    if not (call.after_untrusted and call.writes) or tool.child:
        return None
    free = ", ".join(_free_arguments(tool, call))
    if tool.sources and not free:
        return None
    return (
        f"The run has read untrusted text ({', '.join(state.untrusted)}), which may have chosen {free or 'this call'}."
    )


def _chosen_arguments(tool: ToolDefinition, call: Call) -> Arguments:
    """The arguments without the defaults, which come from the tool's own code. Many models repeat the defaults."""
    fields = tool.parameters.get("properties", {})
    defaults = {
        name: compact_json(each["default"])
        for name, each in fields.items()
        if isinstance(each, dict) and "default" in each
    }
    return {
        name: value
        for name, value in call.arguments.items()
        if name in call.proposal.arguments and compact_json(value) != defaults.get(name)
    }


def _free_arguments(tool: ToolDefinition, call: Call) -> list[str]:
    """The values that no source binds. A number or a boolean that the `approval` hook has judged is not among them."""
    free = (
        path
        for name, argument in _chosen_arguments(tool, call).items()
        for path, value in leaves(argument, name)
        if not any(f"{path}.".startswith(f"{bound}.") for bound in tool.sources)
        and not (path in tool.approval_reads and (not isinstance(value, str) or _takes_a_number(tool, [path])))
    )
    return list(dict.fromkeys(free))[:10]


def _takes_a_number(tool: ToolDefinition, path: Sequence[str]) -> bool:
    """A `Decimal` argument is stored as text, so only its schema says that it is a number."""

    def forms(schema: Json, seen: tuple[str, ...] = ()) -> Iterator[dict[str, Json]]:
        if isinstance(schema, dict):
            yield schema
            for each in [*schema.get("anyOf", []), schema.get("items")]:
                yield from forms(each, seen)
            if isinstance(reference := schema.get("$ref"), str) and reference not in seen:
                yield from forms(resolve_ref(tool.parameters, reference), (*seen, reference))

    schemas = [tool.parameters]
    for name in path:
        schemas = [form for each in schemas for form in forms(each.get("properties", {}).get(name))]
    return any(each.get("type") == "number" for each in schemas)


def _offered(
    state: GuardState, call: Call, text: str, whole: Callable[[ToolResult], Json]
) -> Iterator[tuple[Json, str]]:
    """Each value that the source has, with the id of the result that it is in."""
    source, parent = parse_source(text, state.agent_spec.tools), state.request.parent
    if source is None:
        return
    if source.name in _OF_THE_RUN:
        # A model writes a sub-agent's input. The items of a batch come from code.
        if source.name != "input" or parent is None or (parent.one_of_many and not parent.untrusted):
            yield from ((value, "") for value in values_at(getattr(state.request, source.name), source.path))
        return
    results = (each for each in all_evidence(state) if each.tool == source.name and each.call.step < call.step)
    for found in {each.call.fingerprint: each for each in results}.values():
        if found.fresh and found.call.result and not found.call.untrusted and is_about_the_same(found.call, call):
            yield from ((value, found.id) for value in values_at(whole(found.call.result), source.path))


def _key(value: Json, is_number: bool) -> str | Decimal:
    """An id is often a number in one place and text in another, so 7 equals "7". An amount of 20.5 equals "20.50"."""
    with suppress(InvalidOperation):
        if is_number and (number := Decimal(str(value))).is_finite():
            return number
    return compact_json(str(value) if type(value) is int else value)
