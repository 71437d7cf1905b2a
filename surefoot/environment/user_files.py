"""Reading the files that users supply: a limit on their size, and the one place where their bytes become text."""

import codecs
import json
import os
import re
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from surefoot.core.errors import SurefootError

# The code pages that a file may be in, each with a weight for how common such files are. A short table fits several
# code pages almost equally well, and then the weight decides.
_CODE_PAGES = {"gb18030": 5, "cp1252": 4, "cp1250": 1.8, "cp932": 2, "cp949": 2, "cp1254": 1.5}
_CODE_PAGES |= dict.fromkeys(("cp1251", "cp1253", "cp1255", "cp1256", "cp874", "big5hkscs", "euc_jis_2004"), 1)
_CODE_PAGES |= {"koi8-r": 0.8}


class TooLarge(SurefootError):
    """The message is the rest of a sentence that starts with the file's name."""


class NotText(SurefootError):
    def __init__(self, encoding: str, line: int, byte: int) -> None:
        super().__init__(f"Line {line} is not valid {encoding}.")
        self.encoding, self.line, self.byte = encoding, line, byte


class Decoded(NamedTuple):
    text: str
    encoding: str


def read(path: Path, max_bytes: int) -> bytes:
    """A file that is too large is not read at all. A pipe has no size, so it is read only as far as the limit."""
    with path.open("rb") as file:
        if (size := os.fstat(file.fileno()).st_size) > max_bytes:
            raise TooLarge(f"has {size:,} bytes, and the limit is {max_bytes:,}")
        data = bytearray()
        while chunk := file.read(2**20):
            data += chunk
            if len(data) > max_bytes:
                raise TooLarge(f"has more than the limit of {max_bytes:,} bytes")
    return bytes(data)


def decode(
    data: bytes, encoding: str | None = None, *, if_not_unicode: str | None = None, errors: str = "strict"
) -> Decoded:
    """Decode with `encoding`. Without one, try UTF-8, UTF-16 and UTF-32, then `if_not_unicode`, then chardet."""
    encoding = encoding or unicode_encoding(data) or if_not_unicode or _code_page(data)
    try:
        return Decoded(data.decode(encoding, errors).removeprefix("\ufeff"), encoding)
    except UnicodeDecodeError as error:
        raise NotText(encoding, data.count(b"\n", 0, error.start) + 1, error.object[error.start]) from None


def byte_order_mark(data: bytes) -> str | None:
    """The encoding that the data's byte-order mark names, if it has one. It includes the byte order."""
    # `json` has the standard library's only reader of these marks. It returns these three names only for a mark.
    name = json.detect_encoding(data)
    if name in ("utf-16", "utf-32"):
        return f"{name}-{'le' if data.startswith(codecs.BOM_LE) else 'be'}"
    return "utf-8" if name == "utf-8-sig" else None


def unicode_encoding(data: bytes) -> str | None:
    if marked := byte_order_mark(data):
        return marked
    # Without a mark, UTF-16 has NUL bytes in every second place, and most bytes of UTF-32 are NUL.
    start = data[:4096]
    even, odd = start[::2].count(0), start[1::2].count(0)
    if max(even, odd) > max(len(start) / 10, 4 * min(even, odd)):
        return "utf-16-be" if even > odd else "utf-16-le"
    if even + odd > len(start) / 2 and start[:4].count(0) == 3:
        return "utf-32-le" if start[0] else "utf-32-be"
    # UTF-8 with a stray byte is still UTF-8: any code page would garble all of it.
    text = data.decode(errors="ignore")
    stray_bytes = len(data) - len(text.encode())
    return "utf-8" if 5 * stray_bytes <= len(text) - len(text.encode("ascii", "ignore")) else None


def _code_page(data: bytes) -> str:
    import chardet

    # Sample only the cells that are not ASCII. They alone tell code pages apart, and may be far down in a large table.
    cells = (found[0] for found in re.finditer(rb'[^\r\n\t,;"<>]+', data) if not found[0].isascii())
    sample = b"\n".join(dict.fromkeys(islice(cells, 20_000))) + b"\n"
    results = chardet.detect_all(sample, ignore_threshold=True, include_encodings=_CODE_PAGES, compat_names=False)
    best = max(results, key=lambda result: result["confidence"] * _CODE_PAGES.get(result["encoding"] or "", 0))
    return best["encoding"] or "cp1252"
