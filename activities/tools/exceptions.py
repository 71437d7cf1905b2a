"""Turns an exception from a tool or a hook into a report."""

import time
import traceback
from json import JSONDecodeError

import structlog
from pydantic import ValidationError

from surefoot.activities.failures import failure, from_exception
from surefoot.authoring.outcomes import Kind, NotYet, ToolError, has_explicit_kind
from surefoot.authoring.tool_implementation import ToolImplementation
from surefoot.core import messages as m
from surefoot.core.base import sanitize_text
from surefoot.core.calls import Failure, errors_hint
from surefoot.core.masking import hide_values, secrets_in
from surefoot.environment.redaction import redact

log = structlog.get_logger("surefoot")


def report_for_exception(
    tool: ToolImplementation, part: m.Part, invocation: m.Invocation, error: Exception
) -> m.Report:
    cause = _classify(tool, error, writing=invocation.settle is not None)
    if not isinstance(error, ToolError | NotYet) and not _declared_kind(tool, error):
        secrets = secrets_in(invocation.arguments, tool.policy.secret_arguments)
        trace = redact(hide_values(sanitize_text("".join(traceback.format_exception(error))), secrets))
        hint = {"hint": errors_hint(cause.exception)} if cause.exception else {}
        log.warning("raised", tool=tool.name, part=part, exception=trace, **hint)
    if cause.code == "not_yet" and part not in ("check", "verify", "reconcile", "undo_reconcile"):
        cause = failure("error", f"NotYet is only for check, verify and reconcile hooks. {cause.message}")
    # The function has ended, so the `settle` time counts from now and not from the attempt's deadline.
    return m.Report(failure=cause, deadline=time.time())


def _classify(
    tool: ToolImplementation, error: BaseException, *, writing: bool, outer: tuple[BaseException, ...] = ()
) -> Failure:
    cause = from_exception(error)
    if not isinstance(error, ToolError | NotYet):
        kind = _declared_kind(tool, error)
        return cause.model_copy(update={"code": kind, "inferred": False, "exception": None}) if kind else cause
    wrapped = error.__cause__ or error.__context__
    # `except Exception as error: raise ToolError(str(error))` must not turn a timeout into "nothing changed".
    if (
        not (writing and wrapped and isinstance(error, ToolError))
        or has_explicit_kind(error)
        or wrapped in (error, *outer)
    ):
        return cause
    inner = _classify(tool, wrapped, writing=writing, outer=(error, *outer))
    if inner.changed_nothing:
        return cause.model_copy(update={"inferred": inner.inferred})
    why = f"It was raised while handling {type(wrapped).__name__}, and has no kind= to say that nothing changed."
    return failure(inner.code, f"{cause.message} {why}", cause.advice, cause.retry_after)


def _declared_kind(tool: ToolImplementation, error: BaseException) -> Kind | None:
    classes = type(error).__mro__
    # These are ValueErrors, but come after the request was sent, so {ValueError: "refused"} must not match them.
    if tool.policy.writes and isinstance(error, JSONDecodeError | UnicodeDecodeError | ValidationError):
        classes = classes[: classes.index(ValueError)]
    return next((tool.errors[each] for each in classes if each in tool.errors), None)
