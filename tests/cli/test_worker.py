import base64
import json
import re
import signal

import httpx
import psutil

from surefoot.server.binary import find_temporal
from surefoot.server.process import alive
from tests.cli.scripts import goal, open_ask, pay, reaches
from tests.models.mock import Call, MockServer, Raw, Say
from tests.processes import STARTER_PY, until


def test_call_approved_while_its_worker_is_dead_runs_once_and_no_decision_is_repeated(surefoot, cli, ledger, name):
    first = surefoot.worker("shop.py")
    started = surefoot.run("start", "shop.py", goal({"echo": {"value": 1}}, pay()), program=STARTER_PY)
    [run] = started.out.splitlines()
    ask = open_ask(cli, run)
    assert f"{name}: 1 seen" in cli("doctor").out
    first.kill()

    assert cli("approve", run, ask, "--by", "courier").out.startswith("queued")
    assert "an answer (approve) waits for a worker" in cli("show", run).out
    assert ledger("pay") == []

    second = surefoot.worker("shop.py")
    view = reaches(cli, run, "ok")
    assert ledger("pay", "decide") == ["decide 1", "decide 2", "pay baker 10", "decide 3"]
    assert [(effect["state"], effect["approved_by"]) for effect in view["effects"]] == [("done", "courier")]
    assert "already answered" in cli("reject", run, ask, code=1).out

    stopped = second.stop(signal.SIGINT)
    logs = [json.loads(line) for line in stopped.err.splitlines()]
    assert stopped.out == ""
    assert {"event": "serving", "agent": name, "model": "from-goal"}.items() <= logs[0].items()
    assert any(log["event"] == "returned" and (log["run"], log["step"]) == (run, 2) for log in logs)


def test_plain_temporal_cli_approves_and_its_bad_signal_is_shown(surefoot, cli, ledger, name):
    surefoot.worker("shop.py")
    run = cli("start", name, goal(pay())).out.strip()
    ask = open_ask(cli, run)
    send = (str(find_temporal()), "workflow", "signal", "-w", run, "--name", "approve", "--input")
    surefoot.run('"yes"', program=send)
    surefoot.run(json.dumps({"ask": ask, "by": "manager"}), program=send)
    reaches(cli, run, "ok")
    shown = cli("show", run).out
    assert ledger("pay") == ["pay baker 10"]
    assert "approved by manager" in shown
    assert "The signal is not one object" in shown

    refused = cli("start", name, goal(), "--forbid", "pya", "--id", f"{name}-typo", code=1)
    assert refused.out == f"{name}-typo\n"
    assert "failed at intake" in refused.err
    assert "no tool 'pya'" in refused.err


def test_sigterm_lets_a_write_in_flight_finish(surefoot, cli, ledger, name, tmp_path):
    worker = surefoot.worker("shop.py")
    run = cli("start", name, goal({"slow": {}})).out.strip()
    until(lambda: "half way" in cli("show", run).out)
    worker.popen.terminate()
    worker.says('"event": "stopping"')
    (tmp_path / "release").touch()
    worker.wait()

    assert cli("run", "shop.py", "--id", run, "--json").json["effects"][0]["state"] == "done"
    assert ledger("slow") == ["slow began", "slow ended"]


def test_second_signal_exits_at_once(surefoot, cli, ledger, name):
    worker = surefoot.worker("shop.py")
    cli("start", name, goal({"slow": {}}))
    until(lambda: ledger("slow"))
    worker.popen.terminate()
    worker.says('"event": "stopping"')
    worker.stop(signal.SIGINT, code=130)
    assert ledger("slow") == ["slow began"]


def logged(worker, event):
    return [log for log in map(json.loads, worker.err.splitlines()) if log["event"] == event]


