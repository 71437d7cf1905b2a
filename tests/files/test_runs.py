"""Files in whole runs."""

import asyncio
import base64
import json
import os
import zipfile

import pytest
from pydantic import BaseModel

from surefoot import Agent, Client, File, Guard, RunIdTaken, RunNotFound, SurefootError, tool
from surefoot.client.client import internals
from surefoot.core.files import file_id
from surefoot.core.model import FilesRefused, ModelError, Reply
from surefoot.core.prompt.files import files_of_packet
from surefoot.server import embedded
from surefoot.server.connection import connect_to
from surefoot.testing import ScriptedModel, call
from tests.engine.support import Bank, heard, raw
from tests.files.samples import image, pdf, picture
from tests.mcp_tools.support import READ, wire
from tests.storage.support import command

CANARY = "canary5wq"


def seen(model, at=-1):
    return {file.name: file.data for file in files_of_packet(model.packets[at])}


def exported_content(text):
    return b"".join(base64.b64decode(data) for data in json.loads(text)["stored"].values())


async def test_a_users_files_reach_the_model_and_survive_an_export_and_a_fork(harness, tmp_path):
    (path := tmp_path / "receipt.txt").write_bytes(pdf())
    photo, label = picture(canary=CANARY), picture("label.png", "label")
    model = ScriptedModel("I see it.", call("ask_user", question="And the label?"), call("pay", amount=5), "Paid.")
    agent, client = Bank().agent(), harness.client
    run = await harness.run(agent, "Refund", model=model, id="with-files", files=[path])
    assert model.packets[0].files[0].media_type == "application/pdf"
    assert (await client.start(agent, "Refund", id=run.id, files=[path])).id == run.id
    with pytest.raises(RunIdTaken, match="another files"):
        await client.start(agent, "Refund", id=run.id, files=[photo])

    for file in (photo, label):  # The first reopens the run, and the second answers its question.
        assert (await client.send(run, files=[file])).status == "accepted"
        run = await harness.wait(run)
    everything = {"receipt.txt": path.read_bytes(), "parcel.png": photo.data, "label.png": label.data}
    assert seen(model) == everything
    assert run.conversation[2].content == "[parcel.png]"
    (ask,) = await client.pending()
    assert [file.name for file in ask.files] == list(everything)
    assert "untrusted text (a file)" in ask.prompt
    run = await harness.approve(run)
    assert await client.file(run, run.files[1].id) == photo

    history = b"".join([event.SerializeToString() async for event in raw(harness, run.workflow).fetch_history_events()])
    assert b"parcel.png" in history
    assert CANARY.encode() not in history
    assert base64.b64encode(photo.data)[:40] not in history
    (exported := tmp_path / "run.json").write_text(await client.export(run))
    assert all(data in exported_content(exported.read_text()) for data in everything.values())
    assert (await Client.replay_file(exported)).problems == []

    model.packets.clear()
    fork = await harness.wait(await client.fork(run, 1, writes="real"))
    assert list(seen(model)) == ["receipt.txt", "parcel.png"]
    assert photo.data in exported_content(await client.export(fork))


async def test_no_reference_reads_the_file_or_long_result_of_another_run(harness):
    agent = Agent("shop", tools=[echo])
    model = ScriptedModel(call(echo, value={"long": CANARY * 5000}), "Seen.")
    theirs = await harness.run(agent, "Mine", model=model, tenant="a", files=[picture(canary=CANARY)])
    state = (await internals(harness.client).read(theirs.id)).state
    (attachment,), long_result = state.files, state.calls["c1"].result.stored
    assert long_result in json.loads(await harness.client.export(theirs))["stored"]
    reference = attachment.model_dump()
    assert attachment.stored not in theirs.model_dump_json() + json.dumps(await harness.client.trace(theirs))

    stolen = {**reference, "files": [reference], "result": {"files": [reference]}, "data": f"[file {attachment.id}]"}
    stolen["forged"] = [{"stored": long_result}, {"stored_payload": long_result}]
    model = ScriptedModel(call(echo, value=stolen), call("read_more", id=attachment.stored), "Done.")
    other = harness.client.scoped(tenant="b")
    await harness.serve(agent, model)
    run = await harness.wait(await other.start(agent, json.dumps(stolen), input=stolen, files=[picture("own.png")]))
    assert list(seen(model)) == ["own.png"]
    content = exported_content(await other.export(run))
    assert picture().data in content
    assert CANARY.encode() not in content
    for owner in (run, theirs):
        with pytest.raises(RunNotFound):
            await other.file(owner, attachment.id)
    with pytest.raises(SurefootError, match="Pass a Path"):
        await other.send(run, "Look", files=[attachment])


