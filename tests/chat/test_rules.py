"""What a customer is shown for a journal and its drafts. These need no server."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from surefoot.activities.agent.streaming import can_stream, draft_text
from surefoot.client.chat.events import Cursor
from surefoot.client.chat.transcript import Transcript
from surefoot.client.reader import PlacedEntry
from surefoot.core import entries as e
from surefoot.core.calls import Decision, Proposal
from surefoot.core.chat import MAX_KEYS, Draft, MessageKey
from surefoot.core.masking import hide_values, without_partial_secret
from surefoot.core.request import Request
from surefoot.core.run_outcomes import RunOutcome
from surefoot.models import OpenAIChat
from tests.chat.support import on_screen
from tests.guard.journals import Run

SPEC = Run().state.agent_spec.model_copy(update={"has_secrets": True, "secret_input": [["pin"]]})
BEGINNING = [
    e.Requested(run="r", agent="a", request=Request(goal="Hi", input={"pin": "open sesame"})),
    e.SpecAccepted(agent_spec=SPEC, nonce="n"),
]


def decided(text, *tools):
    calls = [Proposal(id=f"c{len(text)}", tool=tool) for tool in tools]
    return e.Decided(decision=Decision(context="", model="m", text=text, calls=calls))


def concluded(answer=None, status="ok"):
    return e.Concluded(outcome=RunOutcome(status=status, answer=answer, detail="internal"))


def draft(step, text, said=0):
    return Draft(step=step, said=said, text=text)


def events_of(happenings, after=None, start=0):
    cursor = after and Cursor.of(after)
    transcript = Transcript(lambda placed: placed.number == (cursor.entry if cursor else start), cursor)
    events, number = [], 0
    for each in [*BEGINNING, *happenings]:
        if isinstance(each, Draft):
            events += transcript.read_draft(each)
        else:
            events += transcript.read(PlacedEntry("x", number, each))
            number += 1
    return [*events, *transcript.caught_up()]


TURN = [
    *(draft(1, text) for text in ("Let", "Let me see", "", "I will ", "I will look")),
    decided("I will look.", "pay"),
    draft(1, "A frozen attempt goes on"),
    draft(2, "It costs"),
    decided("It costs 999."),
    e.Corrected(text="internal"),
    *(draft(3, text) for text in ("Say open", "Say open ses", "Say open sesame to", "Say open sesame to her")),
    decided("Say open sesame to him."),
    concluded("Say open sesame to him."),
]


def test_retried_refused_and_differing_text_is_taken_back_and_secrets_never_show():
    events = events_of(TURN)
    assert on_screen(events) == ["I will look.", "Say [hidden] to him."]
    assert [event.message for event in events if event.type == "reset"] == ["m1", "m2", "m3"]
    assert (events[-1].type, events[-1].text) == ("done", "Say [hidden] to him.")
    assert not any(word in event.text for event in events for word in ("open", "frozen", "internal"))


def test_a_turn_resumes_from_any_event_whatever_drafts_are_left():
    events = events_of(TURN)
    for cut, last in enumerate(events[:-1], 1):
        for first_draft in range(len(TURN)):
            left = [each for at, each in enumerate(TURN) if at >= first_draft or not isinstance(each, Draft)]
            whole = [*events[:cut], *events_of(left, last.id)]
            assert (on_screen(whole), whole[-1]) == (on_screen(events), events[-1])
    assert events_of(TURN, events[-1].id) == []


@pytest.mark.parametrize("ending", ["", "abc"])
@pytest.mark.parametrize("place", [{}, {"message": "m1", "length": 4, "text_digest": "d1"}, None])
def test_an_event_id_never_ends_in_a_dot_and_reads_back(place, ending):
    where = {"awaited": MessageKey("k" * 16, "c" * 8)} if place is None else {"execution": "x", "entry": 3, **place}
    cursor = Cursor(**where, ending=ending)
    assert (cursor.id.endswith("."), Cursor.of(cursor.id)) == (False, cursor)


def test_resuming_in_mid_sentence_gives_only_the_rest():
    first = events_of([draft(1, "Your parcel")])
    rest = events_of([decided("Your parcel left."), concluded("Your parcel left.")], first[-1].id)
    assert [(event.type, event.text) for event in rest] == [("text", " left."), ("done", "Your parcel left.")]


@pytest.mark.parametrize("tools", [(), ("final_answer",)])
def test_an_answer_that_was_not_streamed_waits_for_its_checks(tools):
    events = events_of(
        [decided("Wrong", *tools), e.Corrected(text="No"), decided("Right.", *tools), concluded("Right.")]
    )
    assert [(event.type, event.text) for event in events] == [("text", "Right."), ("done", "Right.")]


def test_a_refused_answer_is_taken_back_although_the_next_draft_arrives_before_the_refusal():
    early, late = [draft(1, "Wrong"), decided("Wrong"), draft(2, "Right")], [e.Corrected(text="No."), draft(2, "Right")]
    assert on_screen(events_of([*early, *late])) == ["Right"]


def test_a_stopped_turn_takes_back_its_draft():
    events = events_of([draft(1, "Half a"), concluded(status="stopped")])
    assert [(event.type, event.text) for event in events] == [("text", "Half a"), ("reset", ""), ("done", "")]


def test_a_message_sent_during_a_reply_gets_only_its_own_turn():
    earlier = [e.Messaged(text="Also"), draft(1, "First"), decided("First."), concluded("First.")]
    own = [
        e.Continued(),
        e.Delivered(),
        draft(2, "Left over"),
        draft(2, "Sec", 1),
        decided("Second."),
        concluded("Second."),
    ]
    assert [event.text for event in events_of([*earlier, *own], start=2)] == ["Sec", "ond.", "Second."]


def test_a_turn_ends_if_the_run_closes_before_the_model_has_read_its_message():
    rolled_back = [e.RollbackAsked(to=None, token="t"), e.RollbackEnded(standing=[]), e.Closed()]
    (done,) = events_of([concluded(status="failed"), e.Messaged(text="Again"), *rolled_back], start=3)
    assert (done.type, done.status, done.reason) == ("done", "stopped", "cancelled")


def test_a_wait_ends_a_turn_once():
    outage = [draft(1, "Half"), e.ModelUnavailable(reason="internal", gives_up_at=9)]
    events = events_of(outage)
    assert [(event.type, event.reason) for event in events] == [("text", None), ("reset", None), ("waiting", "model")]
    assert events_of(outage[1:], events[-1].id) == []


@given(st.data(), st.lists(st.text('ab"\n…', min_size=4, max_size=7), min_size=1, max_size=3))
def test_the_shown_beginning_of_a_text_is_a_beginning_of_the_masked_whole(data, secrets):
    secrets = sorted(set(secrets), key=lambda secret: (-len(secret), secret))
    parts = [part for each in secrets for part in (each, each[:4], repr(each)[1:-1])]
    text = "".join(data.draw(st.lists(st.sampled_from([*parts, *"ab …"]), max_size=8)))
    for length in range(len(text) + 1):
        assert hide_values(text, secrets).startswith(
            hide_values(without_partial_secret(text[:length], secrets), secrets)
        )
    assert without_partial_secret(f"{text}.", secrets) == f"{text}."


@pytest.mark.parametrize("call", ['<tool_call>{"name"', '{"name": "pay"', '[{"name"', "[TOOL_CALLS]pay"])
def test_a_call_that_is_written_as_text_is_not_in_the_draft(call):
    assert draft_text(f"One moment (or two).\n{call}") == "One moment (or two).\n"


def test_a_run_keeps_only_its_newest_keys():
    run, keys = Run(), [MessageKey.of(str(n), "Hi") for n in range(MAX_KEYS + 1)]
    for key in keys:
        run.record(e.Messaged(text="Hi", token=key.token))
    assert run.state.chat_keys == dict(keys[1:])


def test_a_model_whose_complete_was_overridden_is_not_streamed():
    class Checked(OpenAIChat):
        async def complete(self, packet): ...

    class Renamed(OpenAIChat): ...

    class Wrapper:
        async def complete(self, packet): ...

        def __getattr__(self, name):
            return getattr(OpenAIChat("m"), name)

    patched = OpenAIChat("m")
    patched.complete = Checked("m").complete
    assert [can_stream(model) for model in (Renamed("m"), Checked("m"), Wrapper(), patched)] == [True, *[False] * 3]
