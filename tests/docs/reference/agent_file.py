"""The keys of an agent file, from its JSON Schema."""

from surefoot.runtime.agent_files.form import published_schema
from tests.docs.reference.markdown import anchor, prose, schema_rows, table

# A reader of YAML never sees the names of our classes.
_TITLES = {
    "Batch": "for_each",
    "CapSettings": "cap",
    "Child": "sub-agent",
    "Limits": "budget",
    "PlainFunction": "function",
    "ServerSettings": "MCP server",
    "ToolSettings": "MCP tool",
}
_HEADING = ("Key", "Type", "Default", "Meaning")


def page():
    schema = _plain(published_schema())
    yield from ("# The keys of an agent file", prose(schema["description"]))
    yield "A duration is a number of seconds, or a number with a unit: `500ms`, `90s`, `5m`, `2h` or `3d`."
    yield from ("## The top level", table(_HEADING, schema_rows(schema, _link)))
    for name in sorted(schema["$defs"], key=lambda name: _title(name).lower()):
        part = schema["$defs"][name]
        yield from (f"## {_title(name)}", prose(part.get("description")), table(_HEADING, schema_rows(part, _link)))
    for name, kit in schema["properties"]["toolkits"]["properties"].items():
        yield from (f"## toolkits.{name}", table(_HEADING, schema_rows(kit.get("anyOf", [kit])[0], _link)))


def _title(name):
    return _TITLES.get(name, name.lower())


def _link(name):
    return f"[{_title(name)}](#{anchor(_title(name))})"


def _plain(part):
    """The schema without the forms that allow `${NAME}` for a number, and with one word for a duration."""
    if isinstance(part, list):
        return [_plain(each) for each in part]
    if not isinstance(part, dict):
        return part
    if any("ms|s|m" in each.get("pattern", "") for each in part.get("anyOf", [])):
        part = {key: value for key, value in part.items() if key != "anyOf"} | {"type": "duration"}
    if isinstance(part.get("type"), list):
        part = part | {"type": part["type"][0]}
    return {key: _plain(value) for key, value in part.items()}
