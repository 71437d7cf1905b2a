"""Holds what the engine says of each run against what the ledger saw. It uses none of the engine's code."""

from collections import Counter, defaultdict
from dataclasses import dataclass

from tests.chaos.plans import Plan, kind_of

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
    for story in stories:
        run = story.plan.id
        problems = [*_approvals(story, made[run]), *_undo_order(made[run]), *_journal(story, sent[run])]
        if story.finished and story.run["closed_at"] and not story.run["pending"]:
            problems += [*_effects(story, made[run]), *_rollback(story, made[run]), *_outcome(story)]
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
    standing = []
    for request in (execution.request for execution in executions):
        if request.op == "write" and kind_of(request.tool).undo and request.ref not in standing:
            standing.append(request.ref)
        elif request.op == "undo" and request.ref in standing:
            if standing[-1] != request.ref:
                yield "undo out of order", f"{request.ref} was undone while the newer {standing[-1]} stood."
            standing.remove(request.ref)


def _journal(story, requests):
    """This also shows a hidden retry that a key-honouring service absorbed."""
    attempts = [event for event in story.trace if event["event"] == "attempted"]
    journalled = Counter((event["arguments"]["ref"], event["action"] == "undo") for event in attempts)
    for ref, undo in Counter((request.ref, request.op == "undo") for request in requests) - journalled:
        yield "attempt missing from the journal", f"The {'undo' if undo else 'write'} of {ref} was sent more often."


def _effects(story, executions):
    writes = {made.request.ref: made for made in reversed(executions) if made.request.op == "write"}
    undone = {made.request.ref for made in executions if made.request.op == "undo"}
    listed = defaultdict(list)
    for effect in story.run["effects"]:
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
    plan = story.plan
    by_policy = plan.on_failure == "rollback" and story.run["status"] != "ok"
    wanted = by_policy or plan.rollbacks or plan.ending == "question"
    undoable = {made.request.ref for made in executions if kind_of(made.request.tool).undo}
    undone = {made.request.ref for made in executions if made.request.op == "undo"}
    if wanted and undoable - undone:
        yield "incomplete rollback", f"Still standing: {sorted(undoable - undone)}."
    if undone and not wanted:
        yield "undo that nobody asked for", f"Undone: {sorted(undone)}."


def _outcome(story):
    run = story.run
    if run["status"] == "failed":
        yield "failed run", f"{run['stop_reason']}: {run['stop_detail']}"
    for effect in run["effects"] if run["status"] == "ok" else ():
        if effect["state"] == "done" and kind_of(effect["tool"]).verify and effect["verified"] is None:
            yield "ok without verification", f"{effect['arguments']['ref']} was never verified."


def _arguments(request):
    return {"ref": request.ref, "amount": request.amount}
