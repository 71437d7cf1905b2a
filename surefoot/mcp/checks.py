"""Validates a server's settings. `check_settings` runs at definition, and `check_against` once tools are listed."""

from collections.abc import Collection, Iterator, Mapping
from difflib import get_close_matches
from urllib.parse import urlsplit

from surefoot.authoring.policy import seconds
from surefoot.authoring.schema_signatures import SchemaSignature
from surefoot.core.base import Json, truncate
from surefoot.core.errors import DefinitionError
from surefoot.mcp.settings import Condition, HookCall, Reconcile, ServerSettings, ToolSettings, Undo
from surefoot.mcp.templates import references

Keys = tuple[str | int, ...]


class SettingError(DefinitionError):
    """An invalid setting. `keys` is its path, so that the error for an agent file can give the line."""

    def __init__(self, keys: Keys, message: str) -> None:
        super().__init__(message)
        self.keys = keys


def nearest(name: str, known: Collection[str]) -> str:
    near = get_close_matches(name.lower(), known, 1, 0.5)
    suggestion = f"Did you mean {near[0]!r}? " if near else ""
    return f"{suggestion}Choose from: {truncate(', '.join(known), 600) or 'none'}."


def hook_calls(tool: ToolSettings) -> Iterator[tuple[Keys, HookCall]]:
    """The hooks that call another tool of the server, each with its path in the settings."""
    undo = Undo(tool=tool.undo) if isinstance(tool.undo, str) else tool.undo
    hooks: dict[Keys, object] = {("verify",): tool.verify, ("reconcile",): tool.reconcile, ("undo",): undo}
    hooks["undo", "reconcile"] = undo.reconcile if isinstance(undo, Undo) else None
    return ((keys, hook) for keys, hook in hooks.items() if isinstance(hook, HookCall))


def fixed_for(hook: Keys, tool: ToolSettings) -> dict[str, Json]:
    """The fixed arguments that a hook can use. An undo has its own `$key`, so it gets none that depend on the key."""
    return {name: value for name, value in tool.arguments.items() if hook[0] != "undo" or not any(references(value))}


def check_settings(settings: ServerSettings) -> None:
    if (settings.command is None) == (settings.url is None):
        raise SettingError((), "Give either command or url.")
    for key in settings.given().keys() & ({"headers"} if settings.command else {"env", "cwd"}):
        raise SettingError((key,), f"It goes only with {'url' if settings.command else 'command'}.")
    if settings.url is not None and not _is_address(settings.url):
        raise SettingError(("url",), "Give an address that starts with http:// or https://.")
    for name, value in settings.headers.items():
        if not (value.strip() and (name + value.strip()).isascii() and (name + value.strip()).isprintable()):
            raise SettingError(("headers", name), "A header's value is one line of ASCII, and not empty.")
    seconds("It", "start_timeout", settings.start_timeout)
    for name, tool in settings.tools.items():
        _check_tool(("tools", name), tool, settings)


def check_against(name: str, settings: ServerSettings, signatures: Mapping[str, SchemaSignature]) -> None:
    """Check that each argument in the settings exists, and that each hook is given all its required arguments."""
    at, tool, own = ("tools", name), settings.tools[name], signatures[name]
    for argument in tool.arguments:
        _known((*at, "arguments", argument), argument, own.names)
    chosen = [argument for argument in own.names if argument not in tool.arguments]
    for argument in tool.once or ():
        _known((*at, "once"), argument, chosen)
    for keys, call in hook_calls(tool):
        target, seen = signatures[call.tool], [*chosen, *fixed_for(keys, tool)]
        for root, *path in references(call.model_dump(exclude={"tool", "reconcile"})):
            if root == "arguments" and path:
                _known((*at, *keys), path[0], seen)
        for argument in call.arguments or ():
            _known((*at, *keys, "arguments", argument), argument, target.names)
        fixed = settings.tools.get(call.tool, ToolSettings()).arguments
        given = [*fixed, *(seen if call.arguments is None else call.arguments)]
        if missing := [argument for argument in target.required if argument not in given]:
            raise SettingError((*at, *keys), f"{call.tool} also needs {', '.join(missing)}. Add that under arguments.")


def _known(keys: Keys, argument: str, names: Collection[str]) -> None:
    if argument not in names:
        raise SettingError(keys, f"There is no argument {argument!r} here. {nearest(argument, names)}")


def _check_tool(at: Keys, tool: ToolSettings, settings: ServerSettings) -> None:
    if tool.approver and tool.approval is False:
        message = "An approver makes each call need approval. Remove it, or remove approval."
        raise SettingError((*at, "approver"), message)
    for key, example in (("verify", "expect"), ("reconcile", "happened"), ("check", ""), ("preview", "")):
        if isinstance(getattr(tool, key), str):
            other = f", or a tool and what to look for: {{tool: NAME, {example}: {{fields: {{status: done}}}}}}"
            raise SettingError((*at, key), f"Give a function{other if example else ''}.")
    _check_references((*at, "arguments"), tool.arguments, ["key"])
    for keys, call in hook_calls(tool):
        here = (*at, *keys)
        if not isinstance(call, Undo) and settings.tools.get(call.tool, ToolSettings()).effect != "read":
            remedy = f"Under tools, give {call.tool!r} effect: read."
            raise SettingError(here, f"It runs unasked, so it must be a read. {remedy}")
        roots = ["arguments", "key", *(() if keys == ("reconcile",) else ["result"])]
        _check_references(here, call.model_dump(exclude={"tool", "reconcile", "result"}), roots)
        if isinstance(call, Reconcile):
            _check_references((*here, "result"), call.result, [*roots, "reply"])
        for key, condition in call:
            if isinstance(condition, Condition):
                tests = len(condition.given().keys() | (condition.model_fields_set & {"equals"}))
                if not tests or (condition.error and tests > 1):
                    raise SettingError((*here, key), "Give fields, equals or contains; or else error alone.")


def _check_references(keys: Keys, template: Json, roots: list[str]) -> None:
    for root, *_ in references(template):
        if root not in roots:
            known = nearest(f"${root}", [f"${each}" for each in roots])
            raise SettingError(keys, f"There is no ${root} here. {known} Write $$ for a dollar sign.")


def _is_address(url: str) -> bool:
    try:
        parts = urlsplit(url)
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False
