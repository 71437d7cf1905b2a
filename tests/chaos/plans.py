"""What a scenario is made of: kinds of write, the runs that make them, and the faults aimed at them."""

from dataclasses import dataclass, field
from typing import Literal

HEARTBEAT = 3.0
TIMEOUT = 3.0
SETTLE = 5.0
ROLLOVER_EVENTS = 40
"""About two steps, so that short runs stay in one workflow and longer ones do not."""

CAP = 100
"""The most that one tenant's amounts may come to, for each capped tool."""

OUTAGE = 8.0
"""How long the database is away. That is longer than a worker waits for it."""

SIGNAL_BYTES = 200_000
"""The most that a person can send in one answer."""

HANDOVERS = ("delegate", "batch")
QUESTIONS = {"question": "Keep all this?", "cancel": "Go on?"}
READ = "look"
FOLLOW_UP = "Now make the later writes."
TURN = "Make the writes of turn "
WITHDRAW = "I have changed my mind. Withdraw "
OWNER, STRANGER = "owner", "stranger"
"""The user of every planned run, and another user who tries to take a run's id."""

VERSIONS = ("argument added", "undo hook removed", "sub-agent removed")
"""How a deploy can differ from the usual agents. The hook that is removed is that of the "reconciled" tools."""

Safeguard = Literal["none", "reconcile", "key"]
Repeatable = Literal["model", "read", "check", "preview", "verify", "reconcile", "notice"]
"""The requests that change nothing, which Temporal retries."""


@dataclass(frozen=True)
class Kind:
    """How a tool is declared. With the safeguard "none", only a person can say what became of a lost attempt."""

    do: Safeguard
    undo: Safeguard | None = None
    approval: bool = False
    check: bool = False
    once: bool = False
    verify: bool = False
    waiver: Literal["flag", "hook"] | None = None
    """The tool's risk is medium, and this is how it says that it needs no approval."""
    people: int = 1
    """How many must approve it."""
    preview: bool = False
    cap: Literal["refuse", "ask"] | None = None


KINDS = {
    "plain": Kind("none"),
    "reconciled": Kind("reconcile", undo="reconcile"),
    "keyed": Kind("key", undo="key"),
    "verified": Kind("none", undo="none", verify=True),
    "once": Kind("reconcile", undo="reconcile", once=True),
    "onceplain": Kind("none", undo="none", once=True),
    "oncekeyed": Kind("key", undo="key", once=True),
    "waived": Kind("reconcile", undo="reconcile", waiver="hook"),
    "waivedplain": Kind("none", undo="none", waiver="flag"),
    "guarded": Kind("reconcile", undo="none", approval=True, check=True),
    "guardedplain": Kind("none", approval=True),
}
ORDINARY = tuple(KINDS)
"""Any scenario can use these. Only a plan with a `driver` has the others."""
KINDS |= {
    "twoperson": Kind("reconcile", undo="reconcile", approval=True, people=2, preview=True),
    "previewed": Kind("key", undo="key", approval=True, preview=True),
    "capped": Kind("reconcile", undo="reconcile", cap="refuse"),
    "cappedplain": Kind("none", undo="none", cap="ask"),
}
STYLES = ("sync", "async")


def kind_of(tool):
    return KINDS[tool.rpartition("_")[0]]


@dataclass(frozen=True)
class Write:
    tool: str
    ref: str
    """Names the thing that is changed. Only runs that race for a `once=` key share one."""
    amount: int = 10
    answer: Literal["approve", "edit", "reject", "withdraw"] = "approve"
    """Of several approvers, the last one says this. In an ask for several writes, "reject" strikes this one out.

    With "withdraw", a chat's customer takes the request back, and the person then approves it all the same.
    """
    times: int = 1
    """The model proposes it again, in a new step, until it has succeeded this often."""
    repeat_answer: Literal["approve", "reject"] = "approve"
    """What the person says to an ask that calls it a repeat."""
    needs: str | None = None
    """The ref of an earlier write of the same step. This write is wrong unless that one has been made."""
    result_bytes: int = 0
    reads_first: bool = False
    """The model proposes a read in the same decision."""
    new_key: bool = False
    """After its caller is killed, the next calls under a new key, as a framework does that asks its model again."""


