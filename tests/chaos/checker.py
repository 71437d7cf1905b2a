"""Holds what the engine says of each run against what the ledger saw. It uses none of the engine's code."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from itertools import pairwise

from tests.chaos.plans import FOLLOW_UP, HANDOVERS, Plan, kind_of

STRAY = "stray"
"""Signs the answers that come second, which must never count."""

RULES = (
    "duplicate write",
    "write without its approval",
    "write missing from the effects",
    "effect that the ledger contradicts",
    "attempt missing from the journal",
    "double undo",
    "undo out of order",
    "undo that nobody asked for",
    "incomplete rollback",
    "second answer counted",
    "ok without verification",
    "lost message",
    "write during a rollback",
    "child left out",
    "child that its parent misreports",
    "stuck run",
    "failed run",
)


@dataclass(frozen=True)
class Approval:
    tool: str
    arguments: dict
    at: float


@dataclass(frozen=True)
class Story:
    """One run: what `show` and `trace` say at the end, and what the person remembers approving."""

    plan: Plan
    run: dict
    trace: list[dict]
    approvals: list[Approval]
    finished: bool = True
    children: "list[Story]" = field(default_factory=list)
    messages: list[str] = field(default_factory=list)
    """Those that were sent to it, and not turned away."""

    @property
    def family(self):
        return [self, *self.children]

    @property
    def writes(self):
        return [effect for effect in self.run["effects"] if effect["tool"] not in HANDOVERS]

    @property
    def rollovers(self):
        """A workflow that resumes a closed one is a reopening instead."""
        events = [event["event"] for event in self.trace]
        return sum(before != "closed" and event == "resumed" for before, event in pairwise(events))

    @property
    def ended(self):
        return self.finished and self.run["closed_at"] and not self.run["pending"]


@dataclass(frozen=True)
class Violation:
    rule: str
    run: str
    detail: str


def check(stories, executions, requests):
    found = [Violation(*problem) for problem in _across_runs(executions)]
    made, sent = defaultdict(list), defaultdict(list)
    for execution in executions:
        made[execution.request.run].append(execution)
    for request in requests:
        sent[request.run].append(request)
    for top in stories:
        runs = {story.plan.id for story in top.family}
        together = [execution for execution in executions if execution.request.run in runs]
        problems = list(_undo_order(together))
        if all(story.ended for story in top.family):
            problems += [*_rollback(top, together), *_messages(top, together), *_children(top, made)]
        found += [Violation(rule, top.plan.id, detail) for rule, detail in problems]
        for story in top.family:
            run = story.plan.id
            problems = [*_approvals(story, made[run]), *_journal(story, sent[run])]
            if story.ended:
                problems += [*_effects(story, made[run]), *_outcome(story)]
            else:
                last = [event["event"] for event in story.trace[-5:]]
                problems.append(("stuck run", f"It is {story.run['status']}, after {last}."))
            found += [Violation(rule, run, detail) for rule, detail in problems]
    return found


def _across_runs(executions):
    """A run makes each write once. Another run may make it again, but only after it was undone."""
    seen, standing = set(), defaultdict(set)
    for request in (execution.request for execution in executions):
        again, holders = (request.op, request.run, request.ref) in seen, standing[request.ref]
        seen.add((request.op, request.run, request.ref))
        if request.op == "write":
            if again or holders:
                yield "duplicate write", request.run, f"{request.tool} made {request.ref} again."
            holders.add(request.run)
            continue
        if again:
            yield "double undo", request.run, f"{request.tool} undid {request.ref} again."
        elif request.run not in holders:
            yield "undo out of order", request.run, f"{request.ref} was undone before this run had made it."
        holders.discard(request.run)


def _approvals(story, executions):
    for made in executions:
        request = made.request
        if request.op == "write" and kind_of(request.tool).approval:
            given = [(approval.tool, approval.arguments) for approval in story.approvals if approval.at < made.at]
            if (request.tool, _arguments(request)) not in given:
                yield "write without its approval", f"{request.tool} {_arguments(request)}; approved by then: {given}."
    for event in story.trace:
        if event["event"] == "answered" and event["by"] == STRAY:
            yield "second answer counted", f"Ask {event['ask']} was {event['verdict']}."


def _undo_order(executions):
    """Newest first through the whole family, except that the children of one batch are undone side by side."""
    standing = {}
    for request in (execution.request for execution in executions):
        if request.op == "write" and kind_of(request.tool).undo:
            standing.setdefault(request.ref, request.run)
        elif request.op == "undo" and request.ref in standing:
            newer = list(standing)[list(standing).index(request.ref) + 1 :]
            if newer := [ref for ref in newer if not _side_by_side(standing[ref], request.run)]:
                yield "undo out of order", f"{request.ref} was undone while the newer {newer[-1]} stood."
            del standing[request.ref]


def _side_by_side(run, other):
    return run != other and "/batch/" in run and "/batch/" in other


def _journal(story, requests):
    """This also shows a hidden retry that a key-honouring service absorbed."""
    attempts = [event for event in story.trace if event["event"] == "attempted" and event.get("tool") not in HANDOVERS]
    journalled = Counter((event["arguments"]["ref"], event["action"] == "undo") for event in attempts)
    for ref, undo in Counter((request.ref, request.op == "undo") for request in requests) - journalled:
        yield "attempt missing from the journal", f"The {'undo' if undo else 'write'} of {ref} was sent more often."


def _effects(story, executions):
    writes = {made.request.ref: made for made in reversed(executions) if made.request.op == "write"}
    undone = {made.request.ref for made in executions if made.request.op == "undo"}
    listed = defaultdict(list)
    for effect in story.writes:
        listed[effect["arguments"]["ref"]].append(effect)
    for ref in sorted(writes.keys() | listed.keys()):
        if ref not in listed:
            yield "write missing from the effects", f"{writes[ref].request.tool} made {ref}."
            continue
        # An attempt that failed can be followed by another call for the same thing.
        said = [(e["tool"], e["arguments"], e["state"], e["result"]) for e in listed[ref] if e["state"] != "failed"]
        made, state = writes.get(ref), "undone" if ref in undone else "done"
        truth = [(made.request.tool, _arguments(made.request), state, made.receipt)] if made else []
        if said != truth:
            yield "effect that the ledger contradicts", f"The run says {said or 'failed'}, and the ledger {truth}."


def _rollback(story, executions):
    plan, later = story.plan, {write.ref for write in story.plan.later}
    failed = story.run["status"] != "ok" or plan.ending == "give_up"
    asked = plan.rollbacks or any(each.ending == "question" for each in (plan, *plan.children))
    wanted = asked or (plan.on_failure == "rollback" and failed)
    undoable = {made.request.ref for made in executions if kind_of(made.request.tool).undo} - later
    undone = {made.request.ref for made in executions if made.request.op == "undo"}
    if wanted and undoable - undone:
        yield "incomplete rollback", f"Still standing: {sorted(undoable - undone)}."
    # A person whose command met a server that was down sends it again, which can be after the follow-up.
    repeated = sum(event["event"] == "rollback_asked" for event in story.trace) > 1
    if unwanted := undone if not wanted else set() if repeated else undone & later:
        yield "undo that nobody asked for", f"Undone: {sorted(unwanted)}."


def _messages(story, executions):
    heard = [event["text"] for event in story.trace if event["event"] == "messaged"]
    if lost := [text for text in story.messages if text not in heard]:
        yield "lost message", f"The journal does not have {lost}."
    talk = [event["event"] for event in story.trace if event["event"] in ("messaged", "delivered", "decided")]
    if heard and "decided" not in talk[len(talk) - talk[::-1].index("messaged") :]:
        yield "lost message", f"No decision followed {heard[-1]!r}."
    later, begun = {write.ref for write in story.plan.later}, set()
    for request in (execution.request for execution in executions):
        if request.ref in later:
            begun.add(request.ref)
        elif begun and request.op == "undo":
            yield "write during a rollback", f"{sorted(begun)} came before the undo of {request.ref}."
    proposed = {event["arguments"].get("ref") for event in story.trace if event["event"] == "attempted"}
    if FOLLOW_UP in story.messages and story.run["status"] == "ok" and later - proposed:
        yield "lost message", f"The follow-up did not lead to {sorted(later - proposed)}."


def _children(story, made):
    if story.run["status"] == "ok" and len(story.children) != len(story.plan.children):
        yield "child left out", f"{len(story.children)} ran, of {len(story.plan.children)}."
    for effect in (effect for effect in story.run["effects"] if effect["tool"] in HANDOVERS):
        runs = next(call["children"] for call in story.run["calls"] if call["id"] == effect["call"])
        ops = [execution.request.op for run in runs for execution in made[run]]
        stands = ops.count("write") > ops.count("undo")
        if effect["state"] not in (("done",) if stands else ("done", "undone", "failed")):
            yield "child that its parent misreports", f"{effect['call']} is {effect['state']}, after {ops}."


def _outcome(story):
    run = story.run
    if run["status"] == "failed":
        yield "failed run", f"{run['stop_reason']}: {run['stop_detail']}"
    for effect in story.writes if run["status"] == "ok" else ():
        if effect["state"] == "done" and kind_of(effect["tool"]).verify and effect["verified"] is None:
            yield "ok without verification", f"{effect['arguments']['ref']} was never verified."


def _arguments(request):
    return {"ref": request.ref, "amount": request.amount}
