"""Real gateways, between the official clients and published servers."""

import contextlib
import json
import os
import re
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import httpx
import httpx2
import pytest

from tests import node
from tests.docs.pages import ROOT, blocks
from tests.processes import ENGINE, SUREFOOT, Commands, Terminal, until

PACKAGES = ("sdk@1.32.3", "client@2.6.0", "server-everything@2026.8.31")

BANK = '''
import atexit, itertools, os
from pathlib import Path
from surefoot import Agent, ToolContext, tool

print("imported", end="")
atexit.register(print, "exited")
reads = itertools.count(1)


@tool(effect="read")
def count() -> dict:
    """Count."""
    os.system("echo counted")
    return {"reads": next(reads)}


@tool(risk="high")
def pay(amount: int, ctx: ToolContext) -> str:
    """Pay."""
    with Path("ledger").open("a") as ledger:
        ledger.write(f"{ctx.user} {amount}\\n")
    return f"Paid for {ctx.user} of {ctx.tenant}."


agent = Agent("bank", tools=[count, pay, tool(count.__wrapped__, name="audit", effect="read", roles=["auditor"])])
'''

ACCESS = """
tokens:
  - {name: ada, token: ada-ada-ada-ada-ada-ada, rights: [start], roles: [auditor]}
  - {name: bob, token: bob-bob-bob-bob-bob-bob, rights: [start], tenants: [acme]}
  - {name: eve, token: eve-eve-eve-eve-eve-eve, rights: [view, approve]}
"""


def token(name):
    return "-".join([name] * 6)


@pytest.fixture
def surefoot(surefoot_server, tmp_path):
    with Commands(surefoot_server, tmp_path, ENGINE) as commands:
        yield commands


@pytest.fixture(scope="module")
def packages():
    return node.install(*(f"@modelcontextprotocol/{name}" for name in PACKAGES))


@contextlib.contextmanager
def typescript(surefoot, packages):
    command = [node.node(), Path(__file__).with_name("client.mjs"), packages]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env=surefoot.env, cwd=surefoot.folder, **pipes) as process:

        def send(**request):
            print(json.dumps(request), file=process.stdin, flush=True)
            return json.loads(process.stdout.readline())

        yield send


def text(result):
    return result["content"][0]["text"]


def settled(call):
    """Calls again, as a model would, until the call has ended or waits for a person."""
    return until(lambda: result if "Tell the user" in str(result := call()) or "Still" not in str(result) else None)


def test_guide_has_a_write_approved_survive_a_kill_and_be_undone(surefoot, tmp_path):
    def block(language):
        return blocks(language, pages=[ROOT / "docs/tutorials/gateway.md"])[-1].text

    def moves():
        return re.findall(
            "moving from (.*)", subprocess.check_output(["git", "reflog"], cwd=tmp_path / "repo").decode()
        )

    @contextlib.contextmanager
    def client(expected):
        terminal = Terminal([sys.executable, "client.py"], surefoot.env, tmp_path, 500)
        try:
            terminal.shows("Press Enter")
            while expected not in terminal.text:
                assert "Still waiting" in terminal.text
                terminal.type("\n")
                terminal.shows("Press Enter")
            yield terminal.text
        finally:
            terminal.kill()

    author = {f"GIT_{who}_{what}": "test" for who in ("AUTHOR", "COMMITTER") for what in ("NAME", "EMAIL")}
    subprocess.run(block("sh"), shell=True, check=True, cwd=tmp_path, env=os.environ | author)
    (tmp_path / "mcp.json").write_text(block("json"))
    (tmp_path / "client.py").write_text(block("python"))
    with client("surefoot approve") as shown:
        os.kill(int(re.search(r"pid\W+(\d+)", shown)[1]), signal.SIGKILL)
    approve = re.search("`(.* surefoot approve .*)`", shown)[1]
    run = shlex.split(approve)[-2]
    subprocess.run(approve, shell=True, check=True, env={"PATH": surefoot.env["PATH"]})
    assert moves() == []
    with client("Switched to branch 'release'"):
        assert moves() == ["main to release"]
        surefoot.run("rollback", run, "--yes")
    assert moves() == ["release to main", "main to release"]
    assert [call["tool"] for call in surefoot.run("show", run, "--json").json["calls"]] == ["git_checkout"]