def test_processes_replace_a_dead_one_share_a_metrics_port_and_finish_a_write(surefoot, cli, ledger, name, tmp_path):
    worker = surefoot.worker("shop.py", "--processes", 2, "--metrics-port", 0)
    [ready], [metrics] = logged(worker, "ready"), logged(worker, "metrics")
    reaches(cli, cli("start", name, goal()).out.strip(), "ok")
    for pid in ready["pids"]:
        psutil.Process(pid).kill()
    until(lambda: len({log["pid"] for log in logged(worker, "serving")}) == 4)
    assert {log["pid"] for log in logged(worker, "process replaced")} == set(ready["pids"])
    reaches(cli, cli("start", name, goal()).out.strip(), "ok")
    ended = f'surefoot_runs_ended_total{{agent="{name}",status="ok"}} 2.0'
    assert ended in httpx.get(metrics["url"], trust_env=False).text

    cli("start", name, goal({"slow": {}}))
    until(lambda: ledger("slow"))
    # Ctrl-C and systemd signal every process. That must count as one signal for each.
    children = [psutil.Process(log["pid"]) for log in logged(worker, "serving") if log["pid"] not in ready["pids"]]
    for process in (worker.popen, *children):
        process.terminate()
    until(lambda: len(logged(worker, "stopping")) == 3)
    (tmp_path / "release").touch()
    worker.wait()
    assert ledger("slow") == ["slow began", "slow ended"]
    assert not any(child.is_running() for child in children)


def test_processes_finish_a_write_and_exit_when_their_parent_is_killed(surefoot, cli, ledger, name, tmp_path):
    assert surefoot.run("worker", "missing.py", "--processes", 2, code=2).err.count("Error:") == 1
    worker = surefoot.worker("shop.py", "--processes", 2)
    children = psutil.Process(worker.popen.pid).children()
    cli("start", name, goal({"slow": {}}))
    until(lambda: ledger("slow"))
    worker.popen.kill()
    until(lambda: logged(worker, "stopped"))
    (tmp_path / "release").touch()
    until(lambda: not any(map(alive, children)))
    assert ledger("slow") == ["slow began", "slow ended"]


def test_agent_file_may_read_the_environment_and_import_heavy_things(surefoot, cli, tmp_path, name):
    (tmp_path / "email.py").write_text(
        "import asyncio, logging, os, hypothesis, multiprocessing, sqlite3\n"
        "import email.mime.text\n"
        "from shop import agent\n"
        "from surefoot import Agent\n"
        "asyncio.run(asyncio.sleep(0))\n"
        "logging.basicConfig()\n"
        "idle = Agent(os.environ['SHOP_NAME'] + '-idle')\n"
    )
    surefoot.preload = ()  # The file's name could hide a module that is not imported yet.
    worker = surefoot.worker("email.py")
    assert reaches(cli, cli("start", name, goal()).out.strip(), "ok")["answer"] == "All done."
    logs = [json.loads(line) for line in worker.stop().err.splitlines()]
    assert [log["agent"] for log in logs if log["level"] == "warning" and "agent" in log] == [f"{name}-idle"]


def test_api_key_that_a_server_echoes_is_in_no_history_log_or_trace(surefoot, cli, name):
    key = "sk-canary-0123456789abcdef"
    with MockServer() as server:
        server.script(Raw({"error": {"message": f"Incorrect API key provided: {key}"}}, 401))
        server.default = Say(calls=[Call("flaky")])
        worker = surefoot.worker("shop.py", "--model", "openai-chat:m", OPENAI_API_KEY=key, **server.env)
        run = cli("start", name, "Go").out.strip()
        blocked = cli("approve", run, open_ask(cli, run))
        until(lambda: "Did it happen?" in cli("show", run).out)
    assert key in server.requests[0].headers["authorization"]
    history = surefoot.run("workflow", "show", "-w", run, "-o", "json", program=(str(find_temporal()),)).out
    history += "".join(base64.b64decode(data).decode() for data in re.findall(r'"data": +"(.*?)"', history))
    trace, logs = cli("trace", run).out, worker.stop().err
    assert "Incorrect API key provided" in history
    assert "The line dropped" in history
    assert "Incorrect API key provided" in trace
    assert "The line dropped" in logs
    assert key not in history + trace + logs + blocked.out + cli("show", run, "--json").out
