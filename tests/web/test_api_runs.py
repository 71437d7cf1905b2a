"""Starting, reading, answering and following runs over HTTP."""

import asyncio
import contextlib
import json
from urllib.parse import quote

from temporalio.client import Client as Temporal
from temporalio.service import RetryConfig

from surefoot import Agent, Client
from surefoot.server.connection import Connection
from surefoot.testing import ScriptedModel, call
from surefoot.web import streams
from tests.engine.support import Bank, until
from tests.web.api import events_of, refused


async def test_run_is_started_edited_approved_and_read_in_the_callers_names(site):
    bank, harness = Bank(), site.harness
    await harness.serve(bank.agent(), ScriptedModel(call("pay", amount=10), "Paid."))
    shop, lead = site.http(site.grant("shop", ["start"])), site.http(site.grant("lead", ["view", "approve"]))
    request = {"agent": "bank", "goal": "Pay", "id": "pay/ü 100%2F?#/trace"}
    started = await shop.post("/api/runs", json=request)
    path = started.headers["location"]
    assert (started.status_code, started.json()["started_by"]) == (201, "shop")
    run = await harness.client.wait(request["id"])
    assert (await lead.get(path)).json() == run.model_dump(mode="json")
    assert (await shop.post("/api/runs", json=request)).json()["status"] == "needs_human"
    refused(await shop.post("/api/runs", json=request | {"goal": "Other"}), 409, "another goal")
    refused(await site.http(site.grant("other", ["start"])).post("/api/runs", json=request), 403, "'view'")

    async def listed():
        return (await lead.get("/api/asks")).json()

    assert await until(listed) == [run.pending[0].model_dump(mode="json")]
    approve = f"{path}/asks/{run.pending[0].id}/approve"
    refused(await lead.post(approve, json={"by": "ceo"}), 422, "comes from the token")
    refused(await lead.post(approve, json={"argument": {"amount": 1}}), 422, "argument: there is no such field")
    refused(await lead.post(approve, json={"arguments": {"amount": "much"}}), 409, "amount")
    refused(await lead.post(f"{path}/asks/c9-0/approve"), 409, "no open ask 'c9-0'")
    approved = await lead.post(approve, json={"arguments": {"amount": 7}})
    assert (approved.status_code, approved.json()["status"]) == (200, "accepted")
    run = await harness.wait(run)
    assert (bank.paid, run.effects[0].approved_by) == ([("A", 7)], "lead")
    refused(await lead.post(approve), 409, "approved, by lead")
    assert (await lead.get(f"{path}/trace")).json() == await harness.client.trace(run)
    assert [effect["tool"] for effect in (await lead.get(f"{path}/rollback")).json()] == ["pay"]
    assert (await shop.post("/api/runs", json={"agent": "bank", "goal": "Pay"})).json()["warnings"] == []


async def test_odd_ids_are_paged_and_read_at_once_without_mixing_and_with_no_worker(site):
    http, ids = site.http(site.token), [".", "..", "a/b", "a%2Fb", "a//b/", "x/events", "返金 7"]
    starts = [http.post("/api/runs", json={"agent": "idle", "goal": f"Do {id}", "id": id}) for id in ids]
    paths = [started.headers["location"] for started in await asyncio.gather(*starts)]
    shown = await asyncio.gather(*(http.get(path) for path in paths * 3))
    assert [(each.json()["id"], each.json()["goal"]) for each in shown] == [(id, f"Do {id}") for id in ids * 3]

    async def pages():
        found, link = [], "/api/runs?agent=idle&limit=3"
        while link:
            page = await http.get(link)
            found.append([run["id"] for run in page.json()])
            link = page.links.get("next", {}).get("url")
        return sum(map(len, found)) == len(ids) and found

    found = await until(pages)
    assert ([len(page) for page in found], {id for page in found for id in page}) == ([3, 3, 1], set(ids))
    assert (await http.get("/api/runs?status=ok")).json() == []
    queued = await http.post(f"{paths[2]}/cancel")
    assert (queued.status_code, queued.json()["status"]) == (202, "queued")


async def test_bad_requests_are_refused_with_their_cause(site):
    http = site.http(site.token)

    async def chunks():
        for _ in range(20):
            yield b" " * 65536

    def start(rest):
        return b'{"agent": "a", "goal": "g", %s}' % rest

    for body in (b" " * 1_100_000, chunks()):
        refused(await http.post("/api/runs/r/cancel", content=body), 413, "1,048,576 bytes")
    for body, status, words in [
        (start(b'"input": "%s"' % (b"x" * 1_100_000)), 422, "the limit is 1,000,000"),
        (b"{", 400, "not JSON"),
        (start(b'"input": "\xff"'), 400, "not JSON in UTF-8"),
        (start(b'"input": "\\ud800"'), 400, "not JSON"),
        (start(b'"input": "\\u0000"'), 400, "NUL"),
        (start(b'"input": NaN'), 400, "not finite"),
        (start(b'"input": 1e999'), 400, "not finite"),
        (start(b'"input": ' + b"[" * 70 + b"]" * 70), 400, "nested"),
        (b"[" * 100_000, 400, "nested"),
        (b"[]", 422, "one JSON object"),
        (b"", 422, "one JSON object"),
        (b'{"agent": "a"}', 422, "goal"),
        (b'{"agent": "a b", "goal": "g"}', 422, "not an agent's name"),
        (start(b'"id": "a~2"'), 422, "'~'"),
        (start(b'"by": "ceo"'), 422, "comes from the token"),
        (start(b'"stubs": {}'), 422, "no such field"),
    ]:
        refused(await http.post("/api/runs", content=body), status, words)
    for path, status, words in [
        ("/api/runs/none", 404, "no run 'none'"),
        ("/api/runs/none/events", 404, "no run 'none'"),
        (f"/api/runs/{'x' * 3000}", 404, "no run"),
        ("/api/runs/%00", 400, "control character"),
        ("/api/runs/%ff", 400, "UTF-8"),
        ("/api/runs?limit=501", 422, "limit"),
        ("/api/runs?status=done", 422, "needs_human"),
        ("/api/runs?cursor=junk", 422, "cursor"),
        ("/api/asks?run=r", 422, "no query parameter 'run'. It takes agent, user, tenant, limit, cursor."),
        ("/api/nothing", 404, "/openapi.json"),
        ("/static/%2e%2e/app.py", 404, "There is no"),
    ]:
        refused(await http.get(path), status, words)
    refused(await http.post("/api/runs/r/rollback?to=c3"), 422, "'to'. Put it in the JSON body.")
    as_curl_sends = {"Content-Type": "application/x-www-form-urlencoded"}
    saved = await http.post("/api/runs", content=b"\xef\xbb\xbf" + start(b'"input": 1\r\n'), headers=as_curl_sends)
    assert saved.status_code == 201
    assert "No worker serves 'a'" in saved.json()["warnings"][0]


