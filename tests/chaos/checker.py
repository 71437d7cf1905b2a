"""Holds what the engine says of each run against what the ledger saw. It uses none of the engine's code."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from itertools import pairwise

from tests.chaos.plans import CAP, FOLLOW_UP, HANDOVERS, OWNER, READ, Plan, kind_of

STRAY = "stray"
"""Signs the answers that come second, which must never count."""

UNREADABLE = {"status": "unreadable", "stop_reason": None, "effects": []}
"""Stands for a run that could not be read."""

RULES = (
    "duplicate write",
    "write without its approval",
    "write after the one that it needs had failed",
    "write missing from the effects",
    "partial write reported as not made",
    "effect that the ledger contradicts",
    "attempt missing from the journal",
    "double undo",
    "undo without the true result",
    "undo out of order",
    "undo that nobody asked for",
    "incomplete rollback",
    "second answer counted",
    "ok without verification",
    "withdrawn call that ran",
    "lost message",
    "message taken twice",
    "write during a rollback",
    "child left out",
    "child that its parent misreports",
    "two runs mixed",
    "outcome that the ledger contradicts",
    "cap exceeded",
    "write during a pause",
    "record that differs from a replay",
    "lost notice",
    "unreadable run",
    "stuck run",
    "failed run",
    "failed command",
)

NEWER_THAN_0_1 = (
    "duplicate write",
    "write after the one that it needs had failed",
    "partial write reported as not made",
    "effect that the ledger contradicts",
    "double undo",
)
"""What 0.1 breaks when a model repeats itself, when a tool's later request is refused, or after a failed write."""


@dataclass(frozen=True)
class Approval:
    tool: str
    arguments: dict
    at: float
    op: str = "write"
    warned: bool = False
    """The ask said that this was, or might be, a repeat."""
    over_cap: bool = False
    preview: str | None = None
    by: str = "on-call"
    together: list[tuple[str, dict]] = field(default_factory=list)
    """For an ask about several writes: the tool and arguments of each that this person let stand."""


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
    outcomes: list[tuple[str, dict]] = field(default_factory=list)
    """Each final outcome that a guard's caller was given, with the ref that it had called for."""
    differences: list[str] = field(default_factory=list)
    """Between its stored record and a replay of its history."""
    unannounced: list[str] = field(default_factory=list)
    """The open asks whose notices its person was still waiting for at the end."""
    errors: list[str] = field(default_factory=list)
    """What its person's commands raised, other than that the server or the database was away."""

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


def check(stories, executions, requests, pauses=()):
    everyone = [story for top in stories for story in top.family]
    approvals = [approval for top in stories for approval in top.approvals]
    warned = [approval for approval in approvals if approval.warned]
    found = [Violation(*problem) for problem in (*_duplicates(executions, warned), *_undos(executions, warned))]
    found += [Violation(*problem) for problem in (*_caps(executions, approvals), *_pauses(requests, pauses))]
    # The engine has no result for a write that it gave up half way, so it cannot undo it. `_partial` checks those.
    listed = {_number(effect) for story in everyone for effect in story.writes}
    made, partial, sent = defaultdict(list), defaultdict(list), defaultdict(list)
    for execution in executions:
        given_up = execution.interrupted and execution.request.op == "write" and execution.number not in listed
        (partial if given_up else made)[execution.request.run].append(execution)
    for request in requests:
        sent[request.run].append(request)
    for top in stories:
        found += [Violation("failed command", top.plan.id, error) for error in top.errors]
        found += [Violation("lost notice", top.plan.id, f"Nobody was told of {ask}.") for ask in top.unannounced]
        if top.run is UNREADABLE:
            found.append(
                Violation("unreadable run", top.plan.id, "`show` and `trace` failed, or did not return in time.")
            )
            continue
        together = sorted((each for story in top.family for each in made[story.plan.id]), key=lambda each: each.number)
        problems = list(_undo_order([each for each in together if top.plan.bulk_undo in (None, each.request.tool)]))
        if all(story.ended for story in top.family):
            problems += [*_rollback(top, together), *_messages(top, together), *_children(top, made)]
        found += [Violation(rule, top.plan.id, detail) for rule, detail in problems]
        for story in top.family:
            run = story.plan.id
            problems = [*_approvals(story, made[run] + partial[run]), *_journal(story, sent[run])]
            problems += [*_dependencies(story, made[run]), *_withdrawals(story, sent[run]), *_users(sent[run])]
            problems += [("record that differs from a replay", difference) for difference in story.differences]
            if story.ended:
                problems += [*_effects(story, made[run]), *_partial(story, partial[run], made[run]), *_outcome(story)]
                problems += _told_to_caller(story, made[run]) if story.plan.driver == "guard" else ()
            else:
                last = [event["event"] for event in story.trace[-5:]]
                problems.append(("stuck run", f"It is {story.run['status']}, after {last}."))
            found += [Violation(rule, run, detail) for rule, detail in problems]
    return found


