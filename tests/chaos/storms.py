"""Makes scenarios dense: a fault on most requests of a run, beside the faults that its scenario aims."""

import random
from dataclasses import replace
from functools import partial

from tests.chaos import scenarios
from tests.chaos.plans import Fault, Handover, Scenario, kind_of
from tests.chaos.scenarios import GUARDED, UNDOABLE

HEAVY = {"kill": 0.026, "freeze": 0.011, "sigterm": 0.003, "kill server": 0.002, "database outage": 0.004}
"""The chance that an added fault is of each kind that hits many runs. With many more, no worker would finish a task."""

_ERRORS = {"model": (429, 500, 503), "write": (500, 502), "undo": (500, 502)}
"""A 4xx status to a write or an undo has rules and scenarios of its own."""


def stormy(maker, draw):
    scenario = maker(draw)
    # A scenario's own faults on a write, its undo and its ask are staged to follow each other, so none is added there.
    staged = {fault.ref for fault in scenario.faults}
    plans, added = [_with_reads(plan, draw) for plan in scenario.plans], []
    for plan in plans:
        added += _on_a_hook(draw, plan.id, "notice")
        added += _on_a_hook(draw, plan.id, "model") if plan.driver != "guard" else []
    by_ref = {write.ref: (write, plan) for plan in plans for write in plan.writes}
    for write, plan in by_ref.values():
        added += _around(draw, write, plan)
        if write.ref not in staged:
            added += _on_the_write(draw, write, plan)
    return replace(scenario, plans=plans, faults=scenario.faults + added)


def _with_reads(plan, draw):
    def changed(call):
        if isinstance(call, Handover):
            return replace(call, plans=[_with_reads(child, draw) for child in call.plans])
        return replace(call, reads_first=plan.driver != "guard" and draw.random() < 0.5)

    return replace(plan, steps=[[changed(call) for call in step] for step in plan.steps])


def _around(draw, write, plan):
    kind = kind_of(write.tool)
    has = {
        "model": plan.driver != "guard",
        "read": write.reads_first,
        "check": kind.check,
        "preview": kind.preview,
        "verify": kind.verify,
        "reconcile": "reconcile" in (kind.do, kind.undo),
    }
    return [fault for op in has if has[op] for fault in _on_a_hook(draw, write.ref, op)]


def _on_a_hook(draw, ref, op):
    """Each fault meets another attempt, since these requests are safe to repeat."""
    return [_fault(draw, ref, op, "during", ["drop", "refuse"]) for _ in range(draw.randint(2, 3))]


def _on_the_write(draw, write, plan):
    kind = kind_of(write.tool)
    faults = [Fault(draw.choice(["duplicate signal", "late signal"]), write.ref, "ask") for _ in range(2)]
    for op, safeguard in (("write", kind.do), ("undo", kind.undo)):
        # A lost request is followed by another attempt, so that the fault after it is reached too.
        for _ in range({None: 0, "none": draw.randint(0, 1), "reconcile": draw.randint(0, 1), "key": 2}[safeguard]):
            faults.append(_fault(draw, write.ref, op, draw.choice(["before", "during"]), ["drop", "refuse"]))
        if safeguard and draw.random() < 0.25:
            faults.append(_fault(draw, write.ref, op, "during", ["delay", "gateway timeout"]))
        elif safeguard:
            faults.append(_fault(draw, write.ref, op, draw.choice(["after", "finishing"]), ["drop", "refuse"]))
    # A caller's process joins a run that exists, and names no tenant.
    if plan.driver == "guard" and not plan.tenant and write not in plan.steps[0] and draw.random() < 0.6:
        faults.append(Fault("kill caller", write.ref, "write", "before"))
    return faults


def _fault(draw, ref, op, point, light):
    # A notice does not say which worker sent it.
    heavy = {} if op == "notice" else HEAVY
    harm = draw.choices([*heavy, draw.choice(light)], [*heavy.values(), 1 - sum(heavy.values())])[0]
    return Fault(harm, ref, op, point, draw.choice(_ERRORS.get(op, (429, 500, 503))) if harm == "refuse" else 0)


def _writes(draw, count):
    answers = draw.choices(["approve", "edit", "reject"], [4, 2, 1], k=count)
    return [draw.write([*UNDOABLE, "keyed", "verified", "guarded", *GUARDED], answer=answer) for answer in answers]


def _undone(draw):
    return draw.choice([{"on_failure": "rollback", "ending": "give_up"}, {"ending": "question"}, {"rollbacks": 2}])


def long_run(draw):
    return Scenario([draw.plan(*_writes(draw, 4), **_undone(draw))])


def conversation(draw):
    first, *turns = _writes(draw, 4)
    return Scenario([draw.plan(first, turns=turns, rollbacks=1)])


def team(draw):
    tool = draw.choice(["delegate", "batch"])
    children = [draw.long_plan(*_writes(draw, 2)) for _ in range(1 + (tool == "batch"))]
    calls = draw.write(UNDOABLE), draw.handover(tool, *children)
    return Scenario([draw.long_plan(*calls, on_failure="rollback", rollbacks=1)])


WEIGHTS = scenarios.WEIGHTS | {
    long_run: 40,
    conversation: 30,
    team: 25,
    partial(scenarios.through_a_guard, long_run): 50,
    scenarios.several_approvers: 12,
    scenarios.joint_ask: 12,
    scenarios.withdrawn_in_a_chat: 20,
    scenarios.bystander: 1,
    **dict.fromkeys(scenarios.ON_THE_DATABASE, 2),
}


def endless_mix(seed):
    """Each scenario comes once before any comes again, and then they go by weight."""
    chance, deck = random.Random(seed), list(WEIGHTS)
    while True:
        chance.shuffle(deck)
        yield from (partial(stormy, maker) for maker in deck)
        deck = [maker for maker, weight in WEIGHTS.items() for _ in range(weight)]


def is_enough(faults, ended, playing):
    """About two in three faults land. The last scenario to end asks again, and then counts only what has landed."""
    expected = sum(max(len(scenario.injected), len(scenario.faults) * 2 // 3) for scenario in playing)
    has_stalled = len(ended) >= len(WEIGHTS) and not any(scenario.injected for scenario in ended[-len(WEIGHTS) :])
    return has_stalled or sum(len(scenario.injected) for scenario in ended) + expected >= faults
