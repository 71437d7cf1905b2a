import pytest

from surefoot.core import entries as e
from surefoot.workflows.guard import retries
from tests.guard.journals import Run, definition, failure


def after(tool, *codes, unconfirmed=False):
    """The write's state and its next step, after attempts that failed with these codes."""
    run = Run(tool)
    call = run.propose()
    for number, code in enumerate(codes, 1):
        run.record(e.Attempted(call=call.id))
        attempt = retries.FailedAttempt("do", failure(code), number, unconfirmed)
        run.record(retries.entry_for(tool, call, attempt, run.now))
    return call.effect, retries.next_step(tool, call, attempt)


@pytest.mark.parametrize("code", ["timeout", "lost", "error", "bad_result"])
def test_a_write_that_may_have_happened_is_resent_only_if_it_is_idempotent(code):
    assert after(definition(), code) == ("unknown", "reconcile")
    assert after(definition(idempotent=True), code) == ("unknown", "resend")


def test_a_write_that_changed_nothing_is_retried_only_for_a_transient_failure_and_within_its_attempts():
    assert after(definition(), "unavailable") == ("failed", "retry")
    assert after(definition(), "refused") == ("failed", "fail")
    assert after(definition(), *["unavailable"] * 3) == ("failed", "fail")


def test_a_refused_retry_leaves_the_outcome_unknown():
    assert after(definition(idempotent=True), "timeout", "refused") == ("unknown", "reconcile")


def test_an_http_status_alone_does_not_prove_that_nothing_changed():
    assert after(definition(), "unavailable", unconfirmed=True) == ("failed", "fail")
    assert after(definition(idempotent=True), "unavailable", unconfirmed=True) == ("failed", "retry")
    assert after(definition(hooks=["reconcile"]), "unavailable", unconfirmed=True) == ("unknown", "reconcile")


def test_an_unknown_write_can_land_until_its_settling_time():
    tool = definition(settle=30)
    entry = retries.entry_for(tool, Run(tool).propose(), retries.FailedAttempt("do", failure("timeout")), 100)
    assert entry.settles_at == 130


def test_only_a_reconcile_hook_and_never_a_person_leads_to_a_retry():
    attempt, finding = retries.FailedAttempt("do", failure("timeout")), failure("not_happened")
    assert retries.retries_after_reconcile(definition(), attempt, finding, by_person=False)
    assert not retries.retries_after_reconcile(definition(), attempt, finding, by_person=True)
