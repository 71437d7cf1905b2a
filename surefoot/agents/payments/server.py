"""The service's HTTP API, with the faults that a test or a demo can ask for.

docs/reference/agents/refund.md lists the routes.
"""

import asyncio
import contextlib
import functools
import inspect
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, Field, ValidationError
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from surefoot.agents.payments.service import Service, transaction

# The method and path of each operation, which is a method of `Service`.
_ROUTES = {
    "order": ("GET", "/orders/{id}"),
    "accounts": ("GET", "/accounts"),
    "refunds": ("GET", "/refunds"),
    "invoices": ("GET", "/invoices"),
    "notices": ("GET", "/notices"),
    "ledger": ("GET", "/ledger"),
    "refund": ("POST", "/refunds"),
    "reverse": ("POST", "/refunds/{id}/reverse"),
    "invoice": ("POST", "/invoices"),
    "void": ("POST", "/invoices/{id}/void"),
    "notice": ("POST", "/notices"),
}


class Fault(BaseModel, extra="forbid"):
    """Applies to the next `times` requests for one operation. `fail` answers 503 without acting."""

    operation: str
    kind: Literal["delay_before", "delay_after", "drop_reply", "fail"]
    seconds: float = Field(0, ge=0, le=86400)
    times: int = Field(1, ge=1)


def create_app(database: Path) -> Starlette:
    faults: list[Fault] = []
    faults_removed = asyncio.Event()

    async def set_faults(request: Request) -> Response:
        if request.method == "DELETE":
            faults.clear()
            faults_removed.set()
            faults_removed.clear()
        elif (fault := Fault(**await _fields(request))).operation in _ROUTES:
            faults.append(fault)
        else:
            raise HTTPException(422, f"POST a fault for one of these operations: {', '.join(_ROUTES)}.")
        return JSONResponse({})

    async def delay(fault: Fault | None, kind: str) -> None:
        if fault and fault.kind == kind:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(fault.seconds):
                    await faults_removed.wait()

    async def operate(name: str, request: Request) -> Response:
        operation, fields = getattr(Service, name), await _fields(request)
        try:
            inspect.signature(operation).bind(None, **fields)
        except TypeError as error:
            raise HTTPException(422, f"The request does not fit {name}: {error}.") from None
        if not all(isinstance(value, str) for value in fields.values()):
            raise HTTPException(422, "Every field is a string, amounts too.")
        if fault := next((each for each in faults if each.operation == name and each.times), None):
            fault.times -= 1
        kind = fault and fault.kind
        if kind == "fail":
            raise HTTPException(503, "The service is failing, as it was told to.")
        await delay(fault, "delay_before")
        with transaction(database) as db:
            result = operation(Service(db), **fields)
        await delay(fault, "delay_after")
        # uvicorn closes the connection when a response is shorter than its Content-Length.
        return Response(headers={"Content-Length": "1"}) if kind == "drop_reply" else JSONResponse(result)

    routes = [Route(path, functools.partial(operate, name), methods=[verb]) for name, (verb, path) in _ROUTES.items()]
    routes.append(Route("/faults", set_faults, methods=["POST", "DELETE"]))
    return Starlette(routes=routes, exception_handlers={HTTPException: _refuse, ValidationError: _refuse})


async def _fields(request: Request) -> dict[str, Any]:
    if request.method != "POST":
        return {**request.query_params, **request.path_params}
    # Require JSON's own content type, because any web page can post a form to a loopback port.
    is_json = request.headers.get("content-type", "").startswith("application/json")
    with contextlib.suppress(ValueError):
        if is_json and isinstance(body := await request.json(), dict):
            return body | request.path_params
    raise HTTPException(400, "Send one JSON object, as application/json.")


def _refuse(request: Request, error: Any) -> Response:
    if isinstance(error, ValidationError):
        return JSONResponse({"message": str(error)}, 422)
    message = f"There is no {request.method} {request.url.path}." if error.detail == "Not Found" else error.detail
    return JSONResponse({"message": message}, error.status_code)
