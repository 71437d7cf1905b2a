"""Markdown that a git host and the site show in the same way."""

import json
import re

UNDESCRIBED = "TO BE DESCRIBED"
"""Stands in for a docstring that is required and missing. A test fails for it."""


def prose(text):
    """Outside backticks, `<name>` would be taken for HTML, and `*` for emphasis."""
    parts = re.split(r"(`[^`]*`)", text or "")
    return "".join(part if part[:1] == "`" else part.replace("<", "&lt;").replace("*", r"\*") for part in parts)


def code(text):
    return f"`{text}`" if text else ""


def table(heading, rows):
    """A column that is empty in every row is left out. A cell cannot hold a `|`, so a union of types says "or"."""
    rows = [[" ".join(cell.split()).replace(" | ", " or ") for cell in row] for row in rows]
    kept = [index for index in range(len(heading)) if any(row[index] for row in rows)]
    lines = [heading, ["---"] * len(heading), *rows] if rows else []
    return "\n".join(f"| {' | '.join(line[index] for index in kept)} |" for line in lines)


def anchor(heading):
    return re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-")


def schema_type(schema, named):
    """A JSON Schema's type in words. `named` gives the words for a reference to a definition."""
    if "$ref" in schema:
        return named(schema["$ref"].rpartition("/")[2])
    if choices := schema.get("anyOf") or schema.get("oneOf"):
        return " or ".join(dict.fromkeys(schema_type(each, named) for each in choices if each.get("type") != "null"))
    if values := schema.get("enum") or ([schema["const"]] if "const" in schema else None):
        return " or ".join(code(each if isinstance(each, str) else json.dumps(each)) for each in values)
    kind = schema.get("type", "any")
    inner = schema.get("items") or schema.get("additionalProperties")
    if isinstance(inner, dict) and inner:
        words = schema_type(inner, named)
        return f"{'list' if kind == 'array' else 'mapping'} of {f'({words})' if ' or ' in words else words}"
    return {"array": "list", "object": "mapping"}.get(kind, schema.get("format", kind))


def schema_row(name, schema, required, named):
    default = schema.get("default")
    default = "Required" if required else "" if default in (None, [], {}, "") else code(json.dumps(default))
    return code(name), schema_type(schema, named), default, prose(schema.get("description"))


def schema_rows(schema, named):
    required = schema.get("required", ())
    return [schema_row(name, part, name in required, named) for name, part in schema.get("properties", {}).items()]
