import json

from surefoot.core.prompt import packet
from tests.cli.scripts import goal, pay, printed_command


def test_conversation_goes_on_by_the_printed_hint_and_each_step_can_be_looked_into(
    surefoot, cli, ledger, name, monkeypatch
):
    first = [{"echo": {"value": "a\x1bb"}}, "Hello."]
    shown = surefoot.terminal("run", "shop.py", json.dumps(first), "--id", name, "--env", "staging").wait()
    hint = [goal(*first, pay()) if word == "YOUR MESSAGE" else word for word in printed_command(shown, "send")]
    reply = cli(*hint, "--yes", "--json")
    assert (reply.json["answer"], reply.json["environment"], ledger("pay")) == (
        "All done.",
        "staging",
        ["pay baker 10"],
    )
    assert ("Step 3" in reply.err, "Step 1" in reply.err) == (True, False)
    shown, version = cli("show", name).out, cli("show", name, "--json").json["version"]
    assert ("agent: Hello." in shown, f"Version {version}" in " ".join(shown.split())) == (True, True)
    assert "c2 pay(" in cli("show", name, "--card").out

    assert 'Result: "a\\u001bb"' in cli("show", name, "--step", 1).out
    assert [call["result"] for call in cli("show", name, "--step", 3, "--json").json["calls"]] == ["paid"]
    assert "Its steps are 1 to 4" in cli("show", name, "--step", 5, code=1).err
    decided = [event for event in map(json.loads, cli("trace", name).out.splitlines()) if event["event"] == "decided"]
    seen = cli("show", name, "--step", 3, "--packet", "--json").json
    assert seen["digest"] == seen["context"] == decided[2]["context"]
    text = cli("show", name, "--step", 3, "--packet").out
    assert ("Step 2: the user" in text, "Step 3:" in text, "\x1b" in text) == (True, False, False)
    monkeypatch.setattr(packet, "_PROMPT", "Another version's prompt")
    assert "not what the model saw" in cli("show", name, "--step", 1, "--packet", code=1).err


def test_message_waits_for_a_worker_and_wait_shows_its_reply(surefoot, cli, name):
    cli("start", "shop.py", goal(), "--id", name)
    assert cli("send", name, goal(), "--json").json["status"] == "queued"
    assert "surefoot worker" in cli("send", name, goal(), "--wait", code=3).out
    surefoot.worker("shop.py")
    assert "Again." in cli("send", name, json.dumps(["Again."] * 2), "--wait").out


def test_long_sleep_is_left_waiting_and_a_message_wakes_it(cli, name):
    lines = [{"wait": {"seconds": 0.1}}, {"wait": {"days": 3}}, {"price": {}}, pay()]
    left = cli("run", "team.py", goal(*lines), "--id", name, code=3)
    assert (left.err.count("sleeps until"), "Asleep until" in left.out) == (2, True)
    hint = [goal(*lines) if word == "YOUR MESSAGE" else word for word in printed_command(left.out, "send")]
    woken = cli(*hint, code=3).out
    assert "Evidence: c3 price, read " in woken
    assert "Asleep" not in woken
