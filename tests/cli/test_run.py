import json
import signal
import subprocess

import pytest

from tests.cli.scripts import QUESTION, goal, pay, printed_command
from tests.models.mock import MockServer, Say
from tests.processes import SUREFOOT, until


def test_run_left_waiting_goes_on_by_the_commands_that_it_printed(cli, ledger, name):
    run = f"-{name} it's $(odd)"
    left = cli("run", "shop.py", goal(pay("007", 100)), "--id", run, "--user", "c-17", code=3)
    [ask] = cli("pending", "--agent", name, "--json").json
    assert (ask["run"], ask["arguments"]) == (run, {"to": "007", "amount": 100})
    assert [row["id"] for row in cli("list", "--agent", name, "--status", "needs_human", "--json").json] == [run]
    assert run in cli("list", "--agent", name).out
    assert printed_command(cli("pending", "--agent", name).out, "approve") == printed_command(left.out, "approve")
    assert ask["id"] in cli("approve", "--", run, code=2).err

    verb, *rest = printed_command(left.out, "approve")
    cli(verb, "--set", "amount=40", "--set", "to=12", *rest)
    ended = cli(*printed_command(left.out, "run"))
    assert ledger("pay") == ["pay 12 40"]
    assert "All done." in ended.out
    events = [json.loads(line) for line in cli("trace", "--", run).out.splitlines()]
    assert (events[0]["user"], events[-1]["event"]) == ("c-17", "closed")
    assert "another goal" in cli("run", "shop.py", "Other", "--id", run, "--user", "c-17", code=2).err


def test_json_is_alone_on_standard_output(surefoot, tmp_path):
    (tmp_path / "noisy.py").write_text("import atexit\nfrom shop import *\nprint('hi')\natexit.register(print, 'bye')")
    done = surefoot.run("run", "noisy.py", goal({"chatter": {}}, pay()), "--json", "--yes")
    assert (done.json["status"], done.json["effects"][0]["approved_by"]) == ("ok", "--yes")
    assert {"hi", "bye", "a tool's print", "a tool's child"} <= set(done.err.splitlines())


@pytest.mark.parametrize(
    ("line", "kind"),
    [
        (QUESTION, "question"),
        ({"guarded": {}}, "blocked"),
        ({"flaky": {}}, "resolution"),
        ({"botched": {}}, "approval"),
    ],
)
def test_yes_answers_nothing_but_approvals_of_calls(cli, ledger, line, kind):
    view = cli("run", "shop.py", goal(pay() | line), "--yes", "--json", code=3).json
    assert [ask["kind"] for ask in view["pending"]] == [kind]
    assert ledger("pay") == ["pay baker 10"]


def test_each_kind_of_ask_is_answered_by_its_command(surefoot, cli, name):
    surefoot.worker("shop.py")
    run = cli("start", name, goal(QUESTION, {"flaky": {}}, pay(), {"guarded": {}})).out.strip()

    def ask(kind):
        return until(lambda: [a["id"] for a in cli("show", run, "--json").json["pending"] if a["kind"] == kind])[0]

    assert "Answer it with" in cli("approve", run, ask("question"), code=1).out
    cli("answer", run, ask("question"), "Blue")
    assert "not a result of flaky" in cli("resolve", run, ask("resolution"), "--happened", "--result", "7", code=1).out
    cli("resolve", run, ask("resolution"), "--happened", "--result", '{"n": 7}')
    rejected = cli("reject", run, ask("approval"), "--reason", "Too much", "--by", "courier")
    assert (rejected.err, rejected.out) == ("Your rejection was recorded.\n", "accepted\n")
    ask("blocked")
    cli("cancel", run, "--by", "courier")
    view = cli("run", "shop.py", "--id", run, "--json", code=1).json
    assert [call["result"] for call in view["calls"][:2]] == ["Blue", {"n": 7}]
    assert "Too much" in view["calls"][2]["message"]
    assert (view["stop_reason"], view["stop_detail"]) == ("cancelled", "Cancelled by courier.")


def test_stopped_run_says_why_and_what_it_had_done(cli):
    script = goal({"mail": {"to": "courier"}}, {"serach": {}}, {"give_up": {"reason": "Nothing fits."}})
    done = cli("run", "shop.py", script, code=1)
    assert "c2 serach: refused" in done.err
    for expected in (
        "stopped (gave_up)",
        "Nothing fits.",
        'done mail(to="courier")',
        "cannot be undone",
        "Web UI: http",
    ):
        assert expected in done.out


