"""The description of a tool that the model reads."""

from surefoot.core.agent_spec import ToolDefinition
from surefoot.core.base import Json, truncate
from surefoot.core.schema_refs import resolve_ref


def describe_tool(card: ToolDefinition, docstring: str, undoable: bool) -> str:
    """Every request carries this text, so the engine adds little to the docstring, and nothing for a plain read."""
    lines = [docstring or card.name.replace("_", " ").capitalize() + "."]
    if card.requires:
        lines.append(f"Use only after: {', '.join(card.requires)}.")
    if card.writes:
        lines.append(f"Write: {card.risk} risk, {'undoable' if undoable else 'no undo'}.")
    return "\n".join(lines)


def describe_output(card: ToolDefinition, output: dict[str, Json] | None) -> str | None:
    """None for a sub-agent, whose result is its run's outcome and not what its function returns."""
    return truncate(_sketch(output, output), 400) if output and not card.child else None


def _sketch(schema: dict[str, Json], root: dict[str, Json], depth: int = 0) -> str:
    """A type in few tokens: `{id: string, lines: [{sku: string}]}`."""
    schema = resolve_ref(root, schema["$ref"]) if "$ref" in schema else schema
    if depth > 4:
        return "..."
    if options := schema.get("anyOf") or schema.get("oneOf"):
        return " | ".join(_sketch(option, root, depth + 1) for option in options)
    if fields := schema.get("properties"):
        return "{" + ", ".join(f"{name}: {_sketch(field, root, depth + 1)}" for name, field in fields.items()) + "}"
    if isinstance(items := schema.get("items"), dict):
        return f"[{_sketch(items, root, depth + 1)}]"
    return " | ".join(map(str, schema["enum"])) if "enum" in schema else str(schema.get("type", "any"))
