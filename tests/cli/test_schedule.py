import asyncio
import re
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
import structlog

from surefoot import Client, SurefootError
from surefoot.client.client import internals
from surefoot.testing import ScriptedModel, call
from tests.cli.scripts import goal, pay
from tests.engine import support
from tests.engine.support import Bank
from tests.processes import until


def listed(cli, name):
    return [schedule for schedule in cli("schedule", "list", "--json").json if schedule["id"] == name]


def test_schedule_is_added_paused_run_resumed_and_removed(cli, name):
    add = ["schedule", "add", "shop.py", goal(pay()), "--id", name, "--user", "c-17", "--timezone", "Asia/Tokyo"]
    added = cli(*add, "--cron", "0 9 1 * MON")
    assert (added.out, "surefoot worker shop.py" in added.err) == (f"{name}\n", True)
    assert cli(*add, "--cron", "0 9 1 * MON").out == added.out
    assert "Remove it first" in cli(*add, "--every", "1h", code=2).err
    [schedule] = listed(cli, name)
    times = [datetime.fromisoformat(time).astimezone(ZoneInfo("Asia/Tokyo")) for time in schedule["next_times"]]
    assert all(time.hour == 9 and (time.day == 1 or time.weekday() == 0) for time in times)
    assert times[-1] - times[0] <= timedelta(weeks=4)

    assert "paused" in cli("schedule", "pause", name).out
    run = cli("schedule", "run", name).out.strip()
    until(lambda: run in [each["id"] for each in listed(cli, name)[0]["recent_runs"]])
    assert cli("show", run, "--json").json["user"] == "c-17"
    assert "09:00:00 JST" in cli("schedule", "resume", name).out
    cli("schedule", "remove", name)
    assert listed(cli, name) == []
    assert "There is no schedule" in cli("schedule", "pause", name, code=1).err


@pytest.mark.parametrize(
    ("when", "message"),
    [
        ([], "one of --cron"),
        (["--cron", "0 0 9 * * *"], "Write five fields"),
        (["--cron", "0 9 * * 1#2"], "Write five fields"),
        (["--cron", "61 9 * * *"], "Minute is not in range"),
        (["--cron", "0 9 30 2 *"], "no date that exists"),
        (["--cron", "@daily", "--timezone", "berlin"], "Did you mean Europe/Berlin?"),
        (["--every", "15"], "Write it as 90s"),
        (["--every", "1M"], "Write it as 90s"),
        (["--every", "0s"], "Write it as 90s"),
        (["--every", "1h", "--id", "a~2"], "cannot name a schedule"),
    ],
)
def test_bad_schedule_names_the_remedy_and_adds_nothing(cli, name, when, message):
    assert message in cli("schedule", "add", name, "Go", "--id", name, *when, code=2).err
    assert listed(cli, name) == []


async def test_waiting_run_suppresses_no_other_and_a_private_schedule_stays_private(harness, name):
    client, agent = harness.client, Bank().agent(model=ScriptedModel(call("pay", amount=5), "Paid."))
    await harness.serve(agent)
    schedule = await client.add_schedule(agent, "Pay the rent", every="1s", id=name)
    try:

        async def two_wait():
            return len(await client.pending()) >= 2

        await support.until(two_wait)
        await client.pause_schedule(schedule)
        extra = await asyncio.gather(client.run_schedule(schedule), client.run_schedule(schedule))
        assert len({(await harness.wait(run)).pending[0].id for run in extra}) == 2
        assert {run.goal for run in await client.list()} == {"Pay the rent"}
        oldest = await client.show((await client.pending())[0].run)
        assert (await harness.approve(oldest)).status == "ok"

        described = await client._temporal.get_schedule_handle(f"{name}/{client._scope}").describe()
        assert described.schedule.policy.catchup_window == timedelta(seconds=10)
        assert [(each.id, each.workers) for each in await client.schedules()] == [(name, 1)]
        real = Client(internals(client).connection)
        assert name not in [each.id for each in await real.schedules()]
        for id in (name, described.id):
            with pytest.raises(SurefootError, match="There is no schedule"):
                await real.remove_schedule(id)
    finally:
        await client.remove_schedule(schedule)


@pytest.mark.parametrize(
    ("cron", "zone", "changes"),
    [
        ("30 2 * * *", "America/New_York", ["skips 02:30"]),
        ("30 1 * * *", "America/New_York", ["repeats 01:30"]),
        ("0 */2 * * 7", "Europe/Berlin", ["repeats 02:00", "skips 02:00"]),
        ("30 2 10 3 *", "America/New_York", ["skips 02:30"]),
        ("30 2 1 * SUN", "America/New_York", ["skips 02:30"]),
        ("@daily", "America/Santiago", ["skips 00:00"]),
        ("45 1 * * *", "Australia/Lord_Howe", ["repeats 01:45"]),
        ("15 1 * * *", "Australia/Lord_Howe", []),
        ("30 2 * * MON-FRI", "America/New_York", []),
        ("0 3 * * *", "America/New_York", []),
        ("*/15 * * * *", "America/New_York", []),
        ("30 2 * * *", "UTC", []),
    ],
)
async def test_client_warns_of_a_time_that_daylight_saving_skips_or_repeats(harness, name, cron, zone, changes):
    with structlog.testing.capture_logs() as lines:
        schedule = await harness.client.add_schedule(name, "Go", cron=cron, timezone=zone, id=name)
    await harness.client.remove_schedule(schedule)
    assert sorted(re.search(r"\w+ \d\d:\d\d", warning)[0] for warning in schedule.warnings) == changes
    assert [line["cause"] for line in lines if line.get("schedule") == name] == schedule.warnings


def test_add_warns_once_of_a_time_that_daylight_saving_skips(cli, name):
    added = cli("schedule", "add", name, "Go", "--id", name, "--cron", "30 2 * * *", "--timezone", "America/New_York")
    cli("schedule", "remove", name)
    assert (added.out, added.err.count("skips 02:30")) == (f"{name}\n", 1)
