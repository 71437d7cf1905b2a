"""Mistakes in a server's settings, found as early as each can be: at definition, or once the tools are listed."""

from collections.abc import Collection, Iterator, Mapping
from difflib import get_close_matches
from urllib.parse import urlsplit

from surefoot.authoring.policy import seconds
from surefoot.authoring.schema_signatures import SchemaSignature
from surefoot.core.base import Json, truncate
from surefoot.core.errors import DefinitionError
from surefoot.mcp.mappings import references
from surefoot.mcp.settings import Condition, Reconcile, ServerSettings, ToolSettings, Undo, Use

Keys = tuple[str | int, ...]


class Mistake(DefinitionError):
    """`keys` lead to the setting at fault, so that a file can give its line."""

    def __init__(self, keys: Keys, message: str) -> None:
        super().__init__(message)
        self.keys = keys


def nearest(name: str, known: Collection[str]) -> str:
    near = get_close_matches(name.lower(), known, 1, 0.5)
    return (
        f"Did you mean {near[0]!r}? " if near else ""
    ) + f"Choose from: {truncate(', '.join(known), 600) or 'none'}."


def uses(tool: ToolSettings) -> Iterator[tuple[Keys, Use]]:
    """The hooks that are other tools."""
    undo = Undo(tool=tool.undo) if isinstance(tool.undo, str) else tool.undo
    hooks: dict[Keys, object] = {("verify",): tool.verify, ("reconcile",): tool.reconcile, ("undo",): undo}
    hooks["undo", "reconcile"] = undo.reconcile if isinstance(undo, Undo) else None
    return ((keys, hook) for keys, hook in hooks.items() if isinstance(hook, Use))


def fixed_for(hook: Keys, tool: ToolSettings) -> dict[str, Json]:
    """The fixed arguments that a hook sees. An undo has a key of its own, so it cannot rebuild the write's."""
    return {name: value for name, value in tool.arguments.items() if hook[0] != "undo" or not any(references(value))}


def check_settings(settings: ServerSettings) -> None:
    if (settings.command is None) == (settings.url is None):
        raise Mistake((), "Give either command or url.")
    for key in settings.given().keys() & ({"headers"} if settings.command else {"env", "cwd"}):
        raise Mistake((key,), f"It goes only with {'url' if settings.command else 'command'}.")
    if settings.url is not None and not _is_address(settings.url):
        raise Mistake(("url",), "Give an address that starts with http:// or https://.")
    for name, value in settings.headers.items():
        if not (value.strip() and (name + value.strip()).isascii() and (name + value.strip()).isprintable()):
            raise Mistake(("headers", name), "A header's value is one line of ASCII, and not empty.")
    seconds("It", "start_timeout", settings.start_timeout)
    for name, tool in settings.tools.items():
        _check_tool(("tools", name), tool, settings)


def check_against(name: str, settings: ServerSettings, signatures: Mapping[str, SchemaSignature]) -> None:
    """That each argument which the settings name exists, and that each hook can be given all that it needs."""
    at, tool, own = ("tools", name), settings.tools[name], signatures[name]
    for argument in tool.arguments:
        _known((*at, "arguments", argument), argument, own.names)
    chosen = [argument for argument in own.names if argument not in tool.arguments]
    for argument in tool.once or ():
        _known((*at, "once"), argument, chosen)
    for keys, use in uses(tool):
        target, seen = signatures[use.tool], [*chosen, *fixed_for(keys, tool)]
        for root, *path in references(use.model_dump(exclude={"tool", "reconcile"})):
            if root == "arguments" and path:
                _known((*at, *keys), path[0], seen)
        for argument in use.arguments or ():
            _known((*at, *keys, "arguments", argument), argument, target.names)
        fixed = settings.tools.get(use.tool, ToolSettings()).arguments
        given = [*fixed, *(seen if use.arguments is None else use.arguments)]
        if missing := [argument for argument in target.required if argument not in given]:
            raise Mistake((*at, *keys), f"{use.tool} also needs {', '.join(missing)}. Add that under arguments.")


def _known(keys: Keys, argument: str, names: Collection[str]) -> None:
    if argument not in names:
        raise Mistake(keys, f"There is no argument {argument!r} here. {nearest(argument, names)}")


def _check_tool(at: Keys, tool: ToolSettings, settings: ServerSettings) -> None:
    if tool.approver and tool.approval is False:
        raise Mistake((*at, "approver"), "An approver makes each call need approval. Remove it, or remove approval.")
    for key, example in (("verify", "expect"), ("reconcile", "happened"), ("check", "")):
        if isinstance(getattr(tool, key), str):
            other = f", or a tool and what to look for: {{tool: NAME, {example}: {{fields: {{status: done}}}}}}"
            raise Mistake((*at, key), f"Give a function{other if example else ''}.")
    _check_references((*at, "arguments"), tool.arguments, ["key"])
    for keys, use in uses(tool):
        here = (*at, *keys)
        if not isinstance(use, Undo) and settings.tools.get(use.tool, ToolSettings()).effect != "read":
            raise Mistake(here, f"It runs unasked, so it must be a read. Under tools, give {use.tool!r} effect: read.")
        roots = ["arguments", "key", *(() if keys == ("reconcile",) else ["result"])]
        _check_references(here, use.model_dump(exclude={"tool", "reconcile", "result"}), roots)
        if isinstance(use, Reconcile):
            _check_references((*here, "result"), use.result, [*roots, "reply"])
        for key, condition in use:
            if isinstance(condition, Condition):
                tests = len(condition.given().keys() | (condition.model_fields_set & {"equals"}))
                if not tests or (condition.error and tests > 1):
                    raise Mistake((*here, key), "Give fields, equals or contains; or else error alone.")


def _check_references(keys: Keys, template: Json, roots: list[str]) -> None:
    for root, *_ in references(template):
        if root not in roots:
            known = nearest(f"${root}", [f"${each}" for each in roots])
            raise Mistake(keys, f"There is no ${root} here. {known} Write $$ for a dollar sign.")


def _is_address(url: str) -> bool:
    try:
        parts = urlsplit(url)
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False
