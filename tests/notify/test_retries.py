"""How long a notice waits after a failed attempt."""

import dataclasses
import time
from email.utils import formatdate

import pytest
from temporalio.exceptions import ApplicationError
from temporalio.testing import ActivityEnvironment

from surefoot.activities.notify.channels import from_settings
from surefoot.activities.notify.sending import Sending, retry_delay
from surefoot.core.notices import Delivery, Notice


async def delay_after(channel, attempt):
    environment = ActivityEnvironment()
    environment.info = dataclasses.replace(environment.info, attempt=attempt)
    notice = Notice(id="n", type="run.halted", at=0, run="r", workflow="r", agent="bank", goal="Pay")
    with pytest.raises(ApplicationError) as raised:
        await environment.run(Sending(from_settings("")).send, Delivery(notice=notice, channel=channel))
    return raised.value.next_retry_delay.total_seconds()


@pytest.mark.parametrize("channel", ["webhook", "slack"])
@pytest.mark.parametrize(
    ("header", "attempt", "least"), [("1", 7, 64), ("0", 7, 64), (None, 7, 64), ("soon", 7, 64), ("300", 1, 300)]
)
async def test_notice_waits_the_longer_of_retry_after_and_the_backoff(
    receiver, configure, channel, header, attempt, least
):
    configure(slack=f"{receiver.url}/hook")
    receiver.replies["/hook"], receiver.retry_after = [429], header
    assert least <= await delay_after(channel, attempt) <= least * 1.5


async def test_retry_after_may_be_a_date(receiver):
    receiver.replies["/hook"], receiver.retry_after = [503], formatdate(time.time() + 600, usegmt=True)
    assert 500 < await delay_after("webhook", 1) <= 900


async def test_failure_with_no_http_reply_has_the_same_backoff():
    assert 64 <= await delay_after("email", 7) <= 96


def test_attempts_last_for_hours_and_notices_that_fail_together_come_back_apart():
    assert 2.4 * 3600 < sum(retry_delay(attempt, 1) for attempt in range(1, 22)) < 3.8 * 3600
    assert len({retry_delay(1, 30) for _ in range(20)}) == 20
    assert 3600 <= retry_delay(1, 86400) <= 3960
