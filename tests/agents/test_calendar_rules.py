from datetime import datetime, timedelta

import pytest

from surefoot.agents.calendar import agent
from surefoot.agents.calendar.phrases import commitment_in
from surefoot.core.model import Exchange, Packet, Turn

MONDAY = Exchange(id="x1", tool="today", arguments={}, content="", result={"date": "2030-03-25"})
CALL = {"id": "e", "title": "Call", "start": "2030-03-26T14:00", "end": "2030-03-26T15:00", "location": ""}
FOUND = Exchange(id="c1", tool="list_events", arguments={}, content="", result={"events": [CALL], "total": 1})


def proposed(goal, *calls):
    packet = Packet(instructions="", task="", goal=goal, context=[MONDAY], turns=[Turn(calls=list(calls))])
    (call,) = agent.rules(packet).calls
    return {"tool": call.tool} | call.arguments


@pytest.mark.parametrize(
    ("goal", "wanted"),
    [
        ("What do I have tomorrow?", {"first_day": "2030-03-26", "last_day": "2030-03-26"}),
        ("Show next month", {"first_day": "2030-04-01", "last_day": "2030-04-30"}),
        ("What is on 01/02?", {"tool": "ask_user"}),
        ("Book lunch with Sales on Friday at noon", {"title": "Lunch with Sales", "start": "2030-03-29T12:00"}),
        ('Add "Monday plan" on April 2 from 2 to 3:30 pm', {"start": "2030-04-02T14:00", "minutes": 90}),
        ("Add a day off on 5 January, all day", {"title": "Day off", "start": "2031-01-05"}),
        ("Schedule a review tomorrow at 3", {"tool": "ask_user"}),
        ("Schedule a meeting tomorrow at 3 pm", {"question": "What is the event called?"}),
        ("Add yoga every Friday at 7 am", {"tool": "give_up"}),
        ("I have a team meeting every Wednesday afternoon", {"tool": "remember", "key": "team wednesday"}),
        ("I no longer have a team meeting every Wednesday", {"tool": "remember", "key": "team wednesday"}),
    ],
)
def test_first_proposal(goal, wanted):
    assert wanted.items() <= proposed(goal).items()


@pytest.mark.parametrize(
    ("goal", "wanted"),
    [
        ("Move the call to Friday", {"start": "2030-03-29T14:00"}),
        ("Move tomorrow's 2 pm call to Friday 3 to 5 pm", {"start": "2030-03-29T15:00", "minutes": 120}),
        ("Move the call to 9am anyway", {"start": "2030-03-26T09:00", "despite_commitments": True}),
        ("Move the call to Friday at 3", {"tool": "ask_user"}),
        ("Cancel the 4 pm call", {"tool": "give_up"}),
        ("Remind me about the call", {"question": "To which email address?"}),
    ],
)
def test_proposal_once_the_event_is_found(goal, wanted):
    assert wanted.items() <= proposed(goal, FOUND).items()


@pytest.mark.parametrize("events", [[CALL, CALL], [CALL | {"start": "2030-03-05T14:00", "end": "2030-03-05T15:00"}]])
def test_listing_that_is_doubled_or_of_other_days_is_not_acted_on(events):
    listing = FOUND.model_copy(update={"result": {"events": events, "total": 1}})
    assert proposed("Move the call to Friday", listing)["tool"] == "give_up"


@pytest.mark.parametrize(
    ("remembered", "busy"),
    [
        ("I have a team meeting every Wednesday afternoon", [12, 14, 17]),
        ("Team meeting on Wednesdays from 2 to 4 pm", [14]),
        ("No meetings before 10 am on weekdays", [9]),
        ("Keep Monday to Friday mornings free", [9, 11]),
        ("Does not work on Wednesdays", [9, 11, 12, 14, 17, 18]),
        ("Team meeting every Thursday afternoon", []),
        ("I prefer meetings on Wednesday afternoons", []),
        ("I no longer have a team meeting every Wednesday afternoon", []),
    ],
)
def test_hours_of_a_wednesday_that_a_memory_keeps_free(remembered, busy):
    commitment = commitment_in(remembered)
    starts = [datetime.fromisoformat(f"2030-03-27T{hour:02}:00") for hour in (9, 11, 12, 14, 17, 18)]
    assert [at.hour for at in starts if commitment and commitment.overlaps(at, at + timedelta(hours=1))] == busy
