"""Reads a request's address and body, within limits, before any route sees them."""

import asyncio
import codecs
import re
from urllib.parse import unquote_to_bytes

from pydantic_core import from_json
from starlette.requests import Request

from surefoot.core.base import json_problem
from surefoot.core.files import MAX_FILE_BYTES, MAX_MESSAGE_BYTES
from surefoot.web.errors import ApiError

_BODY_SECONDS = 30
TAKES_FILES = re.compile(r"/api/runs(/.+/(messages|chat))?|/api/ag-ui/.+")
"""The paths whose POST may have files, and so a larger body."""
MAX_UPLOAD_BYTES = MAX_MESSAGE_BYTES * 4 // 3 + 2**21
# A phone's connection is slow, so a body gains a second for each part of this size that has arrived.
_SLOWEST_BYTES_A_SECOND = 50_000


def routable_path(raw_path: bytes, query: bytes) -> str:
    """Decode the path except for `%2F` and `%25`, because a run's id can hold a slash. `Segment` decodes those."""
    try:
        segments = [unquote_to_bytes(segment).decode() for segment in raw_path.split(b"/")]
        readable = "\0" not in unquote_to_bytes(query).decode() and all(map(str.isprintable, segments))
    except UnicodeDecodeError:
        readable = False
    if not readable:
        raise ApiError(400, "The address holds a control character, or is not percent-encoded UTF-8.")
    return "/".join(segment.replace("%", "%25").replace("/", "%2F") for segment in segments)


async def read_body(request: Request, limit: int) -> bytes:
    files = f" A file may have {MAX_FILE_BYTES:,} bytes, and a message's files {MAX_MESSAGE_BYTES:,} in all."
    too_large = ApiError(413, f"The body is over {limit:,} bytes. Send less.{files * (limit == MAX_UPLOAD_BYTES)}")
    if int(request.headers.get("content-length", 0)) > limit:
        raise too_large
    body = bytearray()
    try:
        async with asyncio.timeout(_BODY_SECONDS) as timeout:
            due = timeout.when() or 0
            async for chunk in request.stream():
                body += chunk
                if len(body) > limit:
                    raise too_large
                timeout.reschedule(due + len(body) // _SLOWEST_BYTES_A_SECOND)
    except TimeoutError:
        raise ApiError(408, f"The body did not arrive in {_BODY_SECONDS} seconds. Send it again.") from None
    return bytes(body)


def checked_json(body: bytes) -> bytes:
    if body := body.removeprefix(codecs.BOM_UTF8).strip():
        try:
            found = json_problem(from_json(body))
        except ValueError as error:
            found = "is nested too deeply" if "recursion" in str(error) else f"is not JSON in UTF-8 ({error})"
        if found:
            raise ApiError(400, f"The body {found}. Send one plain JSON object.")
    return body