@dataclass(frozen=True)
class Handover:
    """A call that starts children: one for "delegate", and any number for "batch". Only "rollback" agents have it."""

    tool: str
    ref: str
    plans: "list[Plan]"


@dataclass(frozen=True)
class Plan:
    """One run. Each step is the writes of one decision."""

    id: str
    steps: list[list[Write | Handover]]
    on_failure: Literal["keep", "rollback"] = "keep"
    ending: Literal["answer", "give_up", "question", "cancel"] = "answer"
    """The last two ask the person, who then rolls back or cancels the run at the top of the family."""
    rollbacks: int = 0
    """How many people roll it back at the same moment, once it has closed."""
    later: list[Write] = field(default_factory=list)
    """What it writes if it is sent `FOLLOW_UP`."""
    chatter: int = 0
    """How many messages the person sends while it works."""
    turns: list[Write] = field(default_factory=list)
    """Each is asked for by a message after the run has closed, so each is made by a workflow of its own."""
    driver: Literal["together", "guard", "chat"] | None = None
    """The agent, if `on_failure` does not name it.

    "together" has `approve="together"`. "chat" replies while it waits, and is sent its messages by `Client.chat`. Both
    roll back on failure. "guard" is a guard, which a caller drives.
    """
    tenant: str | None = None
    bulk_undo: str | None = None
    """Once the scenario's runs have closed, each run's person undoes all of the tenant's writes of this tool."""

    @property
    def calls(self):
        return [call for step in self.steps for call in step]

    @property
    def children(self):
        return [plan for call in self.calls if isinstance(call, Handover) for plan in call.plans]

    @property
    def writes(self):
        """Its own, and its children's."""
        own = [call for call in self.calls if isinstance(call, Write)]
        return own + self.later + self.turns + [write for child in self.children for write in child.writes]


@dataclass(eq=False)
class Fault:
    """Harm that is done when a request about `ref` reaches a point. It stays armed until it has landed.

    At "before", the tool has begun and has not sent its request. At "during", the service has the request and has not
    acted. At "after", it has acted and has not replied. At "finishing", it has replied, and the tool has sent one more
    request.

    The `ref` of a fault in "history" or "deploy" is a run, and the run's person does the harm.

    A `ref` that is a tenant means the first of that tenant's requests to reach the point.

    A "model" request is about the first call that the model proposes, or about the run if it proposes none. A "notice"
    is about the run at the top of the family.

    A "rollover" needs no doing, and does not count as a fault. Its `ref` is a run, whose family must roll over.
    """

    harm: str
    ref: str
    op: Literal["write", "undo", "ask", "run", "history", "deploy"] | Repeatable = "write"
    point: Literal["before", "during", "after", "finishing"] = "during"
    status: int = 0
    """The HTTP status of a "refuse"."""
    landed: bool = False
    pid: int = 0
    """The worker whose request it met."""

    @property
    def name(self):
        harm = f"{self.harm} with {self.status}" if self.status else self.harm
        return harm if self.op in ("ask", "run", "history", "deploy") else f"{harm} {self.point} {self.op}"


@dataclass(frozen=True, eq=False)
class Scenario:
    """Runs that start together, or with `in_order`, each when the one before it has ended."""

    plans: list[Plan]
    faults: list[Fault] = field(default_factory=list)
    in_order: bool = False
    beside_0_1: Literal["holds", "new rule", "left out"] = "holds"
    """While workers of 0.1 serve, a run must go on, but a rule that 0.1 lacks is not promised for it."""

    @property
    def injected(self):
        return [fault for fault in self.faults if fault.landed and fault.harm != "rollover"]

    @property
    def features(self):
        kinds = [kind_of(write.tool) for plan in self.plans for write in plan.writes]
        has = {
            "an agent": any(plan.driver != "guard" for plan in self.plans),
            "a guard": any(plan.driver == "guard" for plan in self.plans),
            "sub-agents": any(plan.children for plan in self.plans),
            "a conversation": any(plan.turns or plan.chatter or plan.later for plan in self.plans),
            "a chat": any(plan.driver == "chat" for plan in self.plans),
            "a cap": any(kind.cap for kind in kinds),
            "a pause": any(fault.harm.startswith("pause") for fault in self.injected),
            "several approvers": any(kind.people > 1 for kind in kinds),
            "a bulk undo": any(plan.bulk_undo for plan in self.plans),
        }
        return [name for name in has if has[name]]
