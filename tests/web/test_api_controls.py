"""Pauses and caps over HTTP."""

from surefoot import Cap
from surefoot.testing import ScriptedModel, call
from tests.engine.support import Bank
from tests.web.api import refused


async def test_an_approver_pauses_and_a_viewer_lists_pauses_and_caps(site):
    agent = Bank(risk="low", cap=Cap(10, of="amount", per="1d", by="user")).agent()
    run = await site.harness.run(agent, "Pay", model=ScriptedModel(call("pay", amount=4), "Paid."), user="ana")
    viewer, approver = site.http(site.grant("vi", ["view"])), site.http(site.grant("al", ["approve"]))
    bound = site.http(site.grant("shop", ["view", "approve"], tenants=["acme"]))
    [cap] = (await viewer.get("/api/caps", params={"user": "ana"})).json()
    assert (cap["name"], cap["limit"], cap["agents"]) == ("pay", "10", ["bank"])
    assert [(use["used"], use["run"]) for use in cap["uses"]] == [("4", run.id)]

    refused(await viewer.post("/api/pause", json={}), 403, "pause writes")
    refused(await approver.post("/api/pause", json={"reason": "x" * 501}), 422, "500")
    refused(await approver.post("/api/pause", json={"tool": ""}), 422, "tool")
    pause = (await approver.post("/api/pause", json={"tenant": "acme", "reason": "Audit"})).json()
    assert (pause["by"], (await viewer.get("/api/pauses")).json()) == ("al", [pause])
    refused(await bound.post("/api/unpause", json={"tenant": "acme"}), 403, "all tenants")
    refused(await bound.get("/api/caps"), 403, "all tenants")
    assert (await approver.post("/api/unpause", json={"tenant": "acme"})).json() == pause
    assert (await viewer.get("/api/pauses")).json() == []
