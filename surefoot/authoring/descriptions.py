"""The description of a tool that the model reads."""

from surefoot.core.agent_spec import ToolDefinition
from surefoot.core.base import Json, truncate
from surefoot.core.schema_refs import resolve_ref


def describe_tool(tool: ToolDefinition, docstring: str) -> str:
    """Every request carries this text, so the engine adds little to the docstring, and nothing for a plain read."""
    requires = [f"Use only after: {', '.join(tool.requires)}."] if tool.requires else []
    if child := tool.child:
        lines = [docstring, *([f"Runs the agent {child.agent} for each item."] if child.each else []), *requires]
        lines += [f"Reads the workspace items: {', '.join(child.reads)}."] if child.reads else []
        lines += [f"Writes the workspace items: {', '.join(child.writes)}."] if child.writes else []
        lines += ["Can change things."] if tool.writes else []
        return "\n".join(lines).strip()
    lines = [docstring or tool.name.replace("_", " ").capitalize() + ".", *requires]
    if tool.writes:
        lines.append(f"Write: {tool.risk} risk, {'undoable' if 'undo' in tool.hooks else 'no undo'}.")
    return "\n".join(lines)


def describe_output(tool: ToolDefinition, output: dict[str, Json] | None) -> str | None:
    """None for a sub-agent, whose result is its run's outcome and not what its function returns."""
    return truncate(_short_type(output, output), 400) if output and not tool.child else None


def _short_type(schema: dict[str, Json], root: dict[str, Json], depth: int = 0) -> str:
    """A type in few tokens: `{id: string, lines: [{sku: string}]}`."""
    schema = resolve_ref(root, schema["$ref"]) if "$ref" in schema else schema
    if depth > 4:
        return "..."
    if options := schema.get("anyOf") or schema.get("oneOf"):
        return " | ".join(_short_type(option, root, depth + 1) for option in options)
    if fields := schema.get("properties"):
        return "{" + ", ".join(f"{name}: {_short_type(field, root, depth + 1)}" for name, field in fields.items()) + "}"
    if isinstance(items := schema.get("items"), dict):
        return f"[{_short_type(items, root, depth + 1)}]"
    return " | ".join(map(str, schema["enum"])) if "enum" in schema else str(schema.get("type", "any"))
