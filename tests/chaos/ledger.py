"""The truth about the world: every execution of a write or an undo, in order."""

import threading
import time
from dataclasses import dataclass

from tests.chaos.plans import SETTLE, kind_of


@dataclass(frozen=True)
class Request:
    op: str
    run: str
    tool: str
    ref: str
    amount: int
    key: str = ""
    pid: int = 0
    begun: float = 0
    deadline: float = 0

    @property
    def settles_at(self):
        return self.deadline + SETTLE


@dataclass(frozen=True)
class Execution:
    number: int
    at: float
    request: Request

    @property
    def receipt(self):
        return {"number": self.number}


class Ledger:
    def __init__(self):
        self.executions = []
        self.requests = []
        """All that asked for a write or an undo, whether or not they were executed."""
        self.expired = []
        self.never_expire = set()
        """The refs whose requests are taken however late they come."""
        self._lock = threading.Lock()

    def execute(self, request):
        """The execution that answers this request, or None if it came too late.

        The promise rests on no request landing after its settling time. A busy machine, or a freeze meant for another
        run, can break that by accident, so the ledger keeps the premise true. It never excuses a request that was
        begun past its deadline: not sending that one is the engine's job.
        """
        kind = kind_of(request.tool)
        with self._lock:
            now = time.time()
            self.requests.append(request)
            if now > request.settles_at and request.begun <= request.deadline and request.ref not in self.never_expire:
                self.expired.append(request)
                return None
            honours_key = (kind.do if request.op == "write" else kind.undo) == "key"
            if honours_key and (earlier := self._first(key=request.key)):
                return earlier
            self.executions.append(Execution(len(self.executions) + 1, now, request))
            return self.executions[-1]

    def find(self, **fields):
        with self._lock:
            return self._first(**fields)

    def _first(self, **fields):
        return next((made for made in self.executions if fields.items() <= vars(made.request).items()), None)
