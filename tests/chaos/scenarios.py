"""The scenarios. To add one, write a function from a `Draw` to a `Scenario`, and give it a weight in `WEIGHTS`."""

import random
from dataclasses import replace
from functools import partial
from itertools import count

from tests.chaos.plans import CAP, KINDS, ORDINARY, STYLES, VERSIONS, Fault, Handover, Plan, Scenario, Write, kind_of

UNDOABLE = [name for name in ORDINARY if KINDS[name].undo and not KINDS[name].approval]
UNGUARDED = [name for name in ORDINARY if not KINDS[name].approval]
GUARDED = [name for name in ORDINARY if KINDS[name].approval]
PREVIEWED = [name for name, kind in KINDS.items() if kind.preview]
CAPPED = [name for name, kind in KINDS.items() if kind.cap]
WAIVED = [name for name, kind in KINDS.items() if kind.waiver]
ONCE = [name for name, kind in KINDS.items() if kind.once]
REFUSALS = (429, 429, 429, 400, 403, 404, 409)


class Draw(random.Random):
    """One scenario's seeded choices, and names that no other scenario has."""

    def __init__(self, name):
        super().__init__(name)
        self._names = (f"{name}-{number}" for number in count(1))

    def write(self, kinds, style=None, **fields):
        tool = f"{self.choice(kinds)}_{style or self.choice(STYLES)}"
        return Write(tool, f"ref-{next(self._names)}", self.randint(1, 99), **fields)

    def plan(self, *writes, **fields):
        steps = [list(writes)] if self.random() < 0.3 else [[write] for write in writes]
        return Plan(next(self._names), steps, **fields)

    def long_plan(self, *calls, **fields):
        """A step for each call, so that it rolls over."""
        return Plan(next(self._names), [[call] for call in calls], **fields)

    def tenant_with(self, *plans):
        """A new tenant, and the plans as its runs. Some of them are a guard's."""
        tenant = f"tenant-{next(self._names)}"
        driven = (_guarded(plan) if self.random() < 0.3 else _together(plan) for plan in plans)
        return tenant, [replace(plan, tenant=tenant) for plan in driven]

    def handover(self, tool, *plans):
        return Handover(tool, f"ref-{next(self._names)}", list(plans))


def struck_write(harm, point, draw, kinds=ORDINARY, style=None):
    target = draw.write(kinds, style)
    writes = [target, *(draw.write(UNGUARDED) for _ in range(draw.randint(0, 1)))]
    draw.shuffle(writes)
    # Some are then undone, which must not overtake an attempt that is still on its way.
    plan = draw.plan(*writes, on_failure="rollback", ending=draw.choice(["answer", "answer", "give_up"]))
    return Scenario([plan], [Fault(harm, target.ref, "write", point)])


def struck_undo(harm, point, draw, style=None):
    older, target = draw.write(UNDOABLE), draw.write(UNDOABLE, style)
    how = draw.choice([{"on_failure": "rollback", "ending": "give_up"}, {"ending": "question"}, {"rollbacks": 2}])
    return Scenario([draw.plan(older, target, **how)], [Fault(harm, target.ref, "undo", point)])


def killed_in_verify(draw):
    write = draw.write(["verified"])
    return Scenario([draw.plan(write)], [Fault("kill", write.ref, "verify")])


def killed_in_reconcile(draw):
    write = draw.write(["reconciled", "once"])
    faults = [Fault("drop", write.ref, "write", "after"), Fault("kill", write.ref, "reconcile")]
    return Scenario([draw.plan(write)], faults)


def woken_too_late(draw, kind="keyed"):
    # Sync, because a woken worker cancels an async tool before it can send.
    write = draw.write([kind], "sync")
    return Scenario([draw.plan(write)], [Fault("oversleep", write.ref, "write", "before")])


def race_for_a_key(draw):
    """A racer that gives up undoes its write, which frees the key for the others."""
    write = draw.write(ONCE)
    endings = draw.choices(["answer", "give_up"], [3, 1], k=draw.randint(3, 5))
    plans = [draw.plan(write, on_failure="rollback", ending=ending) for ending in endings]
    harm, point = draw.choice([("drop", "during"), ("drop", "after"), ("delay", "during")])
    return Scenario(plans, [Fault(harm, write.ref, "write", point)])


def cancelled_twice(draw):
    """Once just as a write finishes, and again while it is being undone."""
    older, target, never = (draw.write(UNDOABLE) for _ in range(3))
    faults = [Fault("cancel", target.ref, "write", "after"), Fault("cancel", target.ref, "undo", "during")]
    return Scenario([draw.plan(older, target, never, on_failure="rollback")], faults)