def kept_beside_0_1(violations, scenarios):
    """Only a scenario about a newer rule is excused, and only in its runs that a worker of 0.1 can take."""
    excused = {plan.id for each in scenarios if each.beside_0_1 == "new rule" for plan in each.plans if not plan.driver}
    return [found for found in violations if not (found.run in excused and found.rule in NEWER_THAN_0_1)]


def _duplicates(executions, warned):
    """A run makes each write once, and another run only after an undo. Each repeat needs a person who was warned."""
    seen, holders, newest = set(), defaultdict(set), {}
    for made in executions:
        request = made.request
        if request.op == "undo":
            holders[request.ref].discard(request.run)
            continue
        if (request.run, request.ref) in seen or holders[request.ref]:
            if _approved_again(newest[request.ref], made, warned):
                holders[request.ref].clear()
            else:
                yield "duplicate write", request.run, f"{request.tool} made {request.ref} again."
        seen.add((request.run, request.ref))
        holders[request.ref].add(request.run)
        newest[request.ref] = made


def _undos(executions, warned):
    newest = {}
    for undo, write in _undone_writes(executions):
        request = undo.request
        if write is None:
            yield "undo out of order", request.run, f"{request.ref} was undone before this run had made it."
            continue
        if request.result != write.receipt:
            given = str(request.result)
            yield "undo without the true result", request.run, f"{request.ref}: {len(given)} characters, {given:.80}"
        earlier = newest.get(write.number)
        if earlier and not (earlier.interrupted and _approved_again(earlier, undo, warned)):
            yield "double undo", request.run, f"{request.tool} undid {request.ref} again."
        newest[write.number] = undo


def _caps(executions, approvals):
    """A write that a person allowed over the cap is left out, since one that fitted can land after it."""
    standing, undone = defaultdict(dict), {undo.number: write for undo, write in _undone_writes(executions)}
    for made in (made for made in executions if kind_of(made.request.tool).cap):
        request = made.request
        amounts = standing[request.tenant, request.tool]
        if request.op == "undo":
            amounts.pop(undone[made.number] and undone[made.number].number, None)
        elif not (kind_of(request.tool).cap == "ask" and any(each.over_cap for each in _given(approvals, made))):
            amounts[made.number] = request.amount
            if sum(amounts.values()) > CAP:
                yield "cap exceeded", request.run, f"{request.tool} has {list(amounts.values())} in effect."


def _pauses(requests, pauses):
    for tenant, since, until in pauses:
        for request in requests:
            if (request.op, request.tenant) == ("write", tenant) and since < request.begun < until:
                yield "write during a pause", request.run, f"{request.ref} began {request.begun - since:.1f} s into it."


def _approved_again(earlier, again, warned):
    """An approval from before the earlier execution does not count, so each approval allows one repeat at most."""
    wanted = again.request.op, again.request.tool, _arguments(again.request)
    return any((each.op, each.tool, each.arguments) == wanted and earlier.at < each.at < again.at for each in warned)


def _undone_writes(executions):
    """Each undo, with the write whose result it was given, or else with its run's newest write of that thing."""
    writes = defaultdict(list)
    for made in executions:
        same = writes[made.request.run, made.request.ref]
        if made.request.op == "write":
            same.append(made)
        else:
            named = [write for write in same if write.receipt == made.request.result]
            yield made, (named or same or [None])[-1]


