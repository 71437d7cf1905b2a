"""The description of a tool that the model reads."""

from surefoot.contracts.base import Json, clip
from surefoot.contracts.contract import Card


def describe_tool(card: Card, docstring: str, output: dict[str, Json] | None, undoable: bool) -> str:
    lines = [docstring or card.name.replace("_", " ").capitalize() + "."]
    if output:
        lines.append(f"Output: {clip(_sketch(output, output), 400)}")
    if card.requires:
        lines.append(f"Use only after: {', '.join(card.requires)}.")
    if card.writes:
        undo = "can be undone" if undoable else "cannot be undone"
        lines.append(f"Side effects: changes things; {card.risk} risk; {undo}.")
    else:
        lines.append("Side effects: none.")
    return "\n".join(lines)


def _sketch(schema: dict[str, Json], root: dict[str, Json], depth: int = 0) -> str:
    """A type in few tokens: `{id: string, lines: [{sku: string}]}`."""
    schema = root["$defs"][schema["$ref"].rpartition("/")[2]] if "$ref" in schema else schema
    if depth > 4:
        return "..."
    if options := schema.get("anyOf") or schema.get("oneOf"):
        return " | ".join(_sketch(option, root, depth + 1) for option in options)
    if fields := schema.get("properties"):
        return "{" + ", ".join(f"{name}: {_sketch(field, root, depth + 1)}" for name, field in fields.items()) + "}"
    if isinstance(items := schema.get("items"), dict):
        return f"[{_sketch(items, root, depth + 1)}]"
    return " | ".join(map(str, schema["enum"])) if "enum" in schema else str(schema.get("type", "any"))
