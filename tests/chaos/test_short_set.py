"""The short set, with real processes. `make chaos` runs the long one."""

from functools import partial

import pytest

from tests.chaos.scenarios import WEIGHTS, woken_too_late
from tests.chaos.suite import play


# Longer than the patience, so that a stuck run is reported as one, and a slow machine is not.
@pytest.mark.timeout(600)
def test_no_fault_breaks_a_promise(tmp_path):
    report = play(tmp_path, list(WEIGHTS), seed=1, workers=3, at_once=len(WEIGHTS), patience=240, takes=6)

    assert not report.violations, str(report)
    assert set(report.landed) == {fault.name for fault in report.aimed}, str(report)
    assert report.shared, str(report)


def test_waking_after_the_settling_time_duplicates_a_write_whose_service_ignores_the_key(tmp_path):
    """This is not promised. It also shows that the suite sees a real duplicate, from the fault to the verdict."""
    unkeyed = partial(woken_too_late, kind="reconciled")
    report = play(tmp_path, [unkeyed], seed=1, workers=2, at_once=1, patience=120, takes=6)

    assert report.landed == {"oversleep before write": 1}, str(report)
    assert [violation.rule for violation in report.violations] == ["duplicate write"], str(report)