def rolled_back_by_several(draw):
    writes = [draw.write(UNDOABLE), draw.write(UNGUARDED), draw.write(UNDOABLE)]
    return Scenario([draw.plan(*writes, rollbacks=draw.randint(2, 4))])


def stray_answers(harm, draw):
    writes = [draw.write(GUARDED, answer=answer) for answer in draw.sample(["approve", "edit", "reject"], 2)]
    return Scenario([draw.plan(*writes)], [Fault(harm, writes[0].ref, "ask")])


def stray_resolutions(draw):
    write = draw.write(["plain", "verified"])
    lost = Fault("drop", write.ref, "write", draw.choice(["during", "after"]))
    stray = Fault(draw.choice(["duplicate signal", "late signal"]), write.ref, "ask")
    return Scenario([draw.plan(write, draw.write(UNGUARDED))], [lost, stray])


def hasty_answer(draw):
    """The request lands after a person has said that it did not happen. A freed key would let the rival repeat it."""
    # Async, because nobody is asked while a sync tool still runs.
    write = draw.write(["onceplain"], "async")
    faults = [Fault("delay", write.ref), Fault("hasty answer", write.ref, "ask")]
    return Scenario([draw.plan(write), draw.plan(write)], faults)


def struck_around_rollovers(harm, draw):
    """The rollback must then reach what the first workflow wrote."""
    writes = [draw.write(UNDOABLE) for _ in range(draw.randint(4, 5))]
    how = draw.choice([{"ending": "give_up"}, {"ending": "question"}, {"rollbacks": 2}])
    plan = draw.long_plan(*writes, on_failure="rollback", **how)
    struck = Fault(harm, draw.choice(writes[2:]).ref, "write", "after")
    return Scenario([plan], [struck, Fault("rollover", plan.id, "run")])


def messages_around_rollovers(draw):
    writes = [draw.write(UNDOABLE), draw.write(["guarded"]), draw.write(UNDOABLE), draw.write(UNDOABLE)]
    plan = draw.long_plan(*writes, chatter=6, rollbacks=draw.randint(0, 1))
    return Scenario([plan], [Fault("rollover", plan.id, "run")])


def sent_during_a_rollback(draw):
    """The rollback must finish first, and leave alone what the message leads to."""
    older, target = draw.write(UNDOABLE), draw.write(UNDOABLE)
    how = draw.choice([{"on_failure": "rollback", "ending": "give_up"}, {"ending": "question"}, {"rollbacks": 1}])
    plan = draw.plan(older, target, later=[draw.write(UNDOABLE)], **how)
    return Scenario([plan], [Fault("send", target.ref, "undo")])


def struck_child(harm, op, draw, tool=None):
    """Its approval goes through the parent, and so does the rollback."""
    tool, target = tool or draw.choice(["delegate", "batch"]), draw.write(UNDOABLE)
    children = [draw.long_plan(draw.write(["guarded"], answer=draw.choice(["approve", "edit"])), target)]
    if tool == "batch":
        children += [draw.plan(draw.write(["guarded"], answer="reject")), draw.plan(draw.write(UNDOABLE))]
    how = draw.choice([{"ending": "give_up"}, {"rollbacks": 2}] + [{}] * (op == "write"))
    plan = draw.long_plan(draw.write(UNDOABLE), draw.handover(tool, *children), on_failure="rollback", **how)
    return Scenario([plan], [Fault(harm, target.ref, op, draw.choice(["during", "after"]))])


def stopped_through_the_parent(draw, ending=None):
    """A child that has rolled over waits for an answer that never comes. Only its parent's end can end it."""
    writes = [draw.write(UNDOABLE) for _ in range(3)]
    child = draw.long_plan(*writes, ending=ending or draw.choice(["question", "cancel"]))
    tool = draw.choice(["delegate", "batch"])
    siblings = [draw.plan(draw.write(UNDOABLE))] * (tool == "batch")
    plan = draw.long_plan(draw.handover(tool, child, *siblings), on_failure="rollback")
    return Scenario([plan], [Fault("rollover", plan.id, "run")])


