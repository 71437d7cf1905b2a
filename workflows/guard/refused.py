"""How a call ends without a result."""

from surefoot.core.calls import Failure
from surefoot.core.state import Call

STOPPED = Failure(code="not_run", message="The run was stopped first.")
WITHDRAWN = Failure(code="withdrawn", message="It was withdrawn, and changed nothing.")


class Refused(Exception):
    """Ends a call with no result. For a write, it is raised only when the write is known not to have happened."""

    def __init__(self, failure: Failure) -> None:
        super().__init__(failure.message)
        self.failure = failure


def if_withdrawn(call: Call) -> Failure | None:
    return WITHDRAWN if call.withdrawn else None


def refuse_if(failure: Failure | None) -> None:
    if failure:
        raise Refused(failure)
