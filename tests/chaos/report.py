"""What a set of scenarios came to. Its `Tally` can be saved, and added to those of other seeds."""

import json
import os
from collections import Counter, defaultdict
from dataclasses import dataclass, field

from tests.chaos.checker import RULES, Story, Violation
from tests.chaos.ledger import Ledger
from tests.chaos.plans import Scenario

_SHOWN = 20


@dataclass
class Tally:
    counts: dict[str, Counter] = field(default_factory=lambda: defaultdict(Counter))
    """By the heading under which they are shown."""
    violations: list[str] = field(default_factory=list)

    @property
    def landed(self):
        return self.counts["Faults that landed, by kind"].total()

    def add(self, other):
        for heading, counts in other.counts.items():
            self.counts[heading].update(counts)
        self.violations += other.violations

    def save(self, path):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(vars(self), indent=1))

    @classmethod
    def load(cls, path):
        tally = cls()
        tally.add(cls(**json.loads(path.read_text())))
        return tally

    def __str__(self):
        lines = []
        for heading, counts in self.counts.items():
            lines += [heading, *(f"{count:7}  {name}" for name, count in counts.items())] if counts else []
        last = f"{self.landed} faults landed, and {len(self.violations)} violations were found."
        return "\n".join([*lines, *self.violations[:_SHOWN], last])


@dataclass(frozen=True)
class Report:
    stories: list[Story]
    scenarios: list[Scenario]
    ledger: Ledger
    violations: list[Violation]
    workers: int
    own_exits: list[int]
    old_pids: set[int]
    """Those of the workers of 0.1."""
    seconds: float

    @property
    def aimed(self):
        return [fault for scenario in self.scenarios for fault in scenario.faults]

    @property
    def landed(self):
        return Counter(fault.name for fault in self.aimed if fault.landed)

    @property
    def shared(self):
        """How many runs had their writes and undos sent by more than one worker."""
        return sum(len(pids) > 1 for pids in self._senders())

    def _senders(self):
        senders = defaultdict(set)
        for request in self.ledger.requests:
            senders[request.run].add(request.pid)
        return senders.values()

    def tally(self):
        everyone = [member for story in self.stories for member in story.family]
        events = [event for story in everyone for event in story.trace]
        made = Counter(execution.request.op for execution in self.ledger.executions)
        settled = Counter(event.get("source") for event in events)
        landed = [fault for scenario in self.scenarios for fault in scenario.injected]
        broken = Counter(violation.rule for violation in self.violations)
        totals = {
            "runs": len(self.stories),
            "runs of sub-agents": len(everyone) - len(self.stories),
            "rollovers": sum(story.rollovers for story in everyone),
            "writes executed": made["write"],
            "undos executed": made["undo"],
            "attempts whose outcome was unknown": sum(event["event"] == "doubted" for event in events),
            "found to have happened by a reconcile hook": settled["reconcile"],
            "found to have happened by a person": settled["person"],
            "requests turned away because they came after their settling time by accident": len(self.ledger.expired),
            "workers started": self.workers,
            "workers that refused to start during an outage": self.own_exits.count(os.EX_UNAVAILABLE),
            "workers that crashed": sum(code != os.EX_UNAVAILABLE for code in self.own_exits),
            "runs that wrote from more than one worker": self.shared,
            "faults that were aimed and did not land": sum(not fault.landed for fault in self.aimed),
        }
        beside_0_1 = {
            "workers of 0.1 started": len(self.old_pids),
            "writes and undos that they sent": sum(each.pid in self.old_pids for each in self.ledger.requests),
            "faults that landed on their requests": sum(fault.pid in self.old_pids for fault in landed),
            "runs that wrote from both releases": sum(set() < pids & self.old_pids < pids for pids in self._senders()),
        }
        features = Counter(name for each in self.scenarios for name in each.features for _ in each.injected)
        counts = {
            "Totals": totals,
            "Beside 0.1": beside_0_1 if self.old_pids else {},
            "Runs, by how they ended": _ranked(
                story.run["stop_reason"] or story.run["status"] for story in self.stories
            ),
            "Faults that landed, by kind": _ranked(fault.harm for fault in landed),
            "Faults that landed, by what they hit": _ranked(fault.op for fault in landed),
            "Faults that landed, by what their scenario has (it can have several)": _ranked(features.elements()),
            "Violations, by rule": {rule: broken[rule] for rule in RULES},
        }
        tally = Tally()
        tally.add(Tally(counts, [f"{found.run}: {found.rule}. {found.detail}" for found in self.violations]))
        return tally

    def __str__(self):
        missed = sorted({fault.name for fault in self.aimed} - set(self.landed))
        return f"{self.tally()}\nIt took {self.seconds:.0f} s. Kinds that never landed: {missed}"


def _ranked(names):
    return dict(Counter(names).most_common())
