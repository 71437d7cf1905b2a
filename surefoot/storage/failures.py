"""How errors become Temporal failures: encrypted if there is a key, unless they say that a task could not be read."""

import structlog
from pydantic import ValidationError
from temporalio.api.failure.v1 import Failure
from temporalio.converter import DefaultFailureConverter, PayloadConverter
from temporalio.exceptions import ApplicationError, FailureError

from surefoot.core.messages import WORKER_NOT_READY
from surefoot.storage import WorkerNotReady

# The SDK's words for an activity that it never began.
_UNREAD = "Failed decoding arguments"

log = structlog.get_logger("surefoot")


class Failures(DefaultFailureConverter):
    def to_failure(self, exception: BaseException, payload_converter: PayloadConverter, failure: Failure) -> None:
        cause = _obstacle(exception)
        unread = isinstance(exception, ApplicationError) and exception.message == _UNREAD
        if unread and _is_newer(exception.__cause__):
            cause = WorkerNotReady(
                "This was written by a newer version of Surefoot than this worker has. Upgrade the worker."
            )
        if cause is None or (isinstance(exception, FailureError) and not unread):
            super().to_failure(exception, payload_converter, failure)
            return
        # With no payload: what a worker with the wrong key encrypts, the others cannot read.
        failure.message = str(cause)
        failure.application_failure_info.SetInParent()
        # The type says that it never began. The same error could come from encoding the report of a finished write.
        if unread:
            log.error("This worker cannot read an activity, and hands it back.", cause=str(cause))
            failure.application_failure_info.type = WORKER_NOT_READY


class EncryptedFailures(Failures):
    def __init__(self) -> None:
        super().__init__(encode_common_attributes=True)


def _is_newer(error: BaseException | None) -> bool:
    """Whether it names a kind of entry, a value or a field of the request that this release does not know."""
    unknown = ("union_tag_invalid", "literal_error", "extra_forbidden")
    return isinstance(error, ValidationError) and any(each["type"] in unknown for each in error.errors())


def _obstacle(error: BaseException | None) -> BaseException | None:
    for _ in range(5):
        if error is None or isinstance(error, WorkerNotReady):
            return error
        error = error.__cause__
    return None
