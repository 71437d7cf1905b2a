"""The calendar agent on the real engine, judged by its file and by a real SMTP server."""

import pytest

from surefoot.agents.calendar import agent
from surefoot.testing import ScriptedModel, call
from tests.agents.calendars import FILES
from tests.smtp import SmtpServer


@pytest.fixture
def path(tmp_path, monkeypatch):
    (tmp_path / "my.ics").write_bytes(FILES["outlook"])
    monkeypatch.setenv("SUREFOOT_CALENDAR_FILE", str(tmp_path / "my.ics"))
    monkeypatch.setenv("SUREFOOT_CALENDAR_TIMEZONE", "Europe/Berlin")
    return tmp_path / "my.ics"


async def test_goal_alone_works_on_the_sample_and_it_asks_for_what_is_missing(harness):
    run = await harness.run(agent, "Move the stand-up")
    assert run.pending[0].prompt.startswith("Which one?")
    run = await harness.approve(await harness.send(await harness.send(run, "2"), "8 am"))
    assert run.answer.startswith("Moved Stand-up")
    assert run.answer.endswith("08:00 to 08:15.")


async def test_conversation_moves_the_second_asks_before_sending_and_deleting_and_rolls_back(
    harness, path, monkeypatch
):
    with SmtpServer() as smtp:
        smtp.configure(monkeypatch)
        run = await harness.run(agent, "What do I have from 2030-03-28 to 2030-04-10?")
        assert "2. Café, weekly, Mon 2030-04-08 10:00 to 11:00" in run.answer
        run = await harness.send(run, "Move the second meeting to 3 pm")
        assert "untrusted text (list_events)" in run.pending[0].prompt
        assert {'-from: "2030-04-08T10:00"', '+from: "2030-04-08T15:00"'} <= set(run.pending[0].preview.diff)
        run = await harness.approve(run)
        assert (run.answer, run.effects[0].verified) == ("Moved Café, weekly, Mon 2030-04-08 15:00 to 16:00.", True)

        run = await harness.send(run, "Remind me@example.com about it")
        assert (run.pending[0].tool, smtp.messages) == ("send_reminder", [])
        run = await harness.approve(run)
        assert smtp.recipients == [["me@example.com"]]
        assert "2030-04-08 15:00 to 16:00 (Europe/Berlin)" in smtp.messages[0].get_content()

    run = await harness.send(run, "Delete the first one")
    assert (run.pending[0].tool, b"EXDATE" in path.read_bytes()) == ("delete_event", False)
    run = await harness.approve(run)
    assert b'EXDATE;TZID="W. Europe Standard Time":20300401T100000' in path.read_bytes()
    await harness.rollback(run)
    assert path.read_bytes() == FILES["outlook"]


async def test_commitment_binds_a_later_run_of_that_user_whatever_the_model_proposes(harness, path):
    told = await harness.run(agent, "I have a team meeting every Wednesday afternoon", user="u1")
    assert told.status == "ok"
    wednesday = {"title": "Review", "start": "2030-04-03T15:00"}

    def move(packet):
        (event,) = packet.calls("list_events")[0].result["events"]
        return call("move_event", event_id=event["id"], start=wednesday["start"])

    model = ScriptedModel(
        [call("create_event", **wednesday), call("list_events", first_day="2030-04-01", last_day="2030-04-01")],
        move,
        call("create_event", **wednesday, despite_commitments=True),
    )
    run = await harness.run(agent, "Book a review", model=model, user="u1")
    assert ["team meeting every Wednesday" in made.message for made in run.calls if made.error] == [True, True]
    assert (run.pending[0].tool, path.read_bytes()) == ("create_event", FILES["outlook"])

    other = await harness.run(agent, "Book a review on 2030-04-03 at 3 pm", model="rules", user="u2")
    assert other.answer == "Added Review, Wed 2030-04-03 15:00 to 16:00."
