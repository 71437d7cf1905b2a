"""Faults that a test or a demo asks the service to have."""

import threading
from dataclasses import dataclass, field
from typing import Literal, get_args

Kind = Literal["delay_before", "delay_after", "drop_reply", "fail"]


@dataclass
class Fault:
    """Befalls the next `times` requests for one operation. `fail` answers 503 without acting."""

    operation: str
    kind: Kind
    seconds: float = 0
    times: int = 1
    lifted: threading.Event = field(default_factory=threading.Event, init=False)

    def __post_init__(self) -> None:
        if self.kind not in get_args(Kind):
            raise ValueError(f"A fault's kind is one of: {', '.join(get_args(Kind))}.")
        if not (0 <= self.seconds <= 86400 and self.times >= 1):
            raise ValueError("A fault's seconds are from 0 to 86400, and its times 1 or more.")


class Faults:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._faults: list[Fault] = []

    def add(self, fault: Fault) -> None:
        with self._lock:
            self._faults.append(fault)

    def take(self, operation: str) -> Fault | None:
        with self._lock:
            fault = next((fault for fault in self._faults if fault.operation == operation and fault.times > 0), None)
            if fault:
                fault.times -= 1
            return fault

    def lift(self) -> None:
        """Forget them all, and let delayed requests go on."""
        with self._lock:
            while self._faults:
                self._faults.pop().lifted.set()