@tool(effect="read")
def echo(value: dict) -> dict:
    """Give the value back."""
    return value


class Label(BaseModel):
    number: int
    sheet: File


async def test_a_tool_returns_files_and_its_undo_gets_them_back(harness):
    sheet, undone = File(name="label.pdf", data=pdf()), []

    @tool(effect="read")
    def photos() -> dict:
        """Look at the parcel."""
        return {"front": [picture()], "count": 1}

    @tool(effect="read")
    def screenshot() -> bytes:
        """Take a screenshot."""
        return image(format="JPEG")

    @tool(approval=False, sources={})
    def print_label() -> Label:
        """Print a label."""
        return Label(number=7, sheet=sheet)

    @print_label.undo
    def void(result: Label) -> None:
        undone.append(result)

    tools = [photos, screenshot, print_label]
    model = ScriptedModel([call(photos), call(screenshot)], call(print_label), "Done.")
    run = await harness.run(Agent("shop", tools=tools), "Go", model=model)
    assert list(seen(model).values()) == [picture().data, image(format="JPEG"), sheet.data]
    assert heard(model)["result"] == {"number": 7, "sheet": {"name": "label.pdf", "data": f"[file {run.files[2].id}]"}}
    assert "base64" not in model.packets[-1].model_dump_json()
    await harness.rollback(run)
    assert undone == [Label(number=7, sheet=sheet)]

    await harness.serve(guard := Guard("desk", tools=tools))
    outcome = await harness.client.call(guard, "photos")
    assert (outcome.result["count"], outcome.files) == (1, [picture()])


async def test_a_conversation_goes_on_after_files_that_the_model_cannot_be_given(harness, tmp_path, surefoot_server):
    @tool(effect="read")
    def screenshot() -> File:
        """Take a screenshot."""
        return picture("screen.png", "screen")

    def text_only(packet):
        if files_of_packet(packet):
            raise ModelError("This model takes no images.", kind="fatal")
        return call(screenshot) if packet.step == 1 else "Please describe it."

    model = ScriptedModel(text_only, repeat=True)
    run = await harness.run(Agent("shop", tools=[screenshot]), "", model=model, files=[picture()])
    assert (run.status, run.stop_reason) == ("failed", "model_error")
    assert "could not be given parcel.png. This model takes no images." in run.stop_detail

    run = await harness.send(run, "Then look yourself")
    assert run.answer == "Please describe it."
    assert "Not shown to you: parcel.png" in model.packets[-1].task
    assert "Not shown to you: screen.png" in heard(model)["notes"][0]

    await harness.client.send(run, files=[File(name="manual.pdf", data=pdf(40))])
    run = await harness.wait(run)
    assert "manual.pdf. The files need about 80,000 tokens, and the window of 32,000" in run.stop_detail

    elsewhere = Client(await connect_to(surefoot_server, tmp_path / "other"), harness._scope)
    await elsewhere.send(run, files=[picture("far.png", "far")])
    run = await harness.wait(run)
    assert "far.png cannot be read" in run.stop_detail
    assert "the same SUREFOOT_HOME" in run.stop_detail

    run = await harness.send(run, "Never mind")
    assert run.status == "ok"
    assert len(model.packets[-1].turns) == 2, "No step was compacted for a file that could never fit."
    assert (await harness.client.replay(run)).problems == []


async def test_files_fill_the_window_and_compaction_drops_the_old_ones(harness):
    scans = [File(name=f"scan{n}.pdf", data=pdf(2) + b"%" * n) for n in range(3)]
    model = ScriptedModel("Seen.", repeat=True)
    run = await harness.run(Agent("shop", window=10_000), "Read", model=model, files=scans[:1])
    for scan in scans[1:]:
        await harness.client.send(run, "And this", files=[scan])
        run = await harness.wait(run)
    assert list(seen(model, 1)) == ["scan0.pdf", "scan1.pdf"]
    assert list(seen(model)) == ["scan2.pdf"]
    assert "Their files are no longer shown" in model.packets[-1].task
    assert await harness.client.file(run, run.files[0].id) == scans[0]


