import pytest

from surefoot.core import entries as e
from surefoot.core.calls import EarlierWrite
from surefoot.workflows.guard import approvals, repeats
from tests.guard.journals import Run, definition, failure


@pytest.mark.parametrize(
    ("policy", "claimed_risk", "expected"),
    [
        ({"risk": "high"}, None, True),
        ({"risk": "high"}, "low", True),
        ({"risk": "low"}, None, False),
        ({"risk": "low"}, "high", True),
        ({"risk": "low", "approval": True}, None, True),
        ({"risk": "high", "approval": False}, None, False),
    ],
)
def test_a_decision_can_raise_a_tools_risk_and_never_lower_it(policy, claimed_risk, expected):
    tool = definition(**policy)
    assert approvals.needs_approval(tool, Run(tool).propose(risk=claimed_risk)) is expected


@pytest.mark.parametrize("change", [{"arguments": {"amount": 99}}, {"risk": "high"}, {"version": "2"}])
def test_an_approval_covers_only_the_call_that_the_approver_saw(change):
    run = Run(definition(risk="medium"))
    call = run.propose()
    assert not approvals.is_approved(run.state, call, [])
    run.approve(call)
    assert approvals.is_approved(run.state, call, [])
    run.admit(call, **change)
    assert not approvals.is_approved(run.state, call, [])


def test_an_approval_in_one_role_does_not_count_for_another():
    run = Run()
    run.approve(call := run.propose(), approver="support")
    assert approvals.is_approved(run.state, call, ["support"])
    assert not approvals.is_approved(run.state, call, ["finance"])


def test_an_approval_lapses_when_its_evidence_changes():
    run = Run()
    run.approve(call := run.propose())
    run.record(e.Validated(what="evidence", call=call.id, problem="The total is now 5."))
    assert not approvals.is_approved(run.state, call, [])


def test_an_approval_that_did_not_mention_a_repeat_does_not_cover_it():
    run = Run()
    run.approve(call := run.propose())
    run.record(e.RepeatFound(call=call.id, earlier=EarlierWrite(run="r", call="c0")))
    assert not approvals.is_approved(run.state, call, [])


def test_a_write_that_failed_its_verification_is_not_made_again_without_a_person():
    run = Run(definition(risk="low"))
    first = run.make(run.propose())
    assert approvals.reason_to_ask(run.state, run.propose()) is None
    run.record(e.Validated(what="verify", call=first.id, problem="Not found."))
    assert "failed its verification" in approvals.reason_to_ask(run.state, run.propose())


def test_a_write_is_a_repeat_while_the_same_write_is_in_effect():
    run = Run()
    first = run.make(run.propose())
    assert repeats.earlier_write(run.state, run.propose()).call == first.id
    assert repeats.earlier_write(run.state, run.propose(amount=2)) is None
    run.record(e.Undone(call=first.id))
    assert repeats.earlier_write(run.state, run.propose()) is None


@pytest.mark.parametrize(
    ("policy", "expected"),
    [({}, "ask"), ({"risk": "low"}, "allow"), ({"repeat": "allow"}, "allow"), ({"repeat": "refuse"}, "refuse")],
)
def test_the_policy_for_a_repeat_depends_on_the_risk_unless_the_tool_sets_it(policy, expected):
    run = Run(definition(**policy))
    run.make(run.propose())
    call = run.propose()
    assert repeats.repeat_policy(run.state, call, repeats.earlier_write(run.state, call)) == expected


def test_a_repeat_of_an_unconfirmed_write_always_needs_a_person():
    run = Run(definition(risk="low", repeat="allow"))
    first = run.propose()
    run.record(e.Attempted(call=first.id))
    run.record(e.NotApplied(call=first.id, action="do", failure=failure("unavailable"), unconfirmed=True))
    call = run.propose()
    assert repeats.repeat_policy(run.state, call, repeats.earlier_write(run.state, call)) == "ask"
