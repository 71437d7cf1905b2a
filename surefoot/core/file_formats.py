"""Reads a file's type and size from its content. It decodes no pixels, so it needs no library."""

import contextlib
import re
import struct
import zlib
from itertools import islice

from surefoot.core.files import MAX_FILE_BYTES

PDF = "application/pdf"
MAX_EDGE = 2000
"""A model is sent an image with at most this many pixels on a side. Vendors shrink a larger one, or refuse it."""
_MAX_PIXELS = 250_000_000
_SIGNATURES = {
    "image/jpeg": rb"\xff\xd8\xff",
    "image/png": rb"\x89PNG\r\n\x1a\n",
    "image/gif": rb"GIF8[79]a",
    "image/webp": rb"RIFF....WEBP",
    PDF: rb"(?:\xef\xbb\xbf)?\s*%PDF-",
}
_HEIC = re.compile(rb"....ftyp(?:hei[cxms]|hev[cx]|m[is]f1)", re.DOTALL)
_JPEG_FRAMES = set(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
_PDF_PAGE = re.compile(rb"/Type\s{0,9}/Page\b")
_PDF_OBJECT_STREAM = re.compile(rb"/ObjStm\b.{0,300}?stream\r?\n", re.DOTALL)
# Vendors count between about 750 and 1,000 pixels as a token, and read a page both as text and as an image.
_PIXELS_PER_TOKEN = 750
_MAX_IMAGE_TOKENS = 2500
_PAGE_TOKENS = 2000


def media_type_of(data: bytes) -> str | None:
    return next((kind for kind, start in _SIGNATURES.items() if re.match(start, data[:32], re.DOTALL)), None)


def problem_with(data: bytes) -> str | None:
    """Why the content cannot be attached, as the rest of a sentence that starts with the file's name."""
    if not data:
        return "is empty. Send it again."
    if len(data) > MAX_FILE_BYTES:
        return f"has {len(data):,} bytes, and the limit is {MAX_FILE_BYTES:,}. Send a smaller file."
    if (kind := media_type_of(data)) is None:
        if _HEIC.match(data):
            return (
                "is a HEIC photo, which most models cannot read. Save it as JPEG. "
                "On an iPhone, choose Settings, Camera, Formats, Most Compatible."
            )
        return "is not a JPEG, PNG, GIF, WebP or PDF file. Convert it to one of those, or send its text."
    if kind == PDF:
        return None
    width, height = dimensions(data)
    if not width * height:
        return "is damaged or cut short. Send it again."
    if width * height > _MAX_PIXELS:
        return f"has {width:,} by {height:,} pixels, and the limit is {_MAX_PIXELS:,} in all. Send a smaller image."
    return None


def tokens_of(data: bytes) -> int:
    """An estimate of how much of a model's window the file takes."""
    if media_type_of(data) == PDF:
        return _PAGE_TOKENS * _pages(data)
    width, height = dimensions(data)
    scale = min(MAX_EDGE / max(width, height), 1)
    return min(100 + int(width * height * scale**2) // _PIXELS_PER_TOKEN, _MAX_IMAGE_TOKENS)


def dimensions(data: bytes) -> tuple[int, int]:
    """The image's width and height, or zeros if its header is damaged."""
    with contextlib.suppress(struct.error):
        match media_type_of(data), data[12:16]:
            case "image/png", _:
                return struct.unpack_from(">II", data, 16)
            case "image/gif", _:
                return struct.unpack_from("<HH", data, 6)
            case "image/jpeg", _:
                return _jpeg_dimensions(data)
            case "image/webp", b"VP8 ":
                width, height = struct.unpack_from("<HH", data, 26)
                return width & 0x3FFF, height & 0x3FFF
            case "image/webp", b"VP8L":
                (bits,) = struct.unpack_from("<I", data, 21)
                return (bits & 0x3FFF) + 1, (bits >> 14 & 0x3FFF) + 1
            case "image/webp", b"VP8X":
                return int.from_bytes(data[24:27], "little") + 1, int.from_bytes(data[27:30], "little") + 1
    return 0, 0


def _jpeg_dimensions(data: bytes) -> tuple[int, int]:
    at = 2
    for _ in range(10_000):
        marker, length = struct.unpack_from(">xBH", data, at)
        if marker in _JPEG_FRAMES:
            height, width = struct.unpack_from(">HH", data, at + 5)
            return width, height
        at += 1 if marker == 0xFF else 2 + length  # 0xFF is padding.
    return 0, 0


def _pages(data: bytes) -> int:
    """Counts the page objects, also in compressed object streams. A PDF that hides them counts as one page."""
    pages = len(_PDF_PAGE.findall(data))
    for stream in islice(_PDF_OBJECT_STREAM.finditer(data), 200):
        with contextlib.suppress(zlib.error):
            objects = zlib.decompressobj().decompress(data[stream.end() : stream.end() + 2**20], 2**20)
            pages += len(_PDF_PAGE.findall(objects))
    return max(pages, 1)