def _undone_numbers(executions):
    return {write.number for _, write in _undone_writes(executions) if write}


def _dependencies(story, executions):
    needs, seen = {write.ref: write.needs for write in story.plan.writes}, {None}
    for request in (made.request for made in executions if made.request.op == "write"):
        if needs.get(request.ref) not in seen:
            yield "write after the one that it needs had failed", f"{request.ref} needs {needs[request.ref]}."
        seen.add(request.ref)


def _withdrawals(story, requests):
    withdrawn = {write.ref for write in story.plan.writes if write.answer == "withdraw"}
    for ref in sorted(withdrawn & {request.ref for request in requests}):
        yield "withdrawn call that ran", f"{ref} was sent, although the run had been told to withdraw it."


def _users(requests):
    if others := sorted({(request.user, request.op, request.ref) for request in requests if request.user != OWNER}):
        yield "two runs mixed", f"Another user's requests came under this run's id: {others}."


def _approvals(story, executions):
    joined = {approval.arguments["ref"] for approval in story.approvals if approval.together}
    for made in executions:
        request = made.request
        if request.op == "write" and (kind_of(request.tool).approval or request.ref in joined):
            given = [approval for approval in _given(story.approvals, made) if approval.preview == made.preview]
            if not any(_has_its_people(approval, given) for approval in given):
                about = [approval for approval in story.approvals if approval.arguments["ref"] == request.ref]
                yield "write without its approval", f"{_arguments(request)} at {made.at}, {made.preview}; {about}."
    for event in story.trace:
        if event["event"] == "answered" and event["by"] == STRAY:
            yield "second answer counted", f"Ask {event['ask']} was {event['verdict']}."


def _given(approvals, made):
    wanted = "write", made.request.tool, _arguments(made.request)
    return [each for each in approvals if (each.op, each.tool, each.arguments) == wanted and each.at < made.at]


def _has_its_people(approval, given):
    """They must all have approved the same list of writes, and be as many as its strictest write needs."""
    needed = max(kind_of(tool).people for tool, _ in approval.together or [(approval.tool, None)])
    return len({other.by for other in given if other.together == approval.together}) >= needed


def _told_to_caller(story, executions):
    """A key has one outcome for ever, and the keys that are `done` name each write once."""
    told = {(each["key"], each["status"], ref, _number(each)) for ref, each in story.outcomes}
    done = Counter((ref, number) for _, status, ref, number in told if status == "done")
    made = Counter((made.request.ref, made.number) for made in executions if made.request.op == "write")
    if done != made or len(told) > len({key for key, *_ in told}):
        yield "outcome that the ledger contradicts", f"The caller heard {sorted(told, key=str)}, of {list(made)}."


def _undo_order(executions):
    """Newest first through the whole family, except that the children of one batch are undone side by side."""
    standing, targets = [], {undo.number: write for undo, write in _undone_writes(executions)}
    for made in executions:
        request = made.request
        if made.undoable:
            standing.append(made)
        elif (write := targets.get(made.number)) in standing:
            newer = [later.request for later in standing[standing.index(write) + 1 :]]
            if newer := [later.ref for later in newer if not _side_by_side(later.run, request.run)]:
                yield "undo out of order", f"{request.ref} was undone while the newer {newer[-1]} stood."
            standing.remove(write)


def _side_by_side(run, other):
    return run != other and "/batch/" in run and "/batch/" in other


def _journal(story, requests):
    """This also shows a hidden retry that a key-honouring service absorbed."""
    attempts = [event for event in story.trace if event["event"] == "attempted"]
    attempts = [event for event in attempts if event.get("tool") not in (*HANDOVERS, READ)]
    journalled = Counter((event["arguments"]["ref"], event["action"] == "undo") for event in attempts)
    for ref, undo in Counter((request.ref, request.op == "undo") for request in requests) - journalled:
        yield "attempt missing from the journal", f"The {'undo' if undo else 'write'} of {ref} was sent more often."


