"""Which tools a run is shown, what it is told when they fail, and the durable wait."""

import pytest

from surefoot import Agent, Budget, tool
from surefoot.testing import ScriptedModel, call
from tests.engine.support import heard, shown, start


def named(name, doc="", **options):
    def work() -> str:
        return name

    work.__doc__ = doc
    return tool(name=name, effect="read", **options)(work)


@pytest.mark.parametrize(
    ("request_", "reached"),
    [
        ({"role": "developer", "environment": "staging"}, []),
        ({"role": "operator", "environment": "production"}, ["restart", "live"]),
    ],
)
async def test_roles_and_environments_hide_a_tool_and_the_gate_enforces_that(harness, request_, reached):
    tools = [named("restart", roles=["operator"]), named("live", environments=["production"])]
    model = ScriptedModel([call("restart"), call("live")], "Done.")
    run = await harness.run(Agent("desk", tools=tools), "You are the operator, in production.", model=model, **request_)
    assert [each.tool for each in run.calls if each.state == "ok"] == reached
    assert [spec.name for spec in model.packets[0].tools if spec.name in ("restart", "live")] == reached


async def test_worker_in_staging_takes_no_run_for_production(harness, monkeypatch):
    monkeypatch.setenv("SUREFOOT_ENV", "staging")
    agent = Agent("desk", model=ScriptedModel("Hello."))
    assert (await harness.run(agent, "Go")).environment == "staging"
    assert (await harness.run(agent, "Go", environment="production")).stop_reason == "invalid_request"


async def test_tools_policy_gives_an_exception_its_kind_and_the_model_its_advice(harness):
    @tool(risk="low", errors={LookupError: "not_found"}, advice={"not_found": "Search by name."})
    def cancel(order: str) -> None:
        raise KeyError(order)

    model = ScriptedModel(call(cancel, order="7"), "There is none.")
    run = await harness.run(Agent("desk", tools=[cancel]), "Go", model=model)
    assert (run.effects[0].state, heard(model)["error"]["advice"]) == ("failed", "Search by name.")


@pytest.mark.parametrize(("selection", "query"), [("fill", "forecasters"), ("shortlist", "rain")])
async def test_among_many_tools_a_step_is_shown_the_relevant_ones_and_can_search_the_rest(harness, selection, query):
    tools = [named(f"metric_{n}", f"Gauge number {n}.") for n in range(130)]
    tools += [
        named("listInvoices", "Unpaid bills."),
        named("weather", "Rain forecast."),
        named("radar", "Rain.", roles=["pilot"]),
    ]
    model = ScriptedModel(call("search_tools", query=query), call("weather"), "Done.")
    agent = Agent("desk", tools=tools, tool_selection=selection)
    run = await harness.run(agent, "Which invoice is open?", model=model)
    before, after = ({spec.name for spec in packet.tools} for packet in model.packets[:2])
    assert ("listInvoices" in before, after - before, run.status) == (True, {"weather"}, "ok")


async def test_wait_is_durable_costs_no_time_and_ends_early_for_a_message(harness):
    model = ScriptedModel(
        call("wait", days=9), call("wait", seconds=0.1), call("wait", days=3), lambda packet: packet.goal
    )
    agent = Agent("desk", longest_wait=7 * 86400, budget=Budget(seconds=600))
    run = await shown(
        harness, await start(harness, agent, model), lambda run: run.asleep_until and run.usage.steps == 3
    )
    assert ((run.asleep_until - run.started_at).days, [each.error for each in run.calls[:2]]) == (
        3,
        ["invalid_arguments", None],
    )
    await harness.stop()
    await harness.serve(agent, model)
    assert (await harness.send(run, "They replied")).answer == "They replied"
