"""MCP tools under the engine's guards."""

import json
import subprocess

import pytest

from surefoot import Agent, DefinitionError
from surefoot.runtime.loading import load_agent
from surefoot.testing import ScriptedModel, call
from tests.mcp_tools.support import READ, WIRE, ledger, wire

PUBLISHED = """
name: keeper
mcp:
  git:
    command: [mcp-server-git, --repository, repo]
    only: [git_status, git_checkout]
    tools:
      git_status: {effect: read, arguments: {repo_path: repo}}
      git_checkout:
        arguments: {repo_path: repo}
        verify: {tool: git_status, expect: {contains: On branch $arguments.branch_name}}
        undo: {tool: git_checkout, arguments: {branch_name: main}}
  time:
    command: [python, -m, mcp_server_time, --local-timezone, UTC]
    tools:
      convert_time: {effect: read}
"""

PAYMENTS = f"""
name: payer
mcp:
  shop:
    command: [python, -S, '{WIRE}']
    env: {{SHOP_CODE: ${{SHOP_CODE}}}}
    tools:
      find: {{effect: read}}
      leak: {{effect: read, needed: false}}
      pay:
        approver: manager
        once: [order]
        timeout: 8
        settle: 0
        arguments: {{reference: $key}}
        reconcile:
          tool: find
          happened: {{fields: {{status: paid}}}}
          not_happened: {{error: No such payment}}
          result: $reply
        verify: {{tool: find, expect: {{fields: {{id: $result.id}}}}}}
        undo: {{tool: reverse, arguments: {{payment: $result.id}}}}
"""


def declared(folder, text):
    (folder / "agent.yaml").write_text(text)
    return load_agent(str(folder / "agent.yaml"))


async def test_published_servers_write_waits_for_approval_runs_once_and_is_rolled_back(harness, tmp_path):
    def git(*words):
        command = ["git", "-c", "user.name=test", "-c", "user.email=test@example.com", "-C", tmp_path / "repo", *words]
        return subprocess.check_output(command, text=True)

    def moves():
        return [line.removeprefix("checkout: moving from ") for line in git("reflog", "--format=%gs").splitlines()[:-1]]

    (tmp_path / "repo").mkdir()
    git("init", "--initial-branch=main")
    git("commit", "--allow-empty", "--no-gpg-sign", "--message=First")
    git("branch", "release")
    model = ScriptedModel(
        call("convert_time", source_timezone="UTC", time="12:00", target_timezone="Asia/Tokyo"),
        call("git_checkout", branch_name="release"),
        "Switched.",
    )
    run = await harness.run(declared(tmp_path, PUBLISHED), "Switch to the release branch", model=model)
    assert [(ask.kind, ask.tool) for ask in run.pending] == [("approval", "git_checkout")]
    assert "T21:00:00+09:00" in model.packets[-1].model_dump_json()
    assert "git_commit" not in [tool.name for tool in model.packets[0].tools]
    assert moves() == []

    run = await harness.approve(run)
    assert (run.status, [(effect.state, effect.verified) for effect in run.effects]) == ("ok", [("done", True)])
    assert moves() == ["main to release"]

    run = await harness.rollback(run)
    assert [effect.state for effect in run.effects] == ["undone"]
    assert moves() == ["release to main", "main to release"]


async def test_write_whose_server_died_is_found_by_its_key_and_no_secret_is_recorded(harness, tmp_path, monkeypatch):
    monkeypatch.setenv("SHOP_CODE", "sesame-123456")
    model = ScriptedModel(
        call("leak"), call("pay", order=7, reference="mine"), call("pay", order=7, then="exit"), "Paid."
    )
    run = await harness.run(declared(tmp_path, PAYMENTS), "Pay order 7", model=model)
    assert [(ask.arguments, ask.approver) for ask in run.pending] == [({"order": "7", "then": "exit"}, "manager")]
    run = await harness.approve(run)
    assert (run.status, [(effect.state, effect.verified) for effect in run.effects]) == ("ok", [("done", True)])
    seen = model.packets[-1].model_dump_json() + json.dumps(await harness.client.trace(run), default=str)
    assert "[hidden] was not accepted" in seen
    assert "reference: there is no such field" in seen
    assert "sesame" not in seen
    await harness.rollback(run)
    assert [line.split()[:2] for line in ledger(tmp_path)] == [["pay", "7"], ["reverse", "p-1"]]


async def test_clashing_tools_are_prefixed_and_a_sub_agents_can_be_required_and_forbidden(harness, tmp_path):
    docs = wire(tmp_path, "docs", tools={"search": READ}, only=["search"])
    code = wire(tmp_path, "code", tools={"search": READ}, only=["search", "pay"])
    asking = ScriptedModel(call("docs_search", query="tax"), "Found.")
    finder = Agent("finder", tools=[docs, code], requires=["docs_search"], model=asking)
    leading = ScriptedModel(call("finder", goal="Find tax"), "Done.")
    lead = Agent("lead", tools=[finder, docs])
    run = await harness.run(lead, "Look", model=leading, forbid=["pay"])
    assert run.status == "ok"
    assert "search" in [tool.name for tool in leading.packets[0].tools]
    assert {"docs_search", "code_search", "pay"} - {tool.name for tool in asking.packets[0].tools} == {"pay"}
    assert "no tool 'pey'" in (await harness.run(lead, "Look", forbid=["pey"])).stop_detail
    with pytest.raises(DefinitionError, match="requires 'serch'"):
        await harness.serve(Agent("other", tools=[docs], requires=["serch"]))
