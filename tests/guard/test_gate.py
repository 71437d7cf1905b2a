import pytest

from surefoot.core import entries as e
from surefoot.workflows.guard import gate, skipping
from tests.guard.journals import Run, definition, failure

LOOK = definition("look", writes=False, risk="low")


def refusal(run, call):
    found = gate.screen(run.state, call) or gate.admit(run.state, call, call.arguments)
    return found and found.code


def test_a_misspelt_tool_is_refused_with_the_nearest_name():
    run = Run()
    assert "Did you mean 'pay'?" in gate.screen(run.state, run.propose("pya")).message


@pytest.mark.parametrize(
    ("policy", "request_", "expected"),
    [
        ({}, {}, None),
        ({}, {"forbid": ["pay"]}, "forbidden"),
        ({}, {"allow": []}, "forbidden"),
        ({"roles": ["staff"]}, {}, "forbidden"),
        ({"roles": ["staff"]}, {"role": "guest"}, "forbidden"),
        ({"roles": ["staff"]}, {"role": "staff"}, None),
        ({"environments": ["test"]}, {}, "forbidden"),
        ({"environments": ["test"]}, {"environment": "live"}, "forbidden"),
        ({"offered": False}, {}, "unknown_tool"),
    ],
)
def test_a_run_uses_only_the_tools_that_it_may(policy, request_, expected):
    run = Run(definition(**policy), **request_)
    assert refusal(run, run.propose()) == expected


def test_the_budget_counts_earlier_calls_of_the_same_decision():
    run = Run(calls=2)
    calls = run.decide(("pay", 1), ("pay", 2), ("pay", 3))
    assert [refusal(run, call) for call in calls] == [None, None, "over_budget"]


def test_a_rejected_call_is_refused_until_the_user_writes_again():
    run = Run()
    run.fail(run.propose(), "rejected")
    assert refusal(run, run.propose()) == "rejected"
    assert refusal(run, run.propose(amount=2)) is None
    run.record(e.Messaged(text="Do pay it."))
    run.record(e.Delivered())
    assert refusal(run, run.propose()) is None


def test_a_write_waits_for_the_read_that_it_requires():
    run = Run(definition(requires=["look"]), LOOK)
    assert refusal(run, run.propose()) == "missing_evidence"
    run.make(run.propose("look"))
    assert refusal(run, run.propose()) is None


def test_the_same_write_twice_in_a_decision_is_a_copy_only_with_no_other_write_between():
    run = Run()
    *_, last = run.decide(("pay", 1), ("pay", 1))
    assert refusal(run, last) == "duplicate"
    assert gate.is_adjacent_copy(run.state, last, last.arguments)
    *_, last = run.decide(("pay", 1), ("pay", 2), ("pay", 1))
    assert not gate.is_adjacent_copy(run.state, last, last.arguments)


def test_further_rules_apply_to_writes_and_not_to_reads():
    run, rules = Run(definition(), LOOK), [lambda call, arguments: failure("no_plan")]
    write, read = run.decide(("pay", 1), ("look", 1))
    assert gate.admit(run.state, write, write.arguments, rules).code == "no_plan"
    assert gate.admit(run.state, read, read.arguments, rules) is None


def test_a_failed_write_skips_later_writes_but_not_reads_or_low_risk_writes():
    run = Run(definition(), definition("note", risk="low"), LOOK)
    first, *later = run.decide(("pay", 1), ("pay", 2), ("note", 1), ("look", 1))
    failed = [skipping.failed_write(run.state, run.fail(first, "refused"))]
    assert [bool(skipping.reason_to_skip(call, failed)) for call in later] == [True, False, False]


def test_a_write_runs_after_a_rejected_one_only_if_it_was_approved_after_the_rejection():
    run = Run()
    first, before, after = run.decide(("pay", 1), ("pay", 2), ("pay", 3))
    run.approve(before)
    run.fail(first, "rejected")
    run.approve(after)
    assert skipping.reason_to_skip(before, [first]).code == "skipped"
    assert skipping.reason_to_skip(after, [first]) is None
