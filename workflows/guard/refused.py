"""How a call ends without a result."""

from surefoot.core.entries import Failure

STOPPED = Failure(code="not_run", message="The run was stopped first.")


class Refused(Exception):
    """Ends a call with no result. For a write, it is raised only when the write is known not to have happened."""

    def __init__(self, failure: Failure) -> None:
        super().__init__(failure.message)
        self.failure = failure


def refuse_if(failure: Failure | None) -> None:
    if failure:
        raise Refused(failure)
