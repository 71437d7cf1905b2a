"""The runbook "A bad prompt shipped", followed as it is written."""

import re
import shlex
import shutil
from pathlib import Path

import pytest

from tests.cli.conftest import cli, name, own_imports, own_server, surefoot  # noqa: F401
from tests.docs.pages import ROOT, blocks
from tests.processes import until

PAGE = [ROOT / "docs/guides/bad-prompt.md"]


@pytest.mark.usefixtures("own_server")
def test_runbook_takes_back_the_bad_credits_and_keeps_the_good_ones(cli, surefoot, name, tmp_path):  # noqa: F811
    steps, tool = iter(blocks("sh", pages=PAGE)), blocks("python", pages=PAGE)[0].text
    shutil.copy(Path(__file__).with_name("support_agent.py"), tmp_path / "support.py")
    (tmp_path / "credits").mkdir()

    def next_step():
        text = re.sub(r"\bsupport\b", name, next(steps).text).replace("ticket-", f"{name}-")
        return [cli(*shlex.split(line)[1:]).out for line in text.splitlines()]

    def deploy(version, source):
        (tmp_path / "credit.py").write_text(source)
        return surefoot.worker("support.py", SUPPORT_VERSION=version)

    def start(number, goal="My parcel is late"):
        return cli("start", name, goal, "--id", f"{name}-{number}", "--user", f"u{number}").out.strip()

    def ended(run):
        return until(lambda: (shown := cli("show", run, "--json").json)["closed_at"] and shown)

    def credits():
        return sorted(file.name for file in tmp_path.glob("credits/*"))

    worker = deploy("42", tool.partition("@give_credit.undo")[0])
    first, looping = start(1), start(2, "I am angry")
    assert [ended(run)["stop_reason"] for run in (first, looping)] == [None, "budget_steps"]

    next_step()  # Pause.
    held = start(4)
    until(lambda: '"held"' in cli("trace", held).out)
    listed, audit, costs = next_step()
    assert all(run in listed for run in (first, looping, held)) and audit.count("give_credit") == 3
    assert "scripted" in costs
    assert held in next_step()[0] and ended(held)["stop_reason"] == "cancelled"
    assert "has no undo hook" in cli("undo", "--run", first, "--yes", code=1).out

    worker.stop()
    deploy("43", tool)
    cli("send", first, "Is that right?")  # The good version's credit waits for the end of the pause.
    until(lambda: '"held"' in cli("trace", first).out)
    assert "Undo 3 writes in 2 runs" in next_step()[0]
    assert "--yes" in cli("undo", "--run", first, code=2).err
    assert credits() == ["u1-9001", "u2-9001", "u2-9002"]
    assert "Undid 3 of 3 writes." in next_step()[0] and credits() == []

    assert "1 run: 1 accepted" in next_step()[1]
    assert (ended(looping)["status"], ended(first)["status"], next(steps, None)) == ("ok", "ok", None)
    again = cli("undo", "--agent", name, "--version", "42", "--yes", "--json").json
    assert (again["total"], credits()) == (0, ["u1-5", "u2-5"])
    assert cli("resume", first, "--json", code=1).json["status"] == "ignored"
    assert "Give either a RUN" in cli("resume", "--agent", name, code=2).err
