"""A file's text for the toolkits, with errors that tell the model which option to set."""

import re

from surefoot.environment import user_files
from surefoot.toolkits.tables.shapes import TableError, quoted

_EXAMPLES = "the one that it was saved in, such as cp1252, gbk or shift_jis"


def decode(data: bytes, encoding: str | None = None) -> tuple[str, str]:
    """The text, and the name of its encoding."""
    if not encoding and _is_binary(data[:4096]):
        raise TableError("It is a binary file, not text.")
    try:
        text, name = user_files.decode(data, encoding)
    except user_files.NotText as error:
        raise TableError(str(error), "encoding", _EXAMPLES) from None
    except (LookupError, ValueError):
        raise TableError(f"There is no text encoding {quoted(encoding)}.", "encoding", _EXAMPLES) from None
    # With a byte-order mark, the name needs no byte order.
    return text, re.sub("-[lb]e$", "", name) if user_files.byte_order_mark(data) and not encoding else name


def _is_binary(start: bytes) -> bool:
    if user_files.byte_order_mark(start) or user_files.unicode_encoding(start) not in (None, "utf-8"):
        return False
    controls = len(re.findall(rb"[\x01-\x08\x0e-\x19\x1c\x1d]", start))
    return controls > len(start) / 50 + 1 or start.count(0) > len(start) / 2
