"""What a set of scenarios came to."""

from collections import Counter, defaultdict
from dataclasses import dataclass

from tests.chaos.checker import RULES, Story, Violation
from tests.chaos.ledger import Ledger
from tests.chaos.plans import Fault

_SHOWN = 20


@dataclass(frozen=True)
class Report:
    stories: list[Story]
    aimed: list[Fault]
    ledger: Ledger
    violations: list[Violation]
    workers: int
    crashes: int
    seconds: float

    @property
    def landed(self):
        return Counter(fault.name for fault in self.aimed if fault.landed)

    @property
    def shared(self):
        """How many runs had their writes and undos sent by more than one worker."""
        senders = defaultdict(set)
        for request in self.ledger.requests:
            senders[request.run].add(request.pid)
        return sum(len(pids) > 1 for pids in senders.values())

    def __str__(self):
        everyone = [member for story in self.stories for member in story.family]
        events = [event for story in everyone for event in story.trace]
        ends = Counter(story.run["stop_reason"] or story.run["status"] for story in self.stories)
        made = Counter(execution.request.op for execution in self.ledger.executions)
        settled = Counter(event["source"] for event in events if event.get("source") in ("reconcile", "person"))
        doubted = sum(event["event"] == "doubted" for event in events)
        broken, landed = Counter(violation.rule for violation in self.violations), self.landed
        lines = [
            f"{len(self.stories)} runs in {self.seconds:.0f} s: {_listed(ends)}",
            f"{len(everyone) - len(self.stories)} children, and {sum(story.rollovers for story in everyone)} rollovers",
            f"{made['write']} writes and {made['undo']} undos were executed",
            f"{doubted} attempts ended in doubt; found to have happened, by: {_listed(settled)}",
            f"{len(self.ledger.expired)} requests came after their settling time by accident, and were turned away",
            f"{self.workers} workers, of which {self.crashes} exited unasked; {self.shared} runs used more than one",
            f"{landed.total()} faults landed, of {len(self.aimed)} aimed",
            *(f"{landed[name]:6}  {name}" for name in sorted({fault.name for fault in self.aimed})),
            f"{len(self.violations)} violations",
            *(f"{broken[rule]:6}  {rule}" for rule in RULES),
            *(f"{found.run}: {found.rule}. {found.detail}" for found in self.violations[:_SHOWN]),
        ]
        return "\n".join(lines)


def _listed(counts):
    return ", ".join(f"{name} {count}" for name, count in counts.most_common()) or "none"
