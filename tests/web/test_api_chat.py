"""A chat over server-sent events, and over AG-UI with its official client."""

import asyncio
import base64
import contextlib
import json
from pathlib import Path

from surefoot import Agent
from surefoot.models import Reply
from surefoot.testing import ScriptedModel, call
from surefoot.web.ag_ui import runs
from tests import node
from tests.chat.support import collect
from tests.engine.support import Bank
from tests.files.samples import image
from tests.web.api import events_of, refused

PHOTO = base64.b64encode(image()).decode()


async def read(http, path, headers=None, body=None, count=None):
    found = []
    async with events_of(http, path, headers, body) as events:
        async for each in events:
            found.append(json.loads(each["data"]))
            assert each["id"] == found[-1]["id"]
            if len(found) == count:
                break
    return found


def text_of(events):
    return "".join(each["text"] for each in events if each["type"] == "text")


async def test_turn_resumes_on_another_server_and_a_repeated_request_is_one_turn(site):
    bank, id = Bank(), f"chat-{site.token[:8]}"
    model = ScriptedModel(Reply(text="One moment.", calls=[call("pay", amount=10)]), "Paid.")
    await site.harness.serve(bank.agent(), model)
    token, path = site.grant("shop", ["start"], users=["*"]), f"/api/runs/{id}/chat"
    http, key = site.http(token), {"Idempotency-Key": "1"}
    body = {"agent": "bank", "text": "Pay", "user": "ann", "files": [{"name": "a.png", "data": PHOTO}]}
    first = await read(http, path, key, body, count=1)
    _, other_server = await site.replica()
    rest = await read(http, other_server + path, key | {"Last-Event-ID": first[0]["id"]}, body)
    assert (text_of(first + rest), rest[-1]["reason"]) == ("One moment.", "approval")
    assert text_of(await read(http, path, key, body)) == "One moment."

    refused(await http.post(path, json=body | {"text": "Pay more"}, headers=key), 422, "another message")
    refused(await http.post(path, json=body | {"user": "bob"}), 409, "is taken")
    following, bob = f"{path}?agent=bank&user=ann", site.http(site.grant("bob", ["start"]))
    refused(await bob.get(following), 403, "may not act for")
    assert (await bob.get(path, params={"agent": "bank", "user": "bob"})).status_code == 404
    history, *newest = await read(site.http(site.grant("ann", ["start"])), following)
    assert ([each["content"] for each in history["messages"]], text_of(newest)) == (["Pay"], "One moment.")

    later = asyncio.create_task(read(http, following, {"Last-Event-ID": rest[-1]["id"]}))
    run = await site.harness.approve(await site.harness.client.show(id))
    assert (text_of(await later), bank.paid, len(run.files)) == ("Paid.", [("A", 10)], 1)
    assert (await http.get(following, headers={"Last-Event-ID": later.result()[-1]["id"]})).status_code == 204

    await read(http, f"/api/runs/{id}-2/chat", body={"agent": "bank", "text": "Hello"})
    refused(await bob.get(f"/api/runs/{id}-2/chat?agent=bank"), 403, "did not start")
    client = site.harness.client
    await collect(client.chat("bank", "Hello", id=f"{id}-3", user="bob", role="staff"))
    refused(await bob.get(f"/api/runs/{id}-3/chat?agent=bank&user=bob"), 403, "lacks the role")


@contextlib.asynccontextmanager
async def official_client():
    packages = await asyncio.to_thread(node.install, "@ag-ui/client@1.0.5")
    pipes = {"stdin": asyncio.subprocess.PIPE, "stdout": asyncio.subprocess.PIPE}
    process = await asyncio.create_subprocess_exec(
        node.node(), Path(__file__).with_name("ag_ui.cjs"), packages, **pipes
    )

    async def run(**request):
        process.stdin.write(json.dumps(request).encode() + b"\n")
        return json.loads(await process.stdout.readline())

    try:
        yield run
    finally:
        await process.communicate(b"")


def answer(reply, payload=None, status="resolved"):
    given = {} if payload is None else {"payload": payload}
    return [{"interruptId": each["id"], "status": status} | given for each in reply["interrupts"]]


def said(reply):
    return [each["content"] for each in reply["messages"] if each["role"] != "user" and each.get("content")]


