"""The files toolkit. See docs/reference/toolkits/files.md."""

import functools
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from surefoot.authoring.context import ToolContext
from surefoot.authoring.outcomes import ToolError
from surefoot.authoring.tools import Options, Tool
from surefoot.core.errors import DefinitionError
from surefoot.toolkits.file_changes import Change, Changes
from surefoot.toolkits.file_folders import MAX_BYTES, Folders
from surefoot.toolkits.file_previews import preview
from surefoot.toolkits.file_reads import Reads
from surefoot.toolkits.options import name_prefix, validated

Paths = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]


def files(
    folders: Paths = (),
    *,
    writable: Paths = (),
    prefix: str = "",
    roles: Sequence[str] | None = None,
    environments: Sequence[str] | None = None,
    untrusted: bool = False,
) -> list[Tool[..., Any]]:
    """`list_files`, `read_file`, `search_files` and `read_table`; with `writable`, `write_file` and `delete_file` too.

    Args:
        folders: What may be read. The model's relative paths start in the first.
        writable: What may be read and changed.
        prefix: Goes before each tool's name, as in `logs_read_file`.
        roles: Only runs with one of these roles can use the tools.
        environments: The same, by the run's environment.
        untrusted: The files hold outsiders' text. After that, a write needs a person unless `sources` binds it.
    """
    allowed = Folders(_existing("folders", folders), _existing("writable", writable))
    if not allowed.roots:
        raise DefinitionError('The files toolkit has no folder. List those that it may read: folders=["data"].')
    prefix = name_prefix("The files toolkit", prefix)
    shared: Options = {"roles": roles, "environments": environments}

    def make_tool(function: Callable[..., Any], options: Options, more: str = "") -> Tool[..., Any]:
        def named(*args: Any, **kwargs: Any) -> Any:
            return function(*args, **kwargs)

        functools.update_wrapper(named, function)
        named.__doc__ = f"{more}{function.__doc__}"
        return Tool(named, shared | options | {"name": prefix + function.__name__})

    reads = Reads(allowed)
    where = f"The folders are {', '.join(map(str, allowed.roots))}. Relative paths start in the first. "
    read: Options = {"effect": "read", "untrusted": untrusted}
    tools = [make_tool(reads.list_files, read, where)]
    tools += [make_tool(each, read) for each in (reads.read_file, reads.search_files)]
    tools.append(make_tool(reads.read_table, read | {"timeout": 180}))
    if not allowed.writable:
        return tools
    changes = Changes(allowed)

    def write_file(path: str, text: str, ctx: ToolContext) -> Change:
        """Create a file, or replace all that it holds, with UTF-8 text. Missing folders are made."""
        return changes.make(path, _encoded(text), ctx.idempotency_key)

    def delete_file(path: str, ctx: ToolContext) -> Change:
        """Delete one file. It cannot delete a folder."""
        return changes.make(path, None, ctx.idempotency_key)

    def can_write(path: str, text: str) -> None:
        _encoded(text)
        changes.check(path, deleting=False)

    def can_delete(path: str) -> None:
        changes.check(path, deleting=True)

    where = f"Only inside {', '.join(map(str, allowed.writable))}. "
    writing, deleting = make_tool(write_file, {}, where), make_tool(delete_file, {"risk": "high"}, where)
    writing.check(can_write)
    deleting.check(can_delete)
    writing.preview(lambda path, text: preview(changes.content(path), text))
    deleting.preview(lambda path: preview(changes.content(path), None))
    for each in (writing, deleting):
        each.reconcile(lambda ctx: changes.find(ctx.idempotency_key))
        each.verify(lambda result: changes.in_effect(Change.model_validate(result)))
        each.undo(idempotent=True)(lambda result: changes.undo(Change.model_validate(result)))
    return [*tools, writing, deleting]


def _encoded(text: str) -> bytes:
    content = text.encode(errors="replace")
    if len(content) > MAX_BYTES:
        raise ToolError(f"The text has {len(content):,} bytes, and the limit is {MAX_BYTES:,}. Split it.")
    return content


def _existing(option: str, given: object) -> list[Path]:
    paths = [given] if isinstance(given, str | os.PathLike) else given
    listed = validated(
        "The files toolkit", option, paths, list[str | os.PathLike[str]], 'List folders, as in ["data"].'
    )
    for each in listed:
        if not os.path.isdir(os.path.expanduser(each)):  # noqa: PTH111, PTH112  (these two never raise)
            raise DefinitionError(f"The files toolkit has {str(each)!r} in {option}, which is not a folder. Create it.")
    return [Path(each).expanduser().resolve() for each in listed]
