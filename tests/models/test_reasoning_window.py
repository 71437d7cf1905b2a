"""Reasoning counts against the model's own window, and not against the agent's."""

import json

import pytest

from surefoot import Agent, tool
from tests.models.mock import Call, Raw, Say

THOUGHT = "Let me think. " * 7500


@tool(effect="read")
def lookup(id: int) -> str:
    return f"Order {id} has shipped."


def thinker(limit=None):
    """Thinks for 100 KB before each of three look-ups, and refuses a request of more than `limit` bytes."""
    orders = [3, 2, 1]

    def respond(request):
        if limit and len(json.dumps(request.body)) > limit:
            return Raw({"error": {"code": "context_length_exceeded"}}, 400)
        if "tools" not in request.body:
            return Say("Orders were looked up.")
        return Say(calls=[Call("lookup", {"id": orders.pop()})], thinking=THOUGHT) if orders else Say("Done.")

    return respond


def thoughts(request):
    return json.dumps(request.body).count(THOUGHT)


@pytest.mark.parametrize(
    ("window", "limit", "kept"),
    [
        (1_000_000, None, 3),
        (None, None, 3),
        (60_000, None, 1),
        (20_000, None, 0),
        (None, 150_000, 1),
        (None, 60_000, 0),
    ],
)
async def test_long_reasoning_goes_back_as_far_as_the_model_takes_it(
    harness, server, make, extensions, window, limit, kept
):
    extensions.add("reasoning_content")
    server.default = thinker(limit)
    run = await harness.run(Agent("desk", tools=[lookup]), "Look", model=make("openai-chat", window=window))
    assert (run.status, run.usage.steps, thoughts(server.requests[-1])) == ("ok", 4, kept), run.stop_detail
    assert "Order 3 has shipped." in json.dumps(server.requests[-1].body)


async def test_reasoning_too_large_to_store_does_not_lose_the_reply(harness, server, make):
    server.script(Say("Done.", thinking=THOUGHT * 8))
    run = await harness.run(Agent("desk"), "Look", model=make("openai-chat"))
    assert (run.answer, run.usage.steps) == ("Done.", 1)
