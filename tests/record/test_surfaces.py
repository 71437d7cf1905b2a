"""The record's commands and routes."""

import asyncio

from surefoot import Agent, Budget, Client
from surefoot.testing import call
from tests.record.support import Shop, priced
from tests.storage.support import command, connected, new_namespace
from tests.web.api import refused


async def test_commands_filter_search_and_add_up(surefoot_server, tmp_path, capsys, monkeypatch):
    monkeypatch.setenv("SUREFOOT_HOME", str(tmp_path))
    monkeypatch.setenv("TEMPORAL_ADDRESS", surefoot_server.address)
    monkeypatch.setenv("TEMPORAL_NAMESPACE", await new_namespace(surefoot_server))
    client = Client(await connected(surefoot_server))
    async with client.serving(Shop().agent(version="v1")):
        for user in ("ann", "\x1b[2Jbo"):
            await client.wait(await client.start("shop", f"退款 for {user}", id=user[-2:], user=user), timeout=60)

    async def run(*words, code=0):
        return await asyncio.to_thread(command, capsys, *words, code=code)

    listed = await run("list", "--search", "退款 ann", "--tool", "refund", "--since", "1h", "--json")
    assert [(each["id"], each["version"]) for each in listed.json] == [("nn", "v1")]
    assert [each["run"] for each in (await run("audit", "--user", "ann", "--json")).json] == ["nn"]
    assert [(row["runs"], row["usd"]) for row in (await run("costs", "--by", "day,agent", "--json")).json] == [(2, 1)]
    table = (await run("costs", "--by", "user")).out
    assert "\x1b" not in table and table.splitlines()[-1].split() == ["ann", "1", "200", "0.5000"]
    assert (await run("reindex", "--rebuild", "--json")).json == {"added": 0, "rebuilt": 2, "unreadable": {}}
    assert "Choose from agent" in (await run("costs", "--by", "colour", code=2)).err
    assert "only common words" in (await run("list", "--search", "the %", code=1)).err


async def test_commands_say_what_their_filters_left_out(surefoot_server, tmp_path, capsys, monkeypatch):
    monkeypatch.setenv("SUREFOOT_HOME", str(tmp_path))
    monkeypatch.setenv("TEMPORAL_ADDRESS", surefoot_server.address)
    monkeypatch.setenv("TEMPORAL_NAMESPACE", await new_namespace(surefoot_server))
    client, model = Client(await connected(surefoot_server)), priced(call("shop", goal="Refund"))
    desk = Agent("desk", tools=[Shop().agent()], model=model, budget=Budget(steps=1), version="42")
    async with client.serving(desk):
        await client.wait(await client.start("desk", "Refund"), timeout=60)

    async def run(*words):
        printed = await asyncio.to_thread(command, capsys, *words, code=0)
        return " ".join((printed.out + printed.err).split())

    assert "leaves out the sub-agents of 'desk': shop." in await run("audit", "--agent", "desk")
    assert "leaves out the sub-agents of 'desk': shop." in await run("costs", "--version", "42")
    assert "Warning" not in await run("audit", "--agent", "shop")
    assert "budget_steps" in await run("list")
    for words in (["list"], ["audit"], ["costs"], ["undo", "--dry-run"], ["resume", "--stop-reason", "budget_steps"]):
        said = await run(*words, "--agent", "desk", "--version", "v42")
        assert "No run has the version 'v42'" in said and "the agent 'desk'" not in said


async def test_routes_page_and_refuse_bad_input(site):
    runs = [await site.harness.run(Shop().agent(), "Refund", tenant=tenant) for tenant in ("acme", "beta", "acme")]
    http = site.http(site.grant("acme", ["view"], tenants="acme"))
    first = await http.get("/api/audit?tool=refund&limit=1")
    second = await http.get(first.links["next"]["url"])
    assert [line["run"] for line in first.json() + second.json()] == [runs[0].id, runs[2].id] and not second.links
    assert [(row["tenant"], row["runs"]) for row in (await http.get("/api/costs?by=tenant")).json()] == [("acme", 2)]
    assert len((await http.get("/api/runs?search=refunds&user=")).json()) == 2
    today = runs[2].started_at.astimezone().date()
    assert len((await http.get(f"/api/runs?since=1h&until={today}")).json()) == 2
    refused(await http.get("/api/runs?since=1"), 422, "is not a time")
    refused(await http.get("/api/costs?tenant=beta"), 403, "beta")
    refused(await http.get("/api/costs?by=colour"), 422, "colour")
    refused(await http.get("/api/audit?cursor=rnan_1_1"), 422, "cursor")
    refused(await http.get("/api/audit?since=0001-01-01T00:00:00%2B10:00"), 422, "out of range")
    refused(await http.get("/api/audit?users=ann"), 422, "It takes agent, user")
