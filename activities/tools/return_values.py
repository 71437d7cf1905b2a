"""Turns the return value of a tool or a hook into a report. An ambiguous value gets the safer meaning."""

import time
from typing import cast

import structlog
from pydantic import BaseModel

from surefoot.activities.failures import failure, from_result, from_returned_object, from_write_result
from surefoot.activities.tools.previews import preview_of
from surefoot.activities.values.canonical import canonical
from surefoot.activities.values.results import pack
from surefoot.activities.values.to_json import jsonable, jsonable_for_hooks
from surefoot.authoring.change import Change
from surefoot.authoring.outcomes import NOT_HAPPENED
from surefoot.authoring.tool_implementation import ToolImplementation
from surefoot.core.approvers import MAX_APPROVERS
from surefoot.core.base import Json, compact_json, digest, truncate
from surefoot.core.calls import ToolResult
from surefoot.core.messages import Part, Report
from surefoot.storage.store import Store

log = structlog.get_logger("surefoot")


def report_for(
    tool: ToolImplementation, part: Part, value: object, store: Store, written: ToolResult | None = None, run: str = ""
) -> Report:
    """`written` is the result of the write, for a hook that runs after it."""
    if part == "verify" and written and _is_record_of(value, written.value):
        return Report()
    # If the result turns out to be bad, the `settle` time counts from now, because the function has ended.
    return _interpret(tool, part, value, store, run).model_copy(update={"deadline": time.time()})


def _interpret(tool: ToolImplementation, part: Part, value: object, store: Store, run: str) -> Report:
    returns = tool.signature.returns
    match part:
        case "check" | "verify" if _passes(value, truthy=part in tool.hooks and tool.hooks[part].truthy):
            return Report()
        case "check" if _is_no(value) or isinstance(value, str):
            return _failed("refused", value if isinstance(value, str) and value else "The tool's check refused it.")
        case "check" | "verify":
            if not (_is_no(value) or isinstance(value, str)):
                hint = f"A {part} passes by returning None or True. To accept any true value, pass truthy=True."
                log.info("objected", tool=tool.name, part=part, returned=type(value).__name__, hint=hint)
            said = repr(value) if isinstance(value, BaseException) else compact_json(jsonable(value))
            rule = "" if _is_no(value) else ", and neither True nor None"
            return _failed("refused", f"Its {part} hook returned {said}{rule}.")
        case "approval":
            if isinstance(value, bool) or (isinstance(value, str) and value):
                value = truncate(value, 200) if isinstance(value, str) else value
                return Report(result=ToolResult(value=jsonable(value)))
            roles = list(value) if isinstance(value, list | tuple) else []
            if 0 < len(roles) <= MAX_APPROVERS and all(isinstance(role, str) and role for role in roles):
                return Report(result=ToolResult(value=[truncate(role, 200) for role in jsonable(roles)]))
            return _failed("bad_result", f"It returned {value!r}. Return True, False, a role or a list of roles.")
        case "preview" if isinstance(value, Change | str):
            return Report(result=ToolResult(value=preview_of(value).model_dump()))
        case "preview":
            return _failed("bad_result", f"It returned a {type(value).__name__}. Return a Change or text.")
        case "once":
            return _once_key(value)
        case "reconcile" | "undo_reconcile" if value is NOT_HAPPENED:
            return _failed("not_happened", "It did not happen.")
        case "reconcile" | "undo_reconcile" if value is None or _is_no(value):
            return _failed("unsure", f"It returned {value!r}, and neither the result nor NOT_HAPPENED.")
        case "reconcile" if value is True and returns is not bool:
            return Report(result=ToolResult(absent=True))
        case "undo" if value is False:
            return _failed("error", "The undo returned False.")
        case _ if tool.detect_errors and (error := from_returned_object(value)):
            return Report(failure=error)
        case "undo" if tool.detect_errors:
            value = jsonable(value)
            if error := from_result(value) or from_write_result(value):
                return Report(failure=error)
    return Report(
        result=pack(value, store, run, is_write=tool.policy.writes),
        typed=type(value) is returns and hasattr(value, "model_dump"),
    )


def _once_key(value: object) -> Report:
    if value is None or value == "":
        return _failed("refused", f"The tool's once hook returned {value!r}, which is no key.")
    if jsonable_for_hooks(value)[1] == "lossy" and not isinstance(value, str):
        return _failed("refused", "The tool's once hook returned a key that has no JSON form. Return text or numbers.")
    # A claim's workflow id comes from the key, so the key's JSON must stay the same in every release.
    written = jsonable(_without_computed_fields(value), row_names=False)
    key, normal = (
        each if len(compact_json(each)) <= 1000 else digest(each) for each in (written, jsonable(canonical(value)))
    )
    return Report(result=ToolResult(value=key), identity=None if digest(key) == digest(normal) else digest(normal))


def _without_computed_fields(key: object) -> object:
    if type(key) in (list, tuple):
        return [_without_computed_fields(each) for each in cast(list[object], key)]
    return key.model_dump(mode="json", by_alias=True, round_trip=True) if isinstance(key, BaseModel) else key


def _passes(value: object, *, truthy: bool) -> bool:
    """By default only True and None pass, because a list of problems or an exception is a true value too."""
    if value is None or value is True:
        return True
    if truthy:
        return not (_is_no(value) or isinstance(value, str))
    # NumPy has a boolean type of its own.
    return type(value).__name__ in ("bool", "bool_") and bool(value)


def _is_record_of(value: object, result: Json) -> bool:
    """Whether a `verify` hook returned the record that the write made. That counts as a pass."""
    record = None if isinstance(value, str | BaseException) else jsonable(value)
    if not isinstance(record, dict) or not result or from_result(record) or from_write_result(record):
        return False
    return result.items() <= record.items() if isinstance(result, dict) else record.get("id") == result


def _is_no(value: object) -> bool:
    try:
        return value is not None and not value
    except (TypeError, ValueError):
        return False


def _failed(code: str, message: str) -> Report:
    return Report(failure=failure(code, message))
