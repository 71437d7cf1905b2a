"""Clients' files, tickets and replies, with no server."""

import json
from datetime import timedelta
from pathlib import Path

import pytest

from surefoot import DefinitionError, Outcome
from surefoot.gateway import client_files, replies, tickets
from surefoot.gateway.client_entries import settings_of
from surefoot.gateway.guards import load_guard
from surefoot.gateway.tickets import Call, Tickets
from surefoot.mcp.replies import with_reply, without_reply
from surefoot.storage.database.engine import Database

GIT = '{"git": {"command": "mcp-server-git"}}'


def load(folder, text, port=None):
    (folder / "mcp.json").write_text(text)
    return load_guard(str(folder / "mcp.json"), port)


@pytest.mark.parametrize(
    "text",
    [
        '{"mcpServers": GIT, "globalShortcut": ""}',
        '\ufeff{\r\n// VS Code\r\n"inputs": [], "servers": GIT,}',
        '{"mcp": {"servers": GIT}}',
        '{"context_servers": {"git": {"command": {"path": "mcp-server-git", "args": []}}}}',
        '{"mcp": {"git": {"type": "local", "command": ["mcp-server-git"]}, "off": {"url": "x", "enabled": false}}}',
        '{"projects": {HERE: {"mcpServers": GIT}, "/other": {"mcpServers": {"x": {"command": "x"}}}}}',
        '{"mcpServers": {"direct": {"command": "x"}}, "guardedServers": GIT}',
        """{"mcpServers": {"git": {"type": "stdio", "command": "mcp-server-git", "env": null, "autoApprove": []},
            "off": {"command": "x", "disabled": true}, "old": {"type": "sse", "url": "http://localhost/sse"},
            "me": {"command": "uvx", "args": ["--from", "surefoot[mcp]", "surefoot", "gateway", "mcp.json"]},
            "me too": {"url": "http://localhost:8000/mcp"}}}""",
    ],
)
def test_each_clients_file_gives_its_usable_servers(tmp_path, text):
    guard = load(tmp_path, text.replace("GIT", GIT).replace("HERE", json.dumps(str(Path.cwd()))), port=8000)
    assert [source.name for source in guard.__surefoot__.toolset.deferred] == ["git"]


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ('{\n"mcpServers": {"a" 1}}', "not valid JSON: line 2"),
        ("[]", "lists no MCP servers"),
        ('{"mcpServers": {"a": 1}}', "a: It has neither a command nor a url"),
        ('{"mcpServers": {"a": {"command": "x", "args": "y"}}}', "args must be a list"),
        ('{"mcpServers": {"a": {"url": "http://[bad"}}}', "Give an address"),
        ('{"mcpServers": {"a": {"command": "x", "args": ["${input:key}"]}}}', "Only the client can"),
        ('{"mcpServers": {"a": {"command": "x", "args": ["${NOT_SET_HERE}"]}}}', "NOT_SET_HERE is not set"),
        ('{"mcpServers": {"a": {"command": "x", "surefoot": {"tool": {}}}}}', "no setting surefoot.tool"),
    ],
)
def test_file_that_cannot_be_used_says_why(tmp_path, text, said):
    with pytest.raises(DefinitionError, match=said):
        load(tmp_path, text)


def test_variables_are_filled_in_and_hidden(monkeypatch):
    monkeypatch.setenv("SHOP_CODE", "open-sesame")
    env = {"A": "${SHOP_CODE}", "B": "${env:SHOP_CODE}", "C": "${NOT_SET_HERE:-x}", "PORT": 80}
    settings = settings_of({"command": "shop --in '${workspaceFolder}'", "env": env}, Path("/my work/.vscode/mcp.json"))
    assert settings["command"] == ["shop", "--in", "/my work"]
    assert settings["env"] == {"A": "open-sesame", "B": "open-sesame", "C": "x", "PORT": "80"}
    assert set(settings["secrets"]) == {"open-sesame"}


def test_gateways_in_two_folders_do_not_share_their_work(tmp_path, monkeypatch):
    first = load(tmp_path, f'{{"mcpServers": {GIT}}}').name
    assert client_files.guard_from(str(tmp_path / "mcp.json"), None).name == first
    monkeypatch.chdir(tmp_path)
    assert load_guard("mcp.json", None).name != first


def test_ticket_is_shared_until_delivered_and_a_prompt_repeat_stays_in_its_run(tmp_path, monkeypatch):
    store, write, read = Tickets(Database(None, tmp_path)), Call("ada", "w", False), Call("ada", "r", True)
    first, early_read = store.take(write, "monday"), store.take(read, "monday")
    assert (store.take(write, "tuesday"), store.take(read, "tuesday")) == (first, early_read)
    store.mark_delivered(write, first, wrote=True)
    second = store.take(write, "tuesday")
    assert second.run == "monday" and second.key != first.key
    assert store.take(read, "tuesday").key != early_read.key
    store.mark_delivered(write, first, wrote=True)
    assert store.take(write, "tuesday") == second
    monkeypatch.setattr(tickets, "_SAME_RUN", timedelta())
    store.mark_delivered(write, second, wrote=True)
    assert store.take(write, "tuesday").run == "tuesday"


@pytest.mark.parametrize("value", [{"id": 1}, [1], "text", None])
def test_hook_gets_the_result_without_the_servers_reply(value):
    assert without_reply(with_reply(value, {"content": []})) == value


def test_reply_to_an_edited_call_keeps_the_result_and_adds_the_new_arguments():
    reply = replies.ended(Outcome(status="done", run="r", key="k", result={"receipt": 1}, edited={"cents": 100}))
    result, note = (block.text for block in reply.content)
    assert (reply.structured_content, result) == ({"receipt": 1}, '{"receipt":1}')
    assert note.endswith('They became {"cents":100}.')