def repeated_by_the_model(draw, kinds=(*WAIVED, *WAIVED, "guarded"), repeat_answer=None):
    """Each proposal of the same write would succeed with a new result, so nothing looks like a loop."""
    repeat_answer = repeat_answer or draw.choice(["approve", "reject"])
    write = draw.write(kinds, times=draw.randint(2, 3), answer=draw.choice(["approve", "edit"]))
    plan = draw.plan(replace(write, repeat_answer=repeat_answer), rollbacks=draw.randint(0, 1))
    faults = [Fault("drop", write.ref, "write", "after")] if draw.random() < 0.3 else []
    return Scenario([plan], faults, beside_0_1="new rule")


def refused_write(point, draw, kinds=ORDINARY, status=None):
    """One request of several is refused. The tool raises the same error whether or not the write has been made."""
    write = draw.write(kinds, repeat_answer=draw.choice(["approve", "reject"]))
    plan = draw.plan(draw.write(UNDOABLE), write, rollbacks=draw.randint(0, 1))
    status = status or draw.choice(REFUSALS)
    return Scenario([plan], [Fault("refuse", write.ref, "write", point, status)], beside_0_1="new rule")


def refused_with_a_key(draw, kinds=ONCE):
    """Later runs want the `once` key of a write whose last request was refused."""
    write = draw.write(kinds)
    answers = ["reject", *draw.sample(["approve", "reject"], 2)]
    plans = [draw.plan(replace(write, repeat_answer=answer)) for answer in answers]
    refusal = Fault("refuse", write.ref, "write", "finishing", draw.choice(REFUSALS))
    return Scenario(plans, [refusal], in_order=True, beside_0_1="new rule")


def refused_undo(draw, kinds=UNDOABLE):
    older, target = draw.write(UNDOABLE), draw.write(kinds)
    how = draw.choice([{"on_failure": "rollback", "ending": "give_up"}, {"rollbacks": 1}])
    refusal = Fault("refuse", target.ref, "undo", "finishing", draw.choice(REFUSALS))
    return Scenario([draw.plan(older, target, **how)], [refusal], beside_0_1="new rule")


def refused_before_a_dependent_write(draw):
    """One decision holds a backup and then a deletion. The backup is refused once, or each time that it is tried."""
    backup = draw.write(["plain", "keyed"])
    deletion = draw.write([*WAIVED, *GUARDED], needs=backup.ref)
    refusals = [Fault("refuse", backup.ref, "write", "before", 400) for _ in range(draw.randint(1, 2))]
    return Scenario([replace(draw.plan(), steps=[[backup, deletion]])], refusals, beside_0_1="new rule")


def undone_on_a_full_disk(result_bytes, draw):
    """History can hold a result of 40 KB. One of 450 KB is lost, so only the older write can be undone."""
    write = draw.write(UNDOABLE, result_bytes=result_bytes)
    plan = draw.plan(draw.write(UNDOABLE), write, rollbacks=1)
    return Scenario([plan], [Fault("full disk", write.ref)], beside_0_1="left out")


def short_retention(harm, draw):
    """A conversation of three workflows loses an older one while the newest waits for an approval."""
    plan = draw.plan(draw.write(UNDOABLE), turns=[draw.write(UNDOABLE), draw.write(["guarded"])], rollbacks=1)
    return Scenario([plan], [Fault(harm, plan.id, "history")], beside_0_1="left out")


def deployed_before_the_undo(version, draw, rollbacks=None):
    older, newer = draw.write(["keyed", "verified", "once"]), draw.write(["reconciled"])
    if version == "sub-agent removed":
        newer = draw.handover(draw.choice(["delegate", "batch"]), draw.plan(newer))
    plan = draw.long_plan(older, newer, on_failure="rollback", rollbacks=rollbacks or draw.randint(1, 2))
    return Scenario([plan], [Fault(version, plan.id, "deploy")])


def _together(plan):
    return replace(plan, driver="together", on_failure="rollback")


def _guarded(plan):
    """A guard's run cannot give up, so a person rolls it back. Its calls are then made in turn, to have an order."""
    rollbacks = plan.rollbacks or int(plan.ending != "answer")
    steps = [[write] for write in plan.writes] if rollbacks or plan.bulk_undo else plan.steps
    return replace(plan, steps=steps, driver="guard", on_failure="keep", ending="answer", rollbacks=rollbacks)


def through_a_guard(maker, draw):
    scenario = maker(draw)
    return replace(scenario, plans=[_guarded(plan) for plan in scenario.plans])


