"""What an approver sees of a change to a file. It depends on content alone, so touching the file does not alter it."""

import contextlib
import hashlib

from surefoot.authoring.change import Change


def preview(old: bytes | None, new: str | None) -> Change | str:
    """None stands for no file."""
    if not old and not new:
        return "Deletes an empty file." if new is None else "Leaves an empty file."
    return Change(before=None if old is None else _as_text(old), after=new)


def _as_text(content: bytes) -> str:
    with contextlib.suppress(UnicodeDecodeError):
        if b"\0" not in content:
            return content.decode()
    return f"({len(content):,} bytes that are not UTF-8 text, with the SHA-256 {hashlib.sha256(content).hexdigest()})"