def test_results_keep_their_shapes_for_the_typescript_client(surefoot, packages, tmp_path):
    script = packages / "node_modules/@modelcontextprotocol/server-everything/dist/index.js"
    everything = {"command": str(node.node()), "args": [str(script)]}
    clock = {"command": "mcp-server-time", "surefoot": {"trust_read_only": True}}
    (tmp_path / "again.sh").write_text("exec surefoot gateway mcp.json")
    servers = {
        "everything": everything | {"surefoot": {"trust_read_only": True}, "disabledTools": ["get-env"]},
        "my clock": clock,
        "other": clock | {"includeTools": ["get_current_time"]},
        "broken": {"command": "no-such-program"},
        "itself": {"command": "surefoot", "args": ["gateway", "mcp.json"]},
        "itself, by a script": {"command": "sh", "args": ["again.sh"]},
    }
    (tmp_path / "mcp.json").write_text(json.dumps({"mcpServers": servers}))
    with typescript(surefoot, packages) as direct, typescript(surefoot, packages) as guarded:
        theirs = {tool["name"]: tool for tool in direct(version=1, **everything)["tools"]}
        ours = {tool["name"]: tool for tool in guarded(version=2, **servers["itself"])["tools"]}
        assert ours.keys() ^ theirs.keys() >= {"get-env", "my_clock_get_current_time", "other_get_current_time"}
        for key in ("title", "outputSchema", "annotations"):
            assert ours["get-structured-content"][key] == theirs["get-structured-content"][key]
        for name, arguments in {
            "echo": {"message": "héllo"},
            "get-tiny-image": {},
            "get-resource-links": {"count": 2},
            "get-structured-content": {"location": "Chicago"},
            "get-annotated-message": {"messageType": "error"},
        }.items():
            call = {"name": name, "arguments": arguments}
            result = settled(lambda call=call: guarded(**call))
            assert result | {"_meta": {}} == {"isError": False, "_meta": {}} | direct(**call)
        failed = settled(lambda: guarded(name="other_get_current_time", arguments={"timezone": "Mars"}))
        assert failed["isError"] and "Mars" in text(failed)
        invalid = settled(lambda: guarded(name="echo", arguments={}))
        assert invalid["isError"] and "'message' is a required property" in text(invalid)


def test_only_the_protocol_reaches_standard_output_and_a_signal_stops_the_gateway(surefoot, tmp_path):
    (tmp_path / "bank.py").write_text(BANK.replace('"bank"', '"noisy"'))
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([*SUREFOOT, "gateway", "bank.py"], env=surefoot.env, cwd=tmp_path, **pipes) as gateway:

        def send(method, **params):
            request = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
            print(json.dumps(request), file=gateway.stdin, flush=True)
            return json.loads(gateway.stdout.readline())["result"]

        send("initialize", protocolVersion="2025-06-18", capabilities={}, clientInfo={"name": "test", "version": "1"})
        reads = [settled(lambda: send("tools/call", name="count"))["structuredContent"] for _ in range(2)]
        assert reads == [{"reads": 1}, {"reads": 2}]
        gateway.terminate()
        assert (gateway.stdout.read(), gateway.wait()) == ("", 0)


async def test_repeated_call_joins_the_first_until_its_result_is_delivered(surefoot, packages, tmp_path):
    from mcp import Client
    from mcp.client.streamable_http import streamable_http_client

    (tmp_path / "bank.py").write_text(BANK)
    (tmp_path / "access.yaml").write_text(ACCESS)
    gateway = surefoot.spawn("gateway", "bank.py", "--port", 0, "--wait", 3, SUREFOOT_ACCESS_FILE="access.yaml")
    gateway.says('"event": "ready"')
    url = re.search(r'"url": "(.*?)"', gateway.err)[1]
    pay = {"name": "pay", "arguments": {"amount": 5}}

    def bearer(name):
        return {"Authorization": f"Bearer {token(name)}"}

    @contextlib.asynccontextmanager
    async def python(name, query=""):
        async with (
            httpx2.AsyncClient(headers=bearer(name), trust_env=False) as http,
            Client(streamable_http_client(url + query, http_client=http)) as client,
        ):
            yield client

    with (
        httpx.Client(base_url=url.removesuffix("/mcp"), headers=bearer("eve"), trust_env=False, timeout=60) as eve,
        typescript(surefoot, packages) as bob,
    ):
        refused = [bearer("who"), bearer("eve"), bearer("bob")]
        assert [eve.post("/mcp?role=auditor", headers=each).status_code for each in refused] == [401, 403, 403]
        assert eve.post("/mcp?tenant=other", headers=bearer("bob")).status_code == 403
        assert [tool["name"] for tool in bob(version=1, url=url, token=token("bob"))["tools"]] == ["count", "pay"]

        waiting = settled(lambda: bob(**pay))
        link = re.search(r"inbox: (\S+)", text(waiting))[1]
        run = link.rpartition("/")[2]
        assert waiting["isError"] and eve.get(link).status_code == 200
        # The client gives up, and the call is approved while that request is still open.
        assert "timed out" in bob(**pay, timeout=200)["thrown"]
        (ask,) = eve.get(f"/api/runs/{run}").json()["pending"]
        eve.post(f"/api/runs/{run}/asks/{ask['id']}/approve", json={}).raise_for_status()
        until(lambda: eve.get(f"/api/runs/{run}").json()["calls"][0]["state"] == "ok")

        async with python("ada", "?role=auditor&tenant=acme") as ada:
            assert "audit" in [tool.name for tool in (await ada.list_tools()).tools]
            hers = await ada.call_tool(**pay)
            assert hers.is_error and "Still waiting" in hers.content[0].text and run not in hers.content[0].text

        assert text(settled(lambda: bob(**pay))) == "Paid for bob of acme."
        assert "This repeats c1" in text(settled(lambda: bob(**pay)))
        (ask,) = eve.get(f"/api/runs/{run}").json()["pending"]
        eve.post(f"/api/runs/{run}/asks/{ask['id']}/reject", json={"reason": "Once is enough."}).raise_for_status()
        assert "Once is enough." in text(settled(lambda: bob(**pay)))
    assert (tmp_path / "ledger").read_text() == "bob 5\n"
    gateway.stop()
