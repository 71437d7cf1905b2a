"""`surefoot eval`, from a YAML file to its reports."""

import json
import shutil
from pathlib import Path
from xml.etree import ElementTree

import pytest

SUITE = """\
agent: agent.py
writes: real        # or stub; a suite must say which
cases:
  - name: refunds a late order
    goal: Refund order 7
    approvals: approve
    expect: {status: ok, calls: [get_order, refund], never: [delete_order]}
"""


@pytest.fixture
def path(tmp_path):
    (tmp_path / "evals").mkdir()
    shutil.copy(Path(__file__).with_name("orders.py"), tmp_path / "evals" / "agent.py")
    (tmp_path / "evals" / "suite.yaml").write_text(SUITE)
    return tmp_path / "evals" / "suite.yaml"


def test_suite_passes_gains_a_case_from_its_run_and_then_regresses(cli, path, tmp_path):
    path.write_text(SUITE.replace("approvals: approve", "approvals: [{edit: {amount: 5}}]"))
    printed = cli("eval", path, "--json").out
    result = json.loads(printed)
    assert (result["cases"], result["passed"], result["completion_rate"], result["model"]) == (1, 1, 1, "rules")
    (tmp_path / "before.json").write_text(printed)

    broken, tail = SUITE.replace("approvals: approve", "approvals: reject"), "\n# Generous.\ntimeout: 200\n"
    path.write_bytes((broken + tail).replace("\n", "\r\n").encode())
    assert "amount: 5" in cli("eval", "add", result["trials"][0]["run"]).out
    cli("eval", "add", result["trials"][0]["run"], path)
    assert path.read_text().startswith(broken + "  - name: Refund order 7\n")
    assert path.read_text().endswith(tail)

    done = cli("eval", path, "--baseline", "before.json", "--junit", "out/j.xml", "--html", "out/r.html", code=1)
    assert "'refunds a late order' passed 100% of its runs, and now passes 0%." in done.out
    assert ("1 of 2" in done.out, "[2/2]" in done.err) == (True, True)
    tests = ElementTree.parse(tmp_path / "out/j.xml").iter("testcase")
    assert {test.get("name"): len(test) for test in tests} == {
        "refunds a late order": 1,
        "Refund order 7": 0,
        "baseline": 1,
    }
    assert "<svg" in (tmp_path / "out/r.html").read_text()


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("writes: real", "", "With `writes: stub` no write runs"),
        ("never:", "nevr:", "suite.yaml:7: cases.expect.nevr: There is no such key. Did you mean 'never'?"),
        ("[delete_order]", "[delete_ordr]", "Did you mean 'delete_order'?"),
        ("[delete_order]", "[{tool: refund, arguments: {amont: 1}}]", "Did you mean 'amount'?"),
        ("status: ok", "state: []", "Add `observe`"),
        ("approvals: approve", "approvals: {refnd: approve}", "Did you mean 'refund'?"),
        ("approvals: approve", "approvals: [{}]", "give either `edit` or `reject`"),
        ("approvals: approve", "setup: agent:wrld", "suite.yaml:6: cases.setup: agent has no 'wrld'"),
        ("approvals: approve", "setup: agent:refunds", "refunds takes 'deps'"),
        ("agent.py", "gone.py", "suite.yaml:1: agent: Cannot read"),
        (SUITE, "", "A suite needs"),
    ],
)
def test_mistake_in_a_suite_is_named(cli, path, old, new, message):
    path.write_text(SUITE.replace(old, new))
    assert message in cli("eval", path, code=2).err


def test_mistake_in_the_command_is_named(cli, path):
    assert "Did you mean 'refunds a late order'?" in cli("eval", path, "--case", "refunds late", code=2).err
    assert "is not a result" in cli("eval", path, "--baseline", path, code=2).err
    assert "There is no suite" in cli("eval", "refnd", code=2).err
