"""Turns every error into `{"detail": "cause and remedy"}` with a suitable HTTP status."""

from typing import Any

from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse

from surefoot.core.base import truncate
from surefoot.core.errors import (
    NoRecord,
    NotPermitted,
    RecordBehind,
    RunIdTaken,
    RunNotFound,
    SurefootError,
    TemporalUnavailable,
    WriteInDoubt,
)
from surefoot.storage import WorkerNotReady
from surefoot.storage.database.engine import DatabaseUnavailable

_STATUSES = {
    NotPermitted: 403,
    RunNotFound: 404,
    RunIdTaken: 409,
    WriteInDoubt: 409,
    TemporalUnavailable: 503,
    WorkerNotReady: 503,
    NoRecord: 503,
    RecordBehind: 503,
    DatabaseUnavailable: 503,
}
_MEANINGS = {
    400: "The address or the body cannot be read.",
    401: "No valid token.",
    403: "The caller may not do this.",
    404: "There is no such run.",
    409: "The id is taken by another request, or a write is in doubt.",
    413: "The body is too large.",
    422: "A parameter or a field is not valid.",
    429: "Too many streams are open.",
    503: "Temporal does not answer, or the server lacks its access file, its database or an encryption key.",
}


class Problem(BaseModel):
    detail: str


class ApiError(HTTPException):
    """An error that Surefoot raised, unlike the router's own 404 and 405."""


def documented(*statuses: int) -> dict[int | str, dict[str, Any]]:
    return {status: {"model": Problem, "description": _MEANINGS[status]} for status in statuses}


async def error_response(request: Request, error: Exception) -> JSONResponse:
    headers: dict[str, str] = {}
    if isinstance(error, HTTPException):
        status, detail = error.status_code, error.detail
        headers |= error.headers or {}
        if not isinstance(error, ApiError) and status in (404, 405):
            detail = f"There is no {request.method} {request.scope['path']}. /openapi.json lists the routes."
    elif isinstance(error, RequestValidationError):
        status, detail = 422, f"The request is not valid: {'; '.join(map(_problem, error.errors()[:8]))}."
    elif isinstance(error, SurefootError):
        status, detail = next((code for kind, code in _STATUSES.items() if isinstance(error, kind)), 422), str(error)
    else:
        status, detail = 500, "The server met an error that it did not expect. Its log has the details."
    if status in (429, 503):
        headers["Retry-After"] = "5"
    return JSONResponse({"detail": truncate(detail, 3000)}, status, headers)


def _problem(item: dict[str, Any]) -> str:
    where = truncate(".".join(map(str, item["loc"][1:] or item["loc"])), 120)
    if item["type"] == "extra_forbidden":
        return (
            f"{where}: {'the name comes from the token; leave it out' if where == 'by' else 'there is no such field'}"
        )
    if where == "body":
        return (
            item["msg"].removeprefix("Value error, ")
            if item["type"] == "value_error"
            else "the body must be one JSON object"
        )
    return f"{where}: {item['msg'].removeprefix('Value error, ')}"
