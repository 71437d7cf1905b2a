"""Converts errors to Temporal failures. With a key they are encrypted, except "this worker cannot read the task"."""

import structlog
from pydantic import ValidationError
from temporalio.api.failure.v1 import Failure
from temporalio.converter import DefaultFailureConverter, PayloadConverter
from temporalio.exceptions import ApplicationError, FailureError

from surefoot.core.messages import WORKER_NOT_READY
from surefoot.storage import WorkerNotReady

# The SDK fails an activity with this message when it cannot decode the input, so the activity never started.
_UNDECODED = "Failed decoding arguments"

log = structlog.get_logger("surefoot")


class FailureConverter(DefaultFailureConverter):
    def to_failure(self, exception: BaseException, payload_converter: PayloadConverter, failure: Failure) -> None:
        cause = _not_ready_cause(exception)
        undecoded = isinstance(exception, ApplicationError) and exception.message == _UNDECODED
        if undecoded and _is_from_newer_release(exception.__cause__):
            cause = WorkerNotReady(
                "This was written by a newer version of Surefoot than this worker has. Upgrade the worker."
            )
        if cause is None or (isinstance(exception, FailureError) and not undecoded):
            super().to_failure(exception, payload_converter, failure)
            return
        # Attach no payload: if this worker has the wrong key, the other workers could not decrypt it.
        failure.message = str(cause)
        failure.application_failure_info.SetInParent()
        # This type promises that the activity never started. So it is not set when the same error comes from encoding
        # the result of a finished write.
        if undecoded:
            log.error("This worker cannot read an activity, and hands it back.", cause=str(cause))
            failure.application_failure_info.type = WORKER_NOT_READY


class EncryptingFailureConverter(FailureConverter):
    def __init__(self) -> None:
        super().__init__(encode_common_attributes=True)


def _is_from_newer_release(error: BaseException | None) -> bool:
    """Whether the input has an entry type, a value or a request field that this release does not know."""
    unknown = ("union_tag_invalid", "literal_error", "extra_forbidden")
    return isinstance(error, ValidationError) and any(each["type"] in unknown for each in error.errors())


def _not_ready_cause(error: BaseException | None) -> BaseException | None:
    for _ in range(5):
        if error is None or isinstance(error, WorkerNotReady):
            return error
        error = error.__cause__
    return None
