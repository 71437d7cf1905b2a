"""Temporal's codec server protocol, by which its Web UI shows encrypted payloads."""

from collections.abc import Awaitable, Callable, Sequence
from typing import Any
from urllib.parse import urlsplit

from fastapi import APIRouter
from google.protobuf import json_format
from pydantic import BaseModel
from temporalio.api.common.v1 import Payload
from temporalio.api.common.v1 import Payloads as Wire

from surefoot.client.client import internals
from surefoot.core.errors import SurefootError
from surefoot.web.callers import EVERY
from surefoot.web.errors import ApiError, documented
from surefoot.web.parameters import VIEW, CallerDep, ClientDep

PREFIX = "/codec"
ROLE = "codec"
MAX_BODY_BYTES = 8 * 1_048_576
_LOOPBACK = ("localhost", "127.0.0.1")

router = APIRouter(prefix=PREFIX, tags=["codec"], dependencies=VIEW, responses=documented(413))


class Payloads(BaseModel):
    payloads: list[dict[str, Any]] = []


def origins(ui: str | None) -> set[str]:
    """The values that a browser may send as `Origin` for Temporal's Web UI."""
    parts = urlsplit((ui or "").lower())
    if not parts.hostname:
        return set()
    place = parts.netloc.rpartition("@")[2].removesuffix(":443" if parts.scheme == "https" else ":80")
    hosts = _LOOPBACK if parts.hostname in _LOOPBACK else (parts.hostname,)
    return {f"{parts.scheme}://{place.replace(parts.hostname, host)}" for host in hosts}


def cors(origin: str) -> dict[str, str]:
    return {
        "Access-Control-Allow-Origin": origin,
        "Access-Control-Allow-Credentials": "true",
        "Access-Control-Allow-Methods": "POST",
        "Access-Control-Allow-Headers": "Authorization, Authorization-Extras, Content-Type, X-Namespace",
        "Access-Control-Max-Age": "600",
        "Vary": "Origin",
    }


@router.post("/decode")
async def decode(body: Payloads, client: ClientDep, caller: CallerDep) -> Payloads:
    """Needs `view` and the role `codec`: a payload holds the secret fields that every other route masks.

    A bound token is refused, because a payload does not say whose it is.
    """
    caller.need_role(ROLE, "decrypt payloads")
    codec = internals(client).temporal.data_converter.payload_codec
    return await _apply_codec(codec.decode if codec else None, body)


@router.post("/encode")
async def encode(body: Payloads, client: ClientDep, caller: CallerDep) -> Payloads:
    """Needs `view`, `start`, `approve` and every role: a signal made with it can approve anything, in any name."""
    caller.need("start", "encrypt payloads")
    caller.need("approve", "encrypt payloads")
    caller.need_role(EVERY, "encrypt payloads")
    codec = internals(client).temporal.data_converter.payload_codec
    return await _apply_codec(codec.encode if codec else None, body)


async def _apply_codec(
    step: Callable[[Sequence[Payload]], Awaitable[list[Payload]]] | None, body: Payloads
) -> Payloads:
    try:
        payloads = list(json_format.ParseDict(body.model_dump(), Wire(), ignore_unknown_fields=True).payloads)
    except json_format.ParseError:
        raise ApiError(422, "Those are not Temporal payloads. Each has `metadata` and `data`, in base64.") from None
    try:
        payloads = await step(payloads) if step else payloads
    except SurefootError as error:  # The caller chose the payloads, so even a missing key is a 422.
        raise ApiError(422, str(error)) from None
    return Payloads.model_validate(json_format.MessageToDict(Wire(payloads=payloads)))
