"""The short set, with real processes. `make chaos` runs the long one."""

from functools import partial

import pytest

from tests.chaos import marathon, scenarios
from tests.chaos.scenarios import struck_undo, struck_write, woken_too_late
from tests.chaos.suite import play

# Each kind of fault. Every worker that is killed or frozen costs seconds, so those are not crossed with every point.
# Only the long set has deploys, which start three workers each, and deletions, for which Temporal takes a minute.
# So too with killed callers, caps, pauses, outages and bulk undo, which each need more processes, runs or waiting.
SHORT = [
    partial(struck_write, "kill", "before"),
    partial(struck_write, "kill", "during", kinds=["reconciled"]),
    partial(struck_write, "kill", "after", kinds=["plain"]),
    partial(struck_undo, "kill", "during"),
    scenarios.killed_in_verify,
    partial(struck_write, "freeze", "before", kinds=["reconciled"], style="sync"),
    woken_too_late,
    partial(struck_write, "sigterm", "during"),
    partial(struck_write, "kill server", "after"),
    partial(struck_write, "drop", "after", kinds=["keyed"]),
    partial(scenarios.through_a_guard, partial(struck_write, "drop", "during")),
    partial(struck_write, "delay", "during"),
    partial(struck_undo, "drop", "after"),
    scenarios.race_for_a_key,
    scenarios.cancelled_twice,
    scenarios.rolled_back_by_several,
    partial(scenarios.stray_answers, "duplicate signal"),
    partial(scenarios.stray_answers, "late signal"),
    partial(scenarios.joint_ask, harms=["drop"]),
    scenarios.hasty_answer,
    partial(scenarios.struck_around_rollovers, "kill"),
    scenarios.messages_around_rollovers,
    scenarios.sent_during_a_rollback,
    partial(scenarios.struck_child, "kill", "write", tool="delegate"),
    partial(scenarios.struck_child, "kill", "undo", tool="batch"),
    partial(scenarios.stopped_through_the_parent, ending="cancel"),
    partial(struck_write, "gateway timeout", "during", kinds=["reconciled"]),
    partial(scenarios.repeated_by_the_model, kinds=["waived"], repeat_answer="approve"),
    partial(scenarios.refused_write, "finishing", kinds=["reconciled"], status=429),
    partial(scenarios.refused_with_a_key, kinds=["onceplain"]),
    partial(scenarios.refused_undo, kinds=["verified"]),
    scenarios.refused_before_a_dependent_write,
    partial(scenarios.undone_on_a_full_disk, 40_000),
]


# Longer than the patience, so that a stuck run is reported as one, and a slow machine is not.
@pytest.mark.timeout(600)
def test_no_fault_breaks_a_promise(tmp_path):
    report = play(tmp_path, SHORT, seed=1, workers=4, at_once=len(SHORT), patience=240, takes=6)

    assert not report.violations, str(report)
    assert set(report.landed) == {fault.name for fault in report.aimed}, str(report)
    assert report.shared, str(report)


@pytest.mark.timeout(600)
def test_long_runs_all_finish_after_their_worker_is_killed(surefoot_server, tmp_path):
    """There are twice as many runs as a worker replays at once. The long set has more runs, and longer ones."""
    assert marathon.play(surefoot_server, tmp_path, runs=12, steps=6) == []


def test_waking_after_the_settling_time_duplicates_a_write_whose_service_ignores_the_key(tmp_path):
    """This is not promised. It also shows that the suite sees a real duplicate, from the fault to the verdict."""
    unkeyed = partial(woken_too_late, kind="reconciled")
    report = play(tmp_path, [unkeyed], seed=1, workers=2, at_once=1, patience=120, takes=6)

    assert report.landed == {"oversleep before write": 1}, str(report)
    broken = [violation.rule for violation in report.violations]
    assert broken == ["duplicate write", "effect that the ledger contradicts"], str(report)