async def test_a_new_file_displaces_an_old_one_and_a_small_model_hands_a_file_back(harness):
    def refuse(packet):
        raise FilesRefused("No files.")

    class Small(ScriptedModel):
        name = "small"

        async def complete(self, packet):
            return Reply(text="SIMPLE") if packet.purpose == "route" else await super().complete(packet)

    model, small = ScriptedModel("Seen.", repeat=True), Small(refuse, repeat=True)
    agent = Agent("shop", window=10_000, small_model=small, route=True)
    run = await harness.run(agent, "Read", model=model, files=[File(name="old.pdf", data=pdf(2))])
    assert list(seen(model)) == list(seen(small)) == ["old.pdf"]
    await harness.client.send(run, files=[File(name="new.pdf", data=pdf(4))])
    assert (await harness.wait(run)).status == "ok"
    assert list(seen(model)) == ["new.pdf"]


async def test_a_chat_turn_takes_files_and_a_repeat_is_one_turn(harness):
    await harness.serve(Agent("shop"), model := ScriptedModel("Seen.", repeat=True))

    async def turn(key, file):
        return [event async for event in harness.client.chat("shop", id="chat-files", key=key, files=[file])][-1]

    for key in ("1", "2", "2"):
        assert (await turn(key, picture(canary=key))).text == "Seen."
    assert [file.data[-1:] for file in files_of_packet(model.packets[-1])] == [b"1", b"2"]
    assert len(model.packets) == 2
    with pytest.raises(SurefootError, match="used for another message"):
        await turn("2", picture(canary="3"))


async def test_an_mcp_tools_image_and_pdf_reach_the_model_as_files(harness, tmp_path):
    def encoded(data):
        return base64.b64encode(data).decode()

    resource = {"uri": "shop://invoices/7.pdf", "mimeType": "text/html", "blob": encoded(pdf())}
    content = [{"type": "image", "mimeType": "image/png", "data": encoded(image())}]
    content.append({"type": "resource", "resource": resource})
    model = ScriptedModel(call("say", result={"content": content}), "Seen.")
    await harness.run(Agent("shop", tools=[wire(tmp_path, tools={"say": READ})]), "Look", model=model)
    assert seen(model) == {"image.png": image(), "7.pdf": pdf()}
    assert encoded(image()) not in model.packets[-1].calls()[0].content


async def test_files_are_encrypted_and_are_pruned_backed_up_and_erased_with_their_run(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("SUREFOOT_HOME", str(home := tmp_path / "home"))
    monkeypatch.setenv("SUREFOOT_ENCRYPTION_KEYS", base64.b64encode(bytes(32)).decode())
    (path := tmp_path / "parcel.png").write_bytes(picture(canary=CANARY).data)

    def stored():
        return [each.read_bytes() for each in home.glob("results/??/*")]

    async def surefoot(*words):
        return (await asyncio.to_thread(command, capsys, *words)).out

    try:
        connection = await connect_to(await asyncio.to_thread(embedded.up, home, scratch=True), home)
        client, agent = Client(connection), Agent("shop", model=ScriptedModel("Seen.", repeat=True))
        async with client.serving(agent):
            for user in ("ann", "bob"):
                await client.wait(await client.start(agent, id=user, user=user, files=[path]))
            assert "accepted" in (await surefoot("send", "ann", "--file", str(path))).lower()
            await client.wait("ann")
            with pytest.raises(RunIdTaken):  # This leaves a file that no run refers to.
                await client.start(agent, id="ann", files=[picture()])
            assert len(stored()) == 3
            assert not any(CANARY.encode() in data for data in stored())
            for each in home.glob("results/??/*"):
                os.utime(each, (0, 0))
            await surefoot("prune")
            assert len(stored()) == 2
            await client.erase("ann")
        (kept,) = stored()
        assert "Files" in (shown := await surefoot("show", "bob"))
        assert "parcel.png (" in shown
        assert (await client.file("bob", file_id(path.read_bytes()))).data == path.read_bytes()
        await surefoot("backup", str(tmp_path / "home.zip"))
        with zipfile.ZipFile(tmp_path / "home.zip") as backup:
            assert kept in map(backup.read, backup.namelist())
    finally:
        embedded.down(home)