async def test_ag_ui_has_questions_and_approvals_as_interrupts(site):
    bank = Bank()
    paying = [call("pay", amount=10), call("pay", amount=20, to="B")]
    model = ScriptedModel(call("ask_user", question="To whom?"), paying, "Paid.", "Bye.")
    await site.harness.serve(bank.agent(), model)
    async with official_client() as run:
        photo = {"type": "image", "source": {"type": "data", "value": PHOTO, "mimeType": "image/png"}}
        thread = {"url": f"{site.url}/api/ag-ui/bank", "token": site.token, "thread": f"chat-{site.token[:8]}"}
        question = await run(**thread, content=[{"type": "text", "text": "Pay"}, photo])
        assert [(each["reason"], each["message"]) for each in question["interrupts"]] == [
            ("input_required", "To whom?")
        ]
        assert model.packets[0].files[0].data == image()
        asked = await run(resume=answer(question, "A and B"))
        assert [(each["reason"], each["toolCallId"]) for each in asked["interrupts"]] == [
            ("tool_call", "c2"),
            ("tool_call", "c3"),
        ]

        yes, no = answer(asked, {"approved": True}), answer(asked, {"approved": False})
        edit = answer(asked, {"approved": True, "editedArgs": {"amount": 7, "to": "A"}})
        assert "one entry for each" in (await run(resume=yes[:1], unchecked=True))["error"]
        assert "no interrupt" in (await run(resume=[yes[0] | {"interruptId": "x"}], unchecked=True))["error"]
        assert "valid boolean" in (await run(resume=answer(asked, {"approved": "yes"})))["error"]
        assert bank.paid == []
        for _ in range(2):
            paid = await run(resume=[edit[0], no[1]])
            assert (paid["error"], paid["interrupts"], bank.paid) == (None, [], [("A", 7)])
            assert (sorted(said(paid)), paid["events"].count("TOOL_CALL_START")) == (
                ["Paid.", "To whom?", "cancelled", "done"],
                0,
            )
        assert "has ended as rejected" in (await run(resume=yes))["error"]
        assert said(await run(content="Thanks"))[-1] == "Bye."


async def test_ag_ui_customer_cannot_approve_and_loses_text_that_was_taken_back(site, monkeypatch):
    monkeypatch.setattr(runs, "WAIT_SECONDS", 0.1)
    bank, shown = Bank(), asyncio.Event()

    class Stumbling(ScriptedModel):
        async def complete_streaming(self, packet):
            if not shown.is_set():
                yield "Wrong words "
                await shown.wait()
            yield await self.complete(packet)

    read_event = runs.Messages.read
    monkeypatch.setattr(runs.Messages, "read", lambda self, event: shown.set() or read_event(self, event))
    model = Stumbling(Reply(text="One moment.", calls=[call("pay", amount=12345)]), "Paid.", "Bye.")
    await site.harness.serve(Agent("bank", tools=[bank.pay]), model)
    async with official_client() as run:
        id, token = f"chat-{site.token[:8]}", site.grant("ann", ["start"], own_runs=True)
        waiting = await run(url=f"{site.url}/api/ag-ui/bank", token=token, thread=id, content="Pay")
        assert (said(waiting), waiting["events"].count("TEXT_MESSAGE_START")) == (["One moment."], 2)
        assert waiting["interrupts"][0]["reason"] == "surefoot:waiting" and "12345" not in json.dumps(waiting)
        assert "cannot decide" in (await run(resume=answer(waiting, {"approved": True})))["error"]
        forged = runs.InterruptId.of(waiting["interrupts"][0]["id"])
        staff_view = await site.harness.client.show(id)
        forged = forged.model_copy(update={"kind": "approval", "ask": staff_view.pending[0].id, "run": id})
        approving = [{"interruptId": str(forged), "status": "resolved", "payload": {"approved": True}}]
        assert "lacks the right 'approve'" in (await run(resume=approving, unchecked=True))["error"]
        again = await run(resume=answer(waiting))
        assert (again["interrupts"][0]["reason"], bank.paid) == ("surefoot:waiting", [])

        await site.harness.approve(staff_view)
        later = await run(resume=answer(again, status="cancelled"), content="Any news?")
        assert said(later) == ["One moment.", "done", "Paid.", "Bye."]
