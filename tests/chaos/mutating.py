"""Changes one function of the engine inside this process. No file is changed."""

import contextlib
import inspect
import pkgutil
import types
from pathlib import Path
from typing import NamedTuple


class Edit(NamedTuple):
    function: str
    """As `MODULE:NAME`, without the leading `surefoot.`."""
    old: str
    new: str


def edited_code(edit):
    """The function, and its code with the edit. Raises if the function no longer has the text exactly once."""
    function = inspect.unwrap(pkgutil.resolve_name(f"surefoot.{edit.function}"))
    own, first = inspect.getsourcelines(function)
    if "".join(own).count(edit.old) != 1:
        raise LookupError(f"{edit.function} must have {edit.old!r} once. Update tests/chaos/mutations.py.")
    file = function.__code__.co_filename
    lines = Path(file).read_text().splitlines(keepends=True)
    lines[first - 1 : first - 1 + len(own)] = ["".join(own).replace(edit.old, edit.new)]
    module = compile("".join(lines), file, "exec")
    return function, next(code for code in _nested(module) if code.co_qualname == function.__qualname__)


def swap_code(edit):
    """The function object stays the same, so every module that has imported it sees the change."""
    function, code = edited_code(edit)
    before, function.__code__ = function.__code__, code
    return function, before


@contextlib.contextmanager
def edited(edits):
    with contextlib.ExitStack() as stack:
        for function, before in map(swap_code, edits):
            stack.callback(setattr, function, "__code__", before)
        yield


def _nested(code):
    for inner in code.co_consts:
        if isinstance(inner, types.CodeType):
            yield inner
            yield from _nested(inner)
