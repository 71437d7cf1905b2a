import pytest

from surefoot.server.binary import find_temporal
from tests.cli.scripts import APPROVAL, QUESTION, goal, open_ask, pay, reaches


def test_every_kind_of_ask_is_put_to_the_person(surefoot, cli, ledger, name, tmp_path):
    hostile = "[red]\x1b]0;title\x07\u202e" + "x" * 700 + "END"
    script = goal(pay("baker", 100), pay(hostile), QUESTION, {"guarded": {}}, {"flaky": {}})
    terminal = surefoot.terminal("run", "shop.py", script, "--id", name, columns=50)

    terminal.answer(APPROVAL, "")
    for amount in ("lots", "40"):
        terminal.answer(APPROVAL, "e")
        terminal.answer("Set:", f"amount={amount}")
        terminal.answer("Set:", "")
        terminal.answer("Approve it as edited? [y/N]", "y")
    terminal.shows(r'to: "[red]\u001b]0;title\u0007\u202e' + "x" * 700 + 'END"')
    terminal.answer(APPROVAL, "r")
    terminal.answer("Why?", "Looks odd")
    terminal.answer("Your answer:", "Blue")
    terminal.shows("Blocked")
    (tmp_path / "access").touch()
    terminal.answer("[a]pprove, [r]eject, [l]ater?", "a")
    terminal.answer("[h]appened, [n]ot happened, [l]ater?", "h")
    terminal.answer("Its result", '{"n": 7}')
    shown = terminal.wait()

    calls = cli("show", name, "--json").json["calls"]
    assert ledger("pay") == ["pay baker 40"]
    assert "Looks odd" in calls[1]["message"]
    assert [call["result"] for call in calls[2:]] == ["Blue", "in", {"n": 7}]
    assert not {"\x1b", "\x07", "\u202e"} & set(shown)
    assert f"/workflows/{name}\n" in shown


def test_prompt_gives_way_when_its_ask_is_answered_elsewhere(surefoot, cli, ledger, name):
    terminal = surefoot.terminal("run", "shop.py", goal(pay("baker"), pay("courier")), "--id", name)
    terminal.shows(APPROVAL)
    terminal.type("a")
    cli("reject", name, open_ask(cli, name), "--by", "driver")
    terminal.shows("rejected by driver")
    # The "a" was meant for the first call, and must not approve the second.
    terminal.answer(APPROVAL, "")
    terminal.shows(APPROVAL)
    terminal.type("\x04")
    assert f"surefoot run shop.py --id {name}" in terminal.wait(3)
    assert ledger("pay") == []

    confirming = surefoot.terminal("approve", name, "--set", "amount=4")
    confirming.shows('to: "courier"')
    confirming.shows("amount: 4")
    confirming.answer("[y/N]", "y")
    confirming.wait()
    cli("run", "shop.py", "--id", name)
    assert ledger("pay") == ["pay courier 4"]


def test_message_that_arrives_during_a_prompt_is_shown_before_an_approval_counts(surefoot, cli, ledger, name):
    terminal = surefoot.terminal("run", "shop.py", goal(pay("baker")), "--id", name)
    terminal.shows(APPROVAL)
    cli("send", name, "Cancel that\x1b]0;title\x07", "--by", "eve")
    terminal.shows("eve has written since")
    terminal.answer(APPROVAL, "l")
    assert "\x1b]" not in terminal.wait(3)

    # This is the command of someone who has the ask's id from a notice.
    confirming = surefoot.terminal("approve", name, open_ask(cli, name))
    confirming.shows("Cancel that")
    confirming.shows("[y/N]")
    cli("send", name, "I mean it")
    confirming.type("y\n")
    assert "you were not shown" in confirming.wait(1)
    assert "I mean it" in cli("pending").out
    assert ledger("pay") == []


def test_prompt_gives_way_when_its_ask_expires(surefoot, cli, ledger, name):
    terminal = surefoot.terminal("run", "shop.py", goal(pay()), "--id", name, SHOP_ASK_TIMEOUT="2")
    terminal.shows("c1 pay: expired")
    terminal.wait()
    assert reaches(cli, name, "ok")["calls"][0]["error"] == "rejected"
    assert ledger("pay") == []


def test_write_left_in_doubt_by_a_terminated_run_is_resolved_at_the_prompt(surefoot, cli, name):
    cli("run", "shop.py", goal({"flaky": {}}), "--id", name, code=3)
    surefoot.run("workflow", "terminate", "-w", name, program=(str(find_temporal()),))
    terminal = surefoot.terminal("run", "shop.py", "--id", name)
    terminal.answer("[h]appened, [n]ot happened, [l]ater?", "n")
    shown = terminal.wait(1)
    assert shown.count("Step 1") == 1
    assert "c1 failed flaky()" in shown


@pytest.mark.usefixtures("own_server")
def test_standing_approval_is_granted_at_the_prompt_or_by_options_and_revoked(surefoot, cli, ledger, name):
    script = goal(pay(amount=10), pay(amount=20), pay(amount=90), pay("courier", 95))
    terminal = surefoot.terminal("run", "shop.py", script, "--id", name, SHOP_STANDING="1")
    choices = "[d]on't ask again"
    for prompt, typed in [(choices, "d"), ("to: Enter", ""), ("amount: Enter", "50"), ("In which runs", "")]:
        terminal.answer(prompt, typed)
    for prompt, typed in [("how long", "2h"), ("How many", ""), ("[y/N]", "y")]:
        terminal.answer(prompt, typed)
    terminal.shows("covered by the standing approval")
    terminal.shows(choices)

    approve = ("approve", name, open_ask(cli, name), "--at-most", "amount=100", "--one-of", "to=courier")
    assert "Add --standing" in cli(*approve, code=2).err
    assert "at most 30d" in cli(*approve, "--standing", "run", "--duration", "soon", code=2).err
    cli(*approve, "--standing", "run", "--count", 1)
    terminal.wait()
    assert ledger("pay") == ["pay baker 10", "pay baker 20", "pay baker 90", "pay courier 95"]
    [active] = cli("standing", "list", "--agent", name, "--json").json
    assert "revoked, 1 of 10 used" in cli("standing", "revoke", active["id"]).out
    assert "used up, 1 of 1 used" in cli("standing", "list", "--agent", name, "--ended").out
