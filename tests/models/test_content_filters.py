"""A conversation goes on after a provider's content filter has refused one of its requests."""

import json

import pytest

from surefoot import Agent, Policy, tool
from surefoot.core.errors import SurefootError
from surefoot.testing import ScriptedModel
from tests.models.mock import Call, Raw, Say

AZURE = {"error": {"code": "content_filter", "message": "The prompt triggered the content management policy."}}


@tool(effect="read")
def read_review() -> str:
    return "A vile review."


@pytest.fixture
def filtering(server):
    """Refuses any request that holds "vile". Gives the replies in the list, and then "Done."."""
    replies = []

    def respond(request):
        if "vile" in json.dumps(request.body):
            return Raw(AZURE, 400)
        return replies.pop(0) if replies else Say("Done.")

    server.default = respond
    return replies


async def test_refused_message_is_not_sent_again(harness, server, model, filtering):
    run = await harness.run(Agent("desk"), "Hello there", model=model)
    run = await harness.send(run, "Something vile")
    assert (run.status, run.stop_reason) == ("failed", "model_error")
    assert "Something vile" in (await harness.client.packet(run, 2)).model_dump_json()

    run = await harness.send(run, "Something kind")
    story = json.dumps(server.requests[-1].body)
    assert (run.status, "Hello there" in story, "Something kind" in story) == ("ok", True, True)
    assert (await harness.client.replay(run)).ok


async def test_refused_goal_and_input_are_not_sent_again(harness, make, filtering):
    filtering.append(Say(calls=[Call("read_more", {"id": "goal"})]))
    run = await harness.run(Agent("desk"), "Something vile", input={"note": "vile"}, model=make("openai-chat"))
    assert (run.status, (await harness.send(run, "Sorry")).status) == ("failed", "ok")


async def test_refused_result_is_not_sent_again_even_if_it_is_read_again(harness, make, filtering):
    filtering += [Say(calls=[Call("read_review")])] * 2
    run = await harness.run(Agent("desk", tools=[read_review]), "Read", model=make("openai-chat"))
    assert (run.status, (await harness.send(run, "Go on")).status) == ("failed", "ok")


async def test_refused_context_is_left_out_after_a_second_refusal(harness, make, filtering):
    run = await harness.run(Agent("desk", context=[read_review]), "Read", model=make("openai-chat"))
    assert [(await harness.send(run, "Go on")).status for _ in range(2)] == ["failed", "ok"]


async def test_models_own_reply_is_left_out_after_a_third_refusal(harness, make, filtering):
    filtering.append(Say("A vile answer."))
    run = await harness.run(Agent("desk"), "Hello", model=make("openai-chat"))
    assert [(await harness.send(run, "Go on")).status for _ in range(4)] == ["failed", "failed", "failed", "ok"]


async def test_refusal_that_arrives_as_a_stopped_reply_ends_only_its_turn(harness, server, make):
    stopped = Raw(Say().body("anthropic") | {"stop_reason": "refusal"})
    server.default = lambda request: stopped if "vile" in json.dumps(request.body) else Say("Done.")
    run = await harness.run(Agent("desk"), "Hello", model=make("anthropic"))
    assert [(await harness.send(run, text)).status for text in ("Something vile", "Sorry")] == ["failed", "ok"]


async def test_bug_in_a_model_of_ones_own_is_not_taken_for_an_outage(harness):
    model = ScriptedModel(lambda packet: {}["choices"])
    run = await harness.run(Agent("desk", decide=Policy(attempts=2, backoff=0.01)), "Hello", model=model)
    assert (run.stop_reason, len(model.packets), "KeyError" in run.stop_detail) == ("model_unavailable", 2, True)


async def test_step_that_waits_for_the_model_has_a_packet_and_a_step_never_begun_has_none(harness, server, make):
    server.script(Raw({"error": "No."}, 401), Say("Done."))
    run = await harness.run(Agent("desk"), "Hello", model=make("openai-chat"))
    assert (run.status, (await harness.client.packet(run, 1)).goal) == ("needs_human", "Hello")
    with pytest.raises(SurefootError, match="no step 2"):
        await harness.client.packet(await harness.approve(run), 2)