def test_model_applies_to_its_run_and_none_at_all_is_said_first(cli, monkeypatch, name):
    monkeypatch.setenv("SHOP_NO_MODEL", "1")
    assert "has no model" in cli("run", "shop.py", "Go", code=2).err
    assert "names no model" in cli("run", "shop.py", "Go", "--model", "gpt-9", code=2).err
    assert cli("list", "--agent", name, "--json").json == []
    with MockServer() as server:
        server.script(Say("From the server."))
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        view = cli("run", "shop.py", "Go", "--model", "openai-chat:m", "--json").json
    assert (view["answer"], view["model"]) == ("From the server.", "openai-chat:m")


def test_start_says_when_no_worker_serves_the_agent(cli, name, tmp_path):
    (tmp_path / "ticket.json").write_bytes('{\r\n"name": "Zoë"}'.encode("utf-16"))
    started = cli("start", "shop.py", "Go", "--input", "@ticket.json", "--id", name)
    assert started.out == f"{name}\n"
    assert printed_command(started.err, "worker") == ["worker", "shop.py"]
    (tmp_path / "ticket.json").write_text('{"name": "Zoë"}', encoding="utf-8")
    assert cli("start", "shop.py", "Go", "--input", "@ticket.json", "--id", name).out == f"{name}\n"
    assert f"{name} has open runs, and no worker" in cli("doctor").out


def test_interrupted_run_finishes_its_write_and_says_how_to_go_on(surefoot, cli, ledger, tmp_path):
    process = surefoot.spawn("run", "shop.py", goal({"slow": {}}, pay()), "--json")
    until(lambda: ledger("slow"))
    process.popen.send_signal(signal.SIGINT)
    process.says("Stopping once writes")
    (tmp_path / "release").touch()
    done = process.wait(130)
    assert "Traceback" not in done.err
    assert cli(*printed_command(done.err, "run"), "--yes", "--json").json["id"] == done.json["id"]
    assert ledger("slow", "pay") == ["slow began", "slow ended", "pay baker 10"]


def test_run_outlives_its_reader_and_a_terminal_that_is_not_unicode(surefoot, ledger, tmp_path):
    command = [*SUREFOOT, "run", "shop.py", goal({"echo": {"value": "日本"}}, pay()), "--yes"]
    env = surefoot.env | {"PYTHONIOENCODING": "ascii"}
    with subprocess.Popen(command, env=env, cwd=tmp_path, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        said = process.stderr.read().decode("ascii")
    assert process.returncode == 0, said
    assert r'> c1 echo(value="\u65e5\u672c")' in said
    assert "Error" not in said
    assert ledger("pay") == ["pay baker 10"]


@pytest.mark.parametrize(
    ("arguments", "code", "message"),
    [
        (["show", "nope"], 1, "There is no run 'nope'"),
        (["trace", "nope"], 1, "There is no run 'nope'"),
        (["approve", "nope", "c1-00000000"], 1, "There is no run 'nope'"),
        (["run", "shop.py"], 2, "GOAL is missing"),
        (["run", "shop.py", "--id", "nope"], 2, "give a GOAL"),
        (["run", "missing.py", "Go"], 2, "Cannot read missing.py"),
        (["start", "shop.py", " "], 2, "the goal is empty"),
        (["start", "shop.py", "Go", "--id", "a~2"], 2, "marks a reopened run"),
        (["start", "shop.py", "Go", "--input", "{a: 1}"], 2, "--input is not JSON"),
        (["start", "shop.py", "Go", "--allow", "pya"], 2, "no tool 'pya'"),
        (["resolve", "r", "a"], 2, "Give one of"),
        (["resolve", "r", "a", "--not-happened", "--result", "1"], 2, "has no result"),
        (["answer", "r", "c1-00000000"], 2, "TEXT is missing"),
        (["answer", "r", "c3r1f-00000000"], 2, "TEXT is missing"),
        (["answer", "r", "x1-00000000"], 2, "TEXT is missing"),
        (["send", "nope", "Hi"], 1, "There is no run 'nope'"),
        (["send", "r", " "], 2, "TEXT is empty"),
        (["send", "r", "Hi", "--yes"], 2, "Add --agent AGENT or --wait"),
        (["show", "r", "--packet"], 2, "Add --step N"),
        (["audit", "--since", "03/04/2026"], 2, "Write it as 2026-03-01"),
        (["audit", "--since", "1h", "--until", "2h"], 2, "Swap them"),
        (["list", "--status", "fine"], 2, "needs_human"),
    ],
)
def test_mistake_is_named_with_no_traceback(cli, arguments, code, message):
    done = cli(*arguments, code=code)
    assert message in done.err
    assert done.out == ""