async def test_temporal_being_down_is_a_503_and_health_still_answers(site, surefoot_server):
    writers = []

    async def pipe(reader, writer):
        with contextlib.closing(writer), contextlib.suppress(ConnectionError):
            while data := await reader.read(65536):
                writer.write(data)

    async def relay(reader, writer):
        far_reader, far_writer = await asyncio.open_connection(*surefoot_server.address.split(":"))
        writers.append(writer)
        await asyncio.gather(pipe(reader, far_writer), pipe(far_reader, writer))

    with contextlib.closing(await asyncio.start_server(relay, "127.0.0.1", 0)) as link:
        address = f"127.0.0.1:{link.sockets[0].getsockname()[1]}"
        converter = site.harness.client._temporal.data_converter
        temporal = await Temporal.connect(address, data_converter=converter, retry_config=RetryConfig(max_retries=1))
        _, url = await site.replica(Client(Connection(temporal, address, None, embedded=False)))
        http = site.http(site.token)
        refused(await http.get(f"{url}/api/runs/r"), 404, "no run")
    for writer in writers:
        writer.close()
    for path in "api/runs/r", "api/runs/r/events", "api/asks", "metrics":
        refused(await http.get(f"{url}/{path}"), 503, address)
    started = await http.post(f"{url}/api/runs", json={"agent": "idle", "goal": "Go"})
    assert (started.status_code, started.headers["retry-after"]) == (503, "5")
    assert (await http.get(f"{url}/health")).status_code == 200


async def test_events_follow_a_run_live_and_resume_where_they_stopped(site):
    agent = Agent("asker", model=ScriptedModel(call("ask_user", question="Which?\n\ndata: forged"), "Done."))
    run, http = await site.harness.run(agent, "Ask"), site.http(site.token)
    path, seen = f"/api/runs/{quote(run.id)}/events", []
    async with events_of(http, path) as events:
        async for event in events:
            seen.append(event)
            if json.loads(event["data"]).get("event") == "asked":
                await site.harness.client.answer(run, run.pending[0], "That")
    trace = await site.harness.client.trace(run)
    assert [(int(each["id"]), json.loads(each["data"])) for each in seen[:-1]] == [(e["seq"], e) for e in trace]
    assert seen[-1]["event"] == "end"
    async with events_of(http, path, {"Last-Event-ID": "3"}) as events:
        assert [event async for event in events] == seen[3:]
    assert (await http.get(path, params={"after": len(trace)})).status_code == 204


async def test_browsers_share_one_poll_of_the_asks_which_stops_when_they_leave(site, monkeypatch):
    listing = site.harness.client._internals.listing
    pollers, ask_ids, http = set(), listing.ask_ids, site.http(site.token)

    async def counted():
        pollers.add(asyncio.current_task())
        return await ask_ids()

    monkeypatch.setattr(listing, "ask_ids", counted)
    monkeypatch.setattr(streams, "MAX_STREAMS_EACH", 2)
    async with events_of(http, "/api/events") as one, events_of(http, "/api/events") as two:
        assert [await anext(one), await anext(two)] == [{"event": "asks", "data": '{"count":0}'}] * 2
        refused(await http.get("/api/events"), 429, "Too many")
        await site.harness.run(Bank().agent(), "Pay", model=ScriptedModel(call("pay", amount=1, to="long " * 400)))
        assert [await anext(one), await anext(two)] == [{"event": "asks", "data": '{"count":1}'}] * 2
    assert not listing._replayed, "An ask that is too large for its memo must cost the poll no replay."
    (poller,) = pollers
    await until(lambda: poller.done() and not site.app.state.streams.callers)


async def test_quiet_stream_is_kept_alive_and_ends_with_its_token_or_its_time(site, monkeypatch):
    monkeypatch.setattr(streams, "KEEP_ALIVE_SECONDS", 0.05)
    async with site.http(site.grant("leaver", ["view"])).stream("GET", "/api/events") as response:
        async for line in response.aiter_lines():
            if line.startswith(": ping"):
                site.revoke("leaver")
    assert site.access["tokens"] == []
    monkeypatch.setattr(streams, "LIFE_SECONDS", 0)
    assert (await site.http(site.token).get("/api/events")).text == "retry: 2000\n\n"
