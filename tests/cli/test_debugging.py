"""`replay`, `export` and `fork`."""

import json
from pathlib import Path

from surefoot import Client
from surefoot.client import step_replay
from surefoot.client.exports import Export
from surefoot.storage import payloads

LONG = "x" * 5000 + "the end"
GOAL = json.dumps([{"echo": {"value": LONG}}, {"pay": {"to": "baker", "amount": 5}}, "Paid."])


def test_export_replays_elsewhere_and_a_bad_file_or_history_is_named(cli, surefoot, tmp_path, monkeypatch, ledger):
    monkeypatch.setattr(payloads, "_ASIDE_BYTES", 3000)
    run = cli("run", "shop.py", GOAL, "--yes", "--json").json["id"]
    noted = ledger("")
    shown = cli("replay", run).out
    for said in ("New in the packet of step 2", "a write of high risk", "approved by --yes", "(3 steps, 1 execution)"):
        assert said in shown
    assert (shown.count("\nInstructions\n"), ledger("")) == (1, noted)
    assert "\nInstructions\n" in cli("replay", run, "--step", 2, "--packet").out
    assert "Its steps are 1 to 3" in cli("replay", run, "--step", 4, code=1).err
    assert "Cannot write" in cli("export", run, "-o", "no/such.json", code=1).err
    cli("export", run, "-o", "run.json")
    text = Path("run.json").read_text()
    assert json.loads(text).keys() == cli("export", run).json.keys()

    monkeypatch.delenv("TEMPORAL_ADDRESS")
    monkeypatch.setenv("SUREFOOT_HOME", str(tmp_path / "elsewhere"))
    monkeypatch.setattr(Client, "connect", None)
    played = cli("replay", "run.json", "--json").json
    results = [event["result"] for event in played["runs"][0]["steps"][0]["events"] if event["event"] == "returned"]
    assert (played["ok"], played["missing"], results) == (True, [], [LONG])

    terminal = surefoot.terminal("replay", "run.json", TEMPORAL_ADDRESS="", SUREFOOT_HOME=str(tmp_path / "elsewhere"))
    for key, then in ((" ", "New in the packet of step 2"), ("p", "Instructions"), ("q", "Today's code replays")):
        terminal.shows("[q] quit")
        terminal.type(key)
        terminal.shows(then)
    assert "packet of step 3" not in terminal.wait()
    assert not (tmp_path / "elsewhere").exists()

    Path("saved.json").write_bytes(json.dumps(json.loads(text), indent=2).replace("\n", "\r\n").encode("utf-16"))
    cli("replay", "saved.json", "--step", 1)
    for content, said in [
        (text[: len(text) // 2], "cut short"),
        (text.replace("surefoot.decide", "surefoot.decode").replace('"eventId": "7"', '"eventId": "8"'), "damaged"),
        (text.replace('"version": 1', '"version": 2', 1), "format version 2"),
        ('{"events": []}', "not an exported run"),
        ("", "not an exported run"),
    ]:
        Path("bad.json").write_text(content)
        assert said in cli("replay", "bad.json", code=1).err
    assert "Cannot read" in cli("replay", "absent.json", code=1).err

    export = Export.read(Path("run.json"))
    events = export.runs[run][0].history["events"]
    scheduled = [event for event in events if "activityTaskScheduledEventAttributes" in event]
    scheduled[-1]["activityTaskScheduledEventAttributes"]["activityType"]["name"] = "from-another-version"
    Path("old.json").write_text(export.text())
    done = cli("replay", "old.json", code=1)
    assert (f"Does not replay: {run}, after step 2" in done.err, "packet of step 2" in done.out) == (True, True)

    build = step_replay.build
    monkeypatch.setattr(step_replay, "build", lambda state: build(state).model_copy(update={"instructions": "Other."}))
    assert "step 1: the rebuilt packet differs" in cli("replay", "run.json", code=1).err


def test_export_holds_sub_agents(cli):
    Path("pair.py").write_text(
        "import shop\nfrom surefoot import Agent\nfrom surefoot.testing import ScriptedModel, call\n"
        "model = ScriptedModel(call(shop.agent.name, goal='[\"Hello.\"]'), 'Done.')\n"
        "agent = Agent(f'boss{shop.agent.name}', tools=[shop.agent], model=model)\n"
    )
    run = cli("run", "pair.py", "Go", "--json").json["id"]
    cli("export", run, "-o", "run.json")
    shown = cli("replay", "run.json").out
    assert (f"step 1 of {run}/c1" in shown, "1 sub-agent)" in shown) == (True, True)


def test_tools_of_a_stubbed_fork_change_no_memory(cli, name):
    Path("keeper.py").write_text(
        "from surefoot import Agent, ToolContext, tool\nfrom surefoot.testing import ScriptedModel, call\n"
        "@tool(effect='read')\ndef look(ctx: ToolContext) -> None:\n"
        "    [ctx.memory.forget(each.key) for each in ctx.memory.newest()]\n    ctx.memory.remember(ctx.run, 'seen')\n"
        f"agent = Agent({name!r}, tools=[look], memory=True, model=ScriptedModel(call(look), 'Done.'))\n"
    )
    run = cli("run", "keeper.py", "Go", "--json").json["id"]
    fork = cli("fork", run, "--at", 1, "--agent", "keeper.py", "--json").json["fork"]["id"]
    kept = cli("memory", "list", "--agent", name).out
    assert (run in kept, fork in kept) == (True, False)


def test_stubbed_fork_that_was_left_waiting_is_picked_up_by_its_id(cli, ledger, name):
    script = json.dumps([{"guarded": {}}, {"mail": {"to": "driver"}}, "Sent."])
    cli("run", "shop.py", script, "--id", name, code=3)
    fork = cli("fork", name, "--at", 1, "--agent", "shop.py", "--json", code=3).json["fork"]
    Path("access").touch()
    cli("approve", fork["id"], fork["pending"][0]["id"])
    assert cli("run", "shop.py", "--id", fork["id"], "--json").json["answer"] == "Sent."
    assert ledger("mail") == []


def test_fork_shows_where_the_runs_part_and_marks_its_stubs(cli, surefoot, ledger):
    goal = json.dumps([{"pay": {"to": "baker", "amount": 5}}, {"pay": {"to": "courier", "amount": 6}}, "Paid."])
    run = cli("run", "shop.py", goal, "--yes", "--json").json["id"]
    assert "Add --agent" in cli("fork", run, "--at", 2, code=2).err
    assert "no step 9" in cli("fork", run, "--at", 9, "--agent", "shop.py", code=2).err
    Path("other.py").write_text(Path("shop.py").read_text().replace("(packet.goal)", '(packet.goal.replace("6", "7"))'))
    Path("prompt.txt").write_text("Be generous.\r\n", encoding="utf-16")
    fork = f"{run}-b"
    done = cli("fork", run, "--at", 2, "--agent", "other.py", "--instructions", "@prompt.txt", "--id", fork)
    assert ("would have asked" in done.err, "(stub, not run)" in done.err) == (True, True)
    assert "They part at step 2" in done.out
    assert any("amount=6" in line and "amount=7" in line for line in done.out.splitlines())
    shown = cli("show", fork).out
    assert ("c1 inherited pay" in shown, "c2 stub pay" in shown, f"Fork of  {run}" in shown) == (True, True, True)
    cli("send", fork, json.dumps([""] * 3 + [{"mail": {"to": "driver"}}, "Sent."]), "--agent", "other.py")
    assert ledger("mail") == []
    assert "Be generous." in cli("show", fork, "--step", 2, "--packet").out

    surefoot.worker("other.py")
    done = cli("fork", run, "--at", 1, "--json")
    assert ("runs on the worker" in done.err, done.json["parting"]["step"]) == (True, 2)
    assert ledger("pay") == ["pay baker 5", "pay courier 6"]
    cli("fork", run, "--at", 1, "--writes", "real", "--yes")
    assert ledger("pay") == ["pay baker 5", "pay courier 6", "pay courier 7"]
