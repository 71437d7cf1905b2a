"""The truth about the world: every execution of a write or an undo, in order."""

import threading
import time
from dataclasses import dataclass, replace

from tests.chaos.plans import OWNER, SETTLE, SIGNAL_BYTES, kind_of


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
    user: str = OWNER
    tenant: str | None = None
    result: dict | None = None
    """For an undo, what its hook was given as the result of the write."""

    @property
    def settles_at(self):
        return self.deadline + SETTLE


@dataclass(frozen=True)
class Execution:
    number: int
    at: float
    request: Request
    result_bytes: int = 0
    interrupted: bool = False
    """The tool's next request was refused, so the tool raised although this one had taken effect."""
    preview: str | None = None
    """What a preview of it would have said at that moment."""

    @property
    def undoable(self):
        """An undo needs the result. If the disk is full, and a person cannot send it either, the write must stay."""
        return self.request.op == "write" and bool(kind_of(self.request.tool).undo) and self.result_bytes < SIGNAL_BYTES

    @property
    def receipt(self):
        return {"number": self.number} | ({"previous": "x" * self.result_bytes} if self.result_bytes else {})


class Ledger:
    def __init__(self):
        self.executions = []
        self.requests = []
        """All that asked for a write or an undo, whether or not they were executed."""
        self.expired = []
        self.never_expire = set()
        """The refs whose requests are taken however late they come."""
        self.result_bytes = {}
        """By ref, how long the result of a write is."""
        self.changed = set()
        """The refs whose things somebody else has changed, so that their previews differ."""
        self.announced = {}
        """For each ask whose notice has been sent, whether the notice was accepted."""
        self.pauses = []
        """For each pause: its tenant, when `pause` returned, and when `unpause` was called."""
        self._lock = threading.Lock()

    def preview(self, request):
        if kind_of(request.tool).preview:
            return "It has changed." if request.ref in self.changed else "It is as it was."
        return None

    def execute(self, request, abandoned_at=None):
        """The execution that answers this request, or None if it came too late.

        The promise rests on no request landing after its settling time. A busy machine, or a freeze meant for another
        run, can break that by accident, so the ledger keeps the premise true. It never excuses a request that was
        begun past its deadline: not sending that one is the engine's job.

        The settling time counts from the deadline, or from `abandoned_at` if the tool was given an error before that.
        """
        kind = kind_of(request.tool)
        with self._lock:
            now = time.time()
            self.requests.append(request)
            settles_at = min(request.deadline, abandoned_at or request.deadline) + SETTLE
            if now > settles_at and request.begun <= request.deadline and request.ref not in self.never_expire:
                self.expired.append(request)
                return None
            honours_key = (kind.do if request.op == "write" else kind.undo) == "key"
            if honours_key and (earlier := self._newest(key=request.key)):
                return earlier
            size = self.result_bytes.get(request.ref, 0) if request.op == "write" else 0
            self.executions.append(
                Execution(len(self.executions) + 1, now, request, size, False, self.preview(request))
            )
            return self.executions[-1]

    def interrupt(self, request):
        with self._lock:
            made = self._newest(key=request.key)
            self.executions[made.number - 1] = replace(made, interrupted=True)

    def find(self, **fields):
        with self._lock:
            return self._newest(**fields)

    def _newest(self, **fields):
        return next((made for made in reversed(self.executions) if fields.items() <= vars(made.request).items()), None)
