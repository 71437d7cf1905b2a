"""Classifies an exception, or a result that reports an error, as a `Failure`."""

import contextlib
import re
import subprocess
from datetime import timedelta
from typing import Any, TypeGuard, cast, get_args

from temporalio.exceptions import ApplicationError, ApplicationErrorCategory

from surefoot.activities.values.to_json import is_http_response, jsonable
from surefoot.authoring.outcomes import KIND_OF_STATUS, Kind, NotYet, ToolError
from surefoot.core.base import Json, compact_json, sanitize_text, truncate
from surefoot.core.calls import Failure
from surefoot.environment.redaction import redact
from surefoot.environment.retry_after import retry_after

_STATUS_FIELDS = ("status_code", "status", "code")
_MAX_WAIT = 3600
_NETWORK_ERROR_NAME = re.compile("OSError|Timeout|Connect|Transport|Network|Operational|Decode")


class EngineError(ApplicationError):
    """An error that the engine made, with secrets removed. A user's own `ApplicationError` gets no such trust."""


def failure(code: str, message: str, advice: str = "", retry_after: float | None = None, **fields: Any) -> Failure:
    return Failure(code=code, message=_safe(message), advice=_safe(advice), retry_after=retry_after, **fields)


def from_exception(error: BaseException) -> Failure:
    if isinstance(error, ToolError):
        return failure(error.kind, str(error), error.advice, error.retry_after)
    if isinstance(error, NotYet):
        return failure("not_yet", str(error), retry_after=error.after)
    try:
        message = f"{type(error).__name__}: {error}".removesuffix(": ")
        if from_status := _from_status(error, message):
            return from_status
        # `exception` adds a hint to list the class in `errors=`. That would be unsafe for a timeout or a lost
        # connection, because the write may have been applied.
        is_network_error = any(_NETWORK_ERROR_NAME.search(each.__name__) for each in type(error).__mro__)
        code = "timeout" if isinstance(error, TimeoutError) else "error"
        return failure(code, message, exception=None if is_network_error else type(error).__name__)
    except Exception:
        return failure("error", type(error).__name__)


def from_result(value: Json) -> Failure | None:
    """A result such as {"error": ...}. It is a definite refusal only if it names a kind or a 4xx status."""
    error = value.get("error") if isinstance(value, dict) else None
    if not error:
        return None
    parts = [error, value] if isinstance(error, dict) else [value]
    said = [part.get(field) for part in parts for field in ("kind", *_STATUS_FIELDS)]
    message = f"The tool returned an error: {compact_json(value)}"
    for each in said:
        if isinstance(each, str) and each in get_args(Kind):
            return failure(each, message)
        if _is_status(each):
            return _for_status(each, message)
    return failure("bad_result", message)


def from_returned_object(value: object) -> Failure | None:
    """An HTTP response or a finished process that reports a failure, and was returned instead of raised."""
    if isinstance(value, subprocess.CompletedProcess) and value.returncode:
        output = value.stderr.decode(errors="replace") if isinstance(value.stderr, bytes) else value.stderr or ""
        return failure("bad_result", f"The process exited with {value.returncode}. {output[-500:]}".strip())
    if is_http_response(value) and _is_status(status := cast(Any, value).status_code):
        body = compact_json(jsonable(value)["body"])[:500]
        return _for_status(status, f"The service answered {status}: {body}", retry_after(cast(Any, value).headers))
    return None


def from_write_result(value: Json) -> Failure | None:
    """A result such as {"ok": false}. From a write it is a failure. From a read it is only data."""
    if not isinstance(value, dict):
        return None
    is_graphql_error = value.get("errors") and value.get("data", True) is None
    if not (value.get("ok") is False or value.get("success") is False or is_graphql_error):
        return None
    return failure("refused", f"The tool reported a failure: {compact_json(value)}", inferred=True)


def retryable(cause: Failure) -> EngineError:
    """The failure as an error that Temporal retries. Raise it `from None`: a cause's text could hold a secret."""
    return EngineError(
        cause.message,
        cause,
        type=cause.code,
        next_retry_delay=None if cause.retry_after is None else timedelta(seconds=max(cause.retry_after, 0.001)),
        category=ApplicationErrorCategory.BENIGN,
    )


def final(cause: Failure) -> EngineError:
    return EngineError(
        cause.message, cause, type=cause.code, non_retryable=True, category=ApplicationErrorCategory.BENIGN
    )


def _from_status(error: BaseException, message: str) -> Failure | None:
    """Finds the HTTP status, which httpx, requests, aiohttp, urllib and vendors' SDKs each keep in another place."""
    response = getattr(error, "response", None)
    places = [getattr(response, "status_code", None), getattr(error, "status_code", None)]
    if hasattr(error, "headers"):
        places += [getattr(error, "status", None), getattr(error, "code", None)]
    status = next(filter(_is_status, places), None)
    if status is None:
        return None
    headers = getattr(response, "headers", None) or getattr(error, "headers", None) or {}
    with contextlib.suppress(Exception):
        message = f"{message.splitlines()[0]}: {response.text[:500]}".removesuffix(": ")  # type: ignore[union-attr]
    return _for_status(status, message, retry_after(headers))


def _is_status(value: object) -> TypeGuard[int]:
    return isinstance(value, int) and 400 <= value < 600


def _for_status(status: int, message: str, wait: float | None = None) -> Failure:
    code = KIND_OF_STATUS.get(status, "refused" if status < 500 else "error")
    cause = failure(code, message, retry_after=wait and min(wait, _MAX_WAIT))
    return cause.model_copy(update={"inferred": cause.changed_nothing})


def _safe(text: str) -> str:
    # Redact before truncating. Half of a secret would not be recognised, and would stay in the text.
    return truncate(redact(sanitize_text(text[:20_000])), 2000)
