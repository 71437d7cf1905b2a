"""Reads a request's address and body, within limits, before any route sees them."""

import asyncio
import codecs
from urllib.parse import unquote_to_bytes

from pydantic_core import from_json
from starlette.requests import Request

from surefoot.core.base import json_problem
from surefoot.web.errors import ApiError

_BODY_SECONDS = 30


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
    too_large = ApiError(413, f"The body is over {limit:,} bytes. Send less.")
    if int(request.headers.get("content-length", 0)) > limit:
        raise too_large
    body = bytearray()
    try:
        async with asyncio.timeout(_BODY_SECONDS):
            async for chunk in request.stream():
                body += chunk
                if len(body) > limit:
                    raise too_large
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