def killed_caller(key, draw):
    """Under a new key, only the rule on repeats protects the write, so the tool's risk is medium or high."""
    kinds = ORDINARY if key == "same key" else [*WAIVED, *GUARDED]
    write = draw.write(kinds, new_key=key == "new key", repeat_answer=draw.choice(["approve", "reject"]))
    at_the_ask = kind_of(write.tool).approval and draw.random() < 0.5
    where = ("ask", "during") if at_the_ask else ("write", draw.choice(["before", "during", "after"]))
    faults = [Fault("kill caller", write.ref, *where)]
    if draw.random() < 0.5:
        faults.append(Fault(draw.choice(["kill", "drop"]), write.ref, "write", "finishing"))
    return Scenario([_guarded(draw.long_plan(draw.write(UNDOABLE), write, rollbacks=draw.randint(0, 1)))], faults)


def race_for_a_cap(harm, point, draw):
    """Two writes fit, and each racer wants two. A racer that gives up makes room for the others."""
    kind, style = draw.choice(CAPPED), draw.choice(STYLES)

    def racer():
        answers = draw.choices(["approve", "reject"], [1, 3], k=2)
        writes = [replace(draw.write([kind], style, answer=answer), amount=CAP * 2 // 5) for answer in answers]
        return draw.long_plan(*writes, ending=draw.choice(["answer", "answer", "give_up"]))

    tenant, plans = draw.tenant_with(*(racer() for _ in range(4)))
    return Scenario(plans, [Fault(harm, tenant, "write", point)])


def paused(harm, draw):
    """One write is lost as the pause begins, so that its retry must be held too."""
    tenant, plans = draw.tenant_with(*(draw.long_plan(*(draw.write(UNGUARDED) for _ in range(5))) for _ in range(2)))
    lost = Fault(draw.choice(["drop", "kill"]), plans[0].writes[1].ref)
    return Scenario(plans, [Fault(harm, tenant, "write", "before"), lost], beside_0_1="left out")


def changed_while_paused(draw):
    """The preview changes after the approval, while the write is held. The delay lets the pause begin first."""
    first = draw.write(["keyed"])
    _, plans = draw.tenant_with(draw.long_plan(first, draw.write(PREVIEWED)))
    faults = [Fault("pause and new preview", first.ref, "write", "before"), Fault("delay", first.ref)]
    return Scenario(plans, faults, beside_0_1="left out")


def several_approvers(draw):
    write = draw.write(["twoperson", *PREVIEWED], answer=draw.choice(["approve", "edit", "edit", "reject"]))
    faults = [Fault("new preview", write.ref, "ask"), Fault(draw.choice(["drop", "kill"]), write.ref, "preview")]
    return Scenario(draw.tenant_with(draw.plan(write))[1], draw.sample(faults, draw.randint(1, 2)))


def joint_ask(draw, harms=("drop", "kill")):
    """One ask has a write for two people and a write that needs nobody. Of the others, some are edited or struck."""
    answers = draw.sample(["approve", "edit", "reject"], 3)
    kinds = (["twoperson"], ["previewed"], GUARDED)
    writes = [draw.write(kind, answer=answer) for kind, answer in zip(kinds, answers, strict=True)]
    writes.append(draw.write(UNDOABLE))
    faults = [Fault("new preview", draw.choice(writes[:2]).ref, "ask"), Fault(draw.choice(harms), writes[3].ref)]
    draw.shuffle(writes)
    return Scenario([_together(replace(draw.plan(), steps=[writes]))], faults)


def undone_in_bulk(harm, draw):
    """Each run has a good write between two bad ones. The good one must stay."""
    bad, good = draw.sample(UNDOABLE, 2)
    style = draw.choice(STYLES)
    runs = [[draw.write([kind], style) for kind in (bad, good, bad)] for _ in range(3)]
    tenant, plans = draw.tenant_with(*(draw.long_plan(*writes, bulk_undo=f"{bad}_{style}") for writes in runs))
    return Scenario(plans, [Fault(harm, tenant, "undo", draw.choice(["during", "after"]))])


def cancelled_while_approved(harm, draw):
    """The customer takes the call back, and the approval arrives during the reply. The fault meets that reply."""
    plan = draw.plan(draw.write(GUARDED, answer="withdraw"), driver="chat", on_failure="rollback")
    return Scenario([plan], [Fault(harm, plan.id, "model")])


def withdrawn_in_a_chat(draw):
    """The customer takes back one of the turns while its write waits for approval. The other turns go on."""
    turns = [draw.write(GUARDED, answer="withdraw"), draw.write([*UNDOABLE, "guarded"])]
    draw.shuffle(turns)
    plan = draw.plan(draw.write(UNDOABLE), turns=turns, driver="chat", on_failure="rollback", rollbacks=1)
    return Scenario([plan], [Fault(draw.choice(["drop", "kill"]), plan.id, "model")])


def bystander(draw):
    """Nothing is aimed at it. It is hit by what is aimed at others, at moments that nobody chose."""
    write = draw.write(ORDINARY)
    return Scenario([draw.plan(replace(write, answer=draw.choice(["approve", "edit", "reject"])))])


ON_THE_DATABASE = {
    partial(race_for_a_cap, "database outage", "before"): 1,
    partial(race_for_a_cap, "kill", "during"): 1,
    partial(race_for_a_cap, "delay", "during"): 1,
    partial(paused, "pause"): 1,
    partial(paused, "pause and outage"): 1,
    changed_while_paused: 1,
    partial(undone_in_bulk, "kill"): 1,
    partial(undone_in_bulk, "drop"): 1,
    partial(undone_in_bulk, "database outage"): 1,
    partial(struck_write, "database outage", "after"): 1,
}
"""`make chaos` plays these on SQLite with the others, and then on PostgreSQL."""

WEIGHTS = {
    partial(struck_write, "kill", "before"): 3,
    partial(struck_write, "kill", "during"): 3,
    partial(struck_write, "kill", "after"): 4,
    partial(struck_undo, "kill", "before"): 1,
    partial(struck_undo, "kill", "during"): 2,
    partial(struck_undo, "kill", "after"): 2,
    killed_in_verify: 2,
    killed_in_reconcile: 1,
    partial(struck_write, "freeze", "before", style="sync"): 2,
    partial(struck_write, "freeze", "after"): 1,
    partial(struck_undo, "freeze", "before", style="sync"): 1,
    woken_too_late: 1,
    partial(struck_write, "sigterm", "during"): 2,
    partial(struck_write, "kill server", "after"): 1,
    partial(struck_write, "drop", "after"): 12,
    partial(struck_write, "drop", "during"): 5,
    partial(struck_write, "delay", "during"): 6,
    partial(struck_undo, "drop", "after"): 6,
    partial(struck_undo, "drop", "during"): 3,
    partial(struck_undo, "delay", "during"): 3,
    race_for_a_key: 6,
    cancelled_twice: 5,
    partial(cancelled_while_approved, "kill"): 2,
    rolled_back_by_several: 4,
    partial(stray_answers, "duplicate signal"): 4,
    partial(stray_answers, "late signal"): 4,
    stray_resolutions: 4,
    hasty_answer: 3,
    partial(struck_around_rollovers, "kill"): 1,
    partial(struck_around_rollovers, "drop"): 1,
    partial(struck_around_rollovers, "cancel"): 2,
    messages_around_rollovers: 2,
    sent_during_a_rollback: 3,
    partial(struck_child, "kill", "write"): 1,
    partial(struck_child, "kill", "undo"): 1,
    partial(struck_child, "drop", "undo"): 1,
    partial(struck_child, "cancel", "write"): 2,
    stopped_through_the_parent: 2,
    partial(struck_write, "gateway timeout", "during"): 4,
    partial(struck_undo, "gateway timeout", "during"): 2,
    repeated_by_the_model: 6,
    partial(refused_write, "finishing"): 9,
    partial(refused_write, "before"): 2,
    refused_with_a_key: 3,
    refused_undo: 5,
    refused_before_a_dependent_write: 3,
    partial(undone_on_a_full_disk, 40_000): 2,
    partial(undone_on_a_full_disk, 450_000): 1,
    partial(short_retention, "first workflow deleted"): 2,
    partial(short_retention, "middle workflow deleted"): 1,
    **{partial(deployed_before_the_undo, version): 1 for version in VERSIONS},
    partial(killed_caller, "same key"): 3,
    partial(killed_caller, "new key"): 3,
    partial(through_a_guard, partial(struck_write, "kill", "after")): 2,
    partial(through_a_guard, partial(struck_write, "delay", "during")): 2,
    partial(through_a_guard, partial(struck_undo, "drop", "after")): 2,
    partial(through_a_guard, partial(refused_write, "finishing")): 2,
    partial(through_a_guard, race_for_a_key): 1,
    several_approvers: 5,
    joint_ask: 4,
    withdrawn_in_a_chat: 4,
    **ON_THE_DATABASE,
    bystander: 16,
}


def draw_for(seed, number, take=0):
    return Draw(f"s{seed}-{number}-{take}")
