"""The exception that ends a call."""

from surefoot.core.entries import Failure


class Refused(Exception):
    """Ends a call with no result."""

    def __init__(self, failure: Failure) -> None:
        super().__init__(failure.message)
        self.failure = failure