def _effects(story, executions):
    writes, listed, undone = defaultdict(list), defaultdict(list), _undone_numbers(executions)
    for made in executions:
        if made.request.op == "write":
            writes[made.request.ref].append(made)
    for effect in story.writes:
        listed[effect["arguments"]["ref"]].append(effect)
    for ref in sorted(writes.keys() | listed.keys()):
        if ref not in listed:
            yield "write missing from the effects", f"{writes[ref][0].request.tool} made {ref}."
            continue
        # An attempt that failed can be followed by another call for the same thing.
        said = [
            (e["tool"], e["arguments"], "done" if e["state"] == "undo_failed" else e["state"], _number(e))
            for e in listed[ref]
            if e["state"] != "failed"
        ]
        truth = [
            (made.request.tool, _arguments(made.request), "undone" if made.number in undone else "done", made.number)
            for made in writes[ref]
        ]
        if said != truth:
            yield "effect that the ledger contradicts", f"The run says {said or 'failed'}, and the ledger {truth}."
        elif any(effect["verified"] is False for effect in listed[ref]):
            yield "effect that the ledger contradicts", f"{ref} failed its verification, though the ledger has it."


def _partial(story, partial, whole):
    """A write that was given up half way must be marked unconfirmed, unless a later attempt of its call succeeded."""
    marked = Counter(effect["arguments"]["ref"] for effect in story.writes if effect["unconfirmed"])
    finished = {made.request.key for made in whole}
    for request in {made.request.key: made.request for made in partial if made.request.key not in finished}.values():
        marked[request.ref] -= 1
        if kind_of(request.tool).do == "reconcile":
            yield "partial write reported as not made", f"Its reconcile hook would have found {request.ref}."
        elif marked[request.ref] < 0:
            yield "partial write reported as not made", f"{request.ref} was made, and is not marked unconfirmed."


def _rollback(story, executions):
    plan, kept = story.plan, {write.ref for write in story.plan.later}
    failed = story.run["status"] != "ok" or plan.ending == "give_up"
    asked = plan.rollbacks or any(each.ending == "question" for each in (plan, *plan.children))
    wanted = asked or (plan.on_failure == "rollback" and failed)
    undoable = [made for made in executions if made.undoable]
    gone, undone = _undone_numbers(executions), {made.request.ref for made in executions if made.request.op == "undo"}
    if plan.bulk_undo:
        wanted, kept = True, {write.ref for write in plan.writes if write.tool != plan.bulk_undo}
    if wanted and (standing := {made.request.ref for made in undoable if made.number not in gone} - kept):
        yield "incomplete rollback", f"Still standing: {sorted(standing)}."
    # A person whose command met a server that was down sends it again, which can be after the follow-up.
    repeated = sum(event["event"] == "rollback_asked" for event in story.trace) > 1
    if unwanted := undone if not wanted else set() if repeated else undone & kept:
        yield "undo that nobody asked for", f"Undone: {sorted(unwanted)}."


def _messages(story, executions):
    heard = [event["text"] for event in story.trace if event["event"] == "messaged"]
    if lost := [text for text in story.messages if text not in heard]:
        yield "lost message", f"The journal does not have {lost}."
    # Only a chat's messages have keys.
    if story.plan.driver == "chat" and len(heard) > len(set(heard)):
        yield "message taken twice", f"The journal has {heard}."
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
        # The rollback of a child fails if one of its writes has no undo.
        has_no_undo = any(each.request.op == "write" and not each.undoable for run in runs for each in made[run])
        standing = ("done", "undo_failed") if has_no_undo else ("done",)
        if effect["state"] not in (standing if stands else ("done", "undone", "failed")):
            yield "child that its parent misreports", f"{effect['call']} is {effect['state']}, after {ops}."


def _outcome(story):
    run = story.run
    if run["status"] == "failed":
        yield "failed run", f"{run['stop_reason']}: {run['stop_detail']}"
    for effect in story.writes if run["status"] == "ok" else ():
        if effect["state"] == "done" and kind_of(effect["tool"]).verify and effect["verified"] is None:
            yield "ok without verification", f"{effect['arguments']['ref']} was never verified."


def _number(effect):
    """The execution that an effect's result names. The rest of a long result may be shown only in part."""
    return (effect["result"] or {}).get("number")


def _arguments(request):
    return {"ref": request.ref, "amount": request.amount}
