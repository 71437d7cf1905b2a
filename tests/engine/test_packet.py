"""What the model is shown: its budget, its paging, and what compaction keeps."""

import itertools
import json

import pytest

from surefoot import Agent, Budget, Policy, ToolContext, tool
from surefoot.core.prompt.packet import head_bytes, turn_bytes, version
from surefoot.models import ModelError, Reply, Usage
from surefoot.testing import ScriptedModel, call
from tests.engine.support import Bank, heard


@tool(effect="read")
def page(n: int, size: int = 1500) -> dict:
    return {"n": n, "rows": [f"row {n}-{row}" for row in range(size // 12)], "last": "the end"}


def reading(steps, *first):
    return ScriptedModel(
        *first, lambda packet: call(page, n=packet.step) if packet.step < steps else "Done.", repeat=True
    )


def size(packet):
    return head_bytes(packet) + sum(map(turn_bytes, packet.turns))


class Helper:
    """A small model that gives each of its replies in turn."""

    name = "small"

    def __init__(self, *replies):
        self.packets, self._replies = [], itertools.chain(replies, itertools.repeat(replies[-1]))

    async def complete(self, packet):
        self.packets.append(packet)
        reply = next(self._replies)
        if isinstance(reply, Exception):
            raise reply
        return reply


async def test_packet_fits_its_window_and_keeps_the_goal_answers_effects_and_notes(harness):
    bank, small = Bank(risk="low"), Helper(Reply(text="Pages were read.", usage=Usage(input_tokens=1_000_000)))
    first = (
        call("ask_user", question="Who?"),
        call("pay", amount=7),
        call("take_note", kind="assumption", text="B is a typo"),
    )
    model = reading(24, *first)
    agent = Agent("reader", tools=[page, bank.pay], window=5000, notes=True, budget=Budget(steps=30), small_model=small)
    run = await harness.answer(await harness.run(agent, "Read the ledger", model=model), "Account A, please")
    last = model.packets[-1]
    assert (run.status, max(map(size, model.packets)) <= 15_000, len(run.calls)) == ("ok", True, 23)
    for kept in (
        "Read the ledger",
        "Account A, please",
        'c2 pay(amount="7", to="A"): done',
        "B is a typo",
        "Pages were read.",
    ):
        assert kept in last.task
    assert all(each.content for packet in model.packets for each in packet.calls())
    assert ("Earlier summary: Pages were read." in small.packets[1].task, run.usage.tokens > 1_000_000) == (True, True)

    grew = [(a.task, a.tools, a.turns) == (b.task, b.tools, b.turns[:-1]) for a, b in itertools.pairwise(model.packets)]
    assert grew.count(False) == len(small.packets) < 8

    await harness.stop()
    contexts = {
        event["step"]: event["context"] for event in await harness.client.trace(run) if event["event"] == "decided"
    }
    for step in 1, 12, 24:
        packet = await harness.client.packet(run, step)
        assert (packet, version(packet)) == (model.packets[step - 1], contexts[step])


async def test_only_a_whole_summary_is_kept(harness):
    small = Helper(
        Reply(text="Whole."), ModelError("429"), ModelError("429"), Reply(), Reply(text="Ha", problem="Cut off.")
    )
    agent = Agent(
        "reader", tools=[page], window=3000, budget=Budget(steps=30), small_model=small, decide=Policy(backoff=0)
    )
    model = reading(22)
    assert (await harness.run(agent, "Read", model=model)).status == "ok"
    assert (len(small.packets) >= 5, model.packets[-1].task.endswith("Whole.")) == (True, True)


async def test_tool_cards_that_alone_overflow_the_window_get_a_clear_stop(harness):
    model = ScriptedModel("Hello.")
    run = await harness.run(Agent("reader", "Long. " * 2000, window=2000), "Read", model=model)
    assert (run.stop_reason, "instructions and tool cards take" in run.stop_detail, model.packets) == (
        "context_overflow",
        True,
        [],
    )


@pytest.mark.parametrize("limit", [9000, 0])
async def test_overflow_at_the_server_compacts_and_asks_again_a_bounded_number_of_times(harness, limit):
    def small_server(packet):
        if size(packet) > limit:
            raise ModelError("Too many tokens.", kind="overflow")
        return call(page, n=packet.step) if packet.step < 8 else "Done."

    run = await harness.run(Agent("reader", tools=[page]), "Read", model=ScriptedModel(small_server, repeat=True))
    assert (run.stop_reason, run.usage.steps) == ((None, 8) if limit else ("context_overflow", 0))


async def test_server_that_silently_cuts_the_prompt_earns_a_warning(harness):
    model = ScriptedModel(Reply(text="Hello.", usage=Usage(input_tokens=2000)))
    run = await harness.run(Agent("reader", "Some words. " * 3000), "Read", model=model)
    assert "probably cut the prompt" in run.warnings[0]


async def test_model_can_page_through_a_long_result_and_a_long_goal(harness):
    def read_on(packet):
        pages = [each.result for each in packet.calls("read_more")[1:]]
        offset = pages[-1]["next_offset"] if pages else 0
        return "Done." if offset is None else call("read_more", id="c1", offset=offset)

    goal = "Start. " + "filler " * 50_000 + "The needle is 42. " + "filler " * 50_000 + "Finish."
    model = ScriptedModel(
        call(page, n=1, size=30_000), call("read_more", id="goal", find="NEEDLE"), read_on, repeat=True
    )
    assert (await harness.run(Agent("reader", tools=[page]), goal, model=model)).status == "ok"
    assert "read_more" in [spec.name for spec in model.packets[0].tools]
    first, needle, *pages = model.packets[-1].calls()
    assert (first.result["last"], "read_more" in heard(model, 0)["notes"][0]) == ("the end", True)
    assert (
        "Start." in model.packets[0].task,
        "Finish." in model.packets[0].task,
        "needle is 42" in needle.result["text"],
    ) == (True,) * 3
    assert json.loads("".join(each.result["text"] for each in pages)) == page(1, 30_000)


async def test_context_providers_run_before_the_first_decision_and_again_when_stale(harness):
    fetched = []

    def policy(ctx: ToolContext) -> dict:
        return {"version": 3, "for": ctx.user, "about": ctx.goal}

    @tool(effect="read", fresh_for=0.001)
    def stock() -> int:
        fetched.append(1)
        return len(fetched)

    model = ScriptedModel(call(page, n=1), "Done.")
    run = await harness.run(
        Agent("desk", tools=[page], context=[policy, stock]), "Sell", model=model, user="c-17", allow=["page"]
    )
    assert '{"version":3,"for":"c-17","about":"Sell"}' in model.packets[0].task
    assert ([packet.context[1].result for packet in model.packets], run.usage.calls) == ([1, 2], 1)
    assert [spec.name for spec in model.packets[0].tools] == ["page", "ask_user", "give_up"]


async def test_fallback_model_decides_while_the_main_one_is_down(harness):
    main = Helper(ModelError("503"))
    agent = Agent("reader", tools=[page], fallback_model=reading(3), decide=Policy(attempts=2, backoff=0))
    run = await harness.run(agent, "Read", model=main)
    assert (run.status, len(main.packets)) == ("ok", 2)
    assert {event["model"] for event in await harness.client.trace(run) if event["event"] == "decided"} == {"scripted"}


@pytest.mark.parametrize(("verdict", "deciders"), [("Simple.", ["small", "small", "scripted"]), ("HARD", ["scripted"])])
async def test_small_model_takes_a_simple_task_until_it_goes_wrong(harness, verdict, deciders):
    small = Helper(Reply(text=verdict), Reply(calls=[call(page, n=1)]), Reply(calls=[call("pgae")]))
    agent = Agent("reader", tools=[page], small_model=small, route=True)
    run = await harness.run(agent, "Read", model=ScriptedModel("Done.", repeat=True))
    assert [event["model"] for event in await harness.client.trace(run) if event["event"] == "decided"] == deciders
