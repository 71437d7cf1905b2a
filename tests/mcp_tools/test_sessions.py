"""Servers that restart, stall, exit and leak, without the engine."""

import asyncio
import os
import signal
import sys
import threading

import pytest

from surefoot import NOT_HAPPENED, DefinitionError, SurefootError, ToolContext, ToolError
from surefoot.authoring.tools import implementation_of
from surefoot.mcp import Server
from tests.mcp_tools.support import READ, WIRE, all_end, ledger, opened, pids, wire
from tests.mcp_tools.wire import TOOLS, Web
from tests.processes import until


async def test_all_pages_are_listed_and_every_tool_is_a_write_whatever_it_claims(tmp_path):
    async with wire(tmp_path)._open() as tools:
        assert [tool.name for tool in tools] == list(TOOLS)
        assert {
            (card.writes, card.risk, card.approval) for card in (implementation_of(tool).definition() for tool in tools)
        } == {(True, "medium", None)}
    await all_end(pids(tmp_path))


async def test_state_is_kept_in_one_session_and_its_loss_is_reported(tmp_path):
    server = wire(tmp_path, tools={"open": READ, "read": READ, "search": READ})
    async with opened(server) as use:
        for run in ("r-1", "reads", "writes"):
            assert await use("open", run=run) == "opened"
        assert await use("read") == "contents"
        os.kill((first := pids(tmp_path))[0], signal.SIGKILL)
        await all_end(first)
        # The loss may be noticed only by this call, which the engine would try again.
        await use("search", run="new")
        lost = await use("read")
        assert "has restarted" in lost.message
        assert "Nothing is open" in lost.message
        assert "has restarted" in (await use("search", run="reads"))["notice"]
        unsent = await use("pay", run="writes", order="7")
        assert (unsent.code, ledger(tmp_path)) == ("refused", [])
        assert await use("pay", run="writes", order="7") == {"id": "p-1"}


async def test_replies_become_values(tmp_path):
    image = {"type": "image", "mimeType": "image/png", "data": "AAAAAA=="}
    named = "[image, image/png, 4 bytes: not shown]"
    async with opened(wire(tmp_path, tools={"say": READ})) as use:
        silent = await use("say", result={"content": [], "isError": True})
        assert (silent.code, silent.message) == ("refused", "The tool reported an error: It gave no reason.")
        assert await use("say", result={"content": [], "structuredContent": {"total": 3}}) == {"total": 3}
        assert await use("say", result={"content": [{"type": "text", "text": "007"}, image]}) == ["007", named]
        both = await use("say", result={"content": [image], "structuredContent": {"total": 3}})
        assert both == {"total": 3, "_content": [named]}
        assert (await use("say", result={"content": "nonsense"})).code == "error"


@pytest.mark.parametrize(
    ("errors", "code"),
    [({}, "error"), ({"declined": "refused"}, "refused"), ({"frozen": "refused"}, "error"), ({"*": "fatal"}, "fatal")],
)
async def test_a_writes_error_is_a_refusal_only_if_the_user_says_so(tmp_path, errors, code):
    async with opened(wire(tmp_path, tools={"pay": {"errors": errors}})) as use:
        assert (await use("pay", order="7", then="fail")).code == code


async def test_star_is_only_for_errors_that_nothing_else_matches(tmp_path):
    said = {"content": [{"type": "text", "text": "DELETE * timed out"}], "isError": True}
    async with opened(wire(tmp_path, tools={"say": {"errors": {"*": "refused", "timed out": "timeout"}}})) as use:
        assert (await use("say", result=said)).code == "timeout"


async def test_exit_during_a_write_is_ambiguous_and_shows_stderr(tmp_path):
    async with opened(wire(tmp_path, tools={"pay": {"errors": {"*": "refused"}}})) as use:
        first, lost = pids(tmp_path), await use("pay", order="7", then="exit")
        assert not lost.changed_nothing
        assert "Out of memory.\n(exit code 1)" in lost.message
        await all_end(first)
        assert await use("open") == "opened"
    assert ledger(tmp_path) == ["pay 7 None"]


async def test_keep_alives_do_not_extend_a_write_and_its_server_ends_before_the_next_call(tmp_path):
    async with opened(wire(tmp_path)) as use:
        first, late = pids(tmp_path), await use("hang", seconds=2)
        assert late.code == "timeout"
        assert await use("open") == "opened"
        with pytest.raises(ProcessLookupError):
            os.kill(first[0], 0)
    await all_end(first)


async def test_server_stuck_in_a_read_is_replaced(tmp_path, monkeypatch):
    monkeypatch.setattr("surefoot.mcp.session._PROBE_SECONDS", 0.5)
    async with opened(wire(tmp_path, tools={"hang": READ})) as use:
        first = pids(tmp_path)
        assert (await use("hang", seconds=1)).code == "timeout"
        assert await use("open") == "opened"
        assert pids(tmp_path) != first


async def test_reconcile_says_not_happened_only_on_the_named_sign(tmp_path):
    async def verdict(sign):
        look = {"tool": "find", "happened": {"contains": "paid"}, "not_happened": {"error": sign}}
        async with wire(tmp_path, tools={"find": READ, "pay": {"reconcile": look}}, only=["pay"])._open() as (pay,):
            return await implementation_of(pay).hooks["reconcile"].function({"reference": "r"}, ToolContext())

    assert await verdict("No such payment") is NOT_HAPPENED
    with pytest.raises(ToolError, match="does not settle it"):
        await verdict("Unknown reference")


async def test_server_that_never_greets_is_given_up(tmp_path):
    server = Server("shop", command=["python", "-S", WIRE, "mute"], cwd=tmp_path, start_timeout=3)
    with pytest.raises(SurefootError, match=r"(?s)within start_timeout, 3 seconds.*Waiting for a lock"):
        await server._open().__aenter__()
    await all_end(pids(tmp_path))


@pytest.mark.parametrize(
    ("command", "message"),
    [
        (["python", "-Sc", "import os; raise SystemExit('Bad ' + os.environ['API_KEY'])"], r"Bad \[hidden\]"),
        (["python", "absent.py"], r"absent\.py.*No such file"),
        (["no-such-program"], "There is no program 'no-such-program'"),
    ],
)
async def test_server_that_cannot_start_says_why(tmp_path, command, message):
    with pytest.raises(SurefootError, match=f"(?s)'shop': The server did not start.*{message}"):
        await Server("shop", command=command, cwd=tmp_path, env={"API_KEY": "k-123456"})._open().__aenter__()


async def test_killed_worker_leaves_no_child_even_if_the_server_is_stuck(tmp_path):
    script = (
        "import asyncio; from surefoot.mcp import Server;"
        f"asyncio.run(Server('s', command=['python', {str(WIRE)!r}, 'mute'])._open().__aenter__())"
    )
    worker = await asyncio.create_subprocess_exec(sys.executable, "-c", script, cwd=tmp_path)
    try:
        await asyncio.to_thread(until, lambda: (tmp_path / "pids").exists() and pids(tmp_path))
    finally:
        worker.kill()
        await worker.wait()
    await all_end(pids(tmp_path))


async def test_over_http_only_what_was_turned_away_is_definite():
    with Web() as web:
        threading.Thread(target=web.serve_forever, args=(0.02,), daemon=True).start()
        url = f"http://127.0.0.1:{web.server_port}/mcp"
        with pytest.raises(SurefootError, match="HTTP 401"):
            await Server("shop", url=url)._open().__aenter__()
        async with opened(Server("shop", url=url, headers={"Authorization": "Bearer open-sesame"})) as use:
            assert await use("search", query="open-sesame") == {"query": "[hidden]"}
            for web.status, code in {403: "permission", 429: "unavailable", 502: "error"}.items():
                assert (await use("search")).code == code
            web.status, web.session = 200, "second"
            assert "has restarted" in (await use("search")).message
            assert await use("search") == {}
            web.shutdown()
            web.server_close()
            assert (await use("search")).code == "unavailable"


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"tools": {"serch": READ}}, "tools.serch: The server has no tool 'serch'. Did you mean 'search'"),
        ({"only": ["fnd"]}, "Did you mean 'find'"),
        ({"tools": {"pay": {"undo": "revers"}}}, "pay.undo: .*Did you mean 'reverse'"),
        ({"tools": {"pay": {"once": ["ordr"]}}}, "Did you mean 'order'"),
        ({"tools": {"pay": {"undo": {"tool": "find", "arguments": {"reference": "$arguments.x"}}}}}, "no argument 'x'"),
        ({"tools": {"pay": {"undo": {"tool": "find", "arguments": {"reference": "$reslt"}}}}}, r"mean '\$result'"),
        ({"tools": {"pay": {"verify": {"tool": "find", "expect": {"contains": "paid"}}}}}, "must be a read"),
        ({"tools": {"find": READ, "pay": {"verify": {"tool": "find", "expect": {}}}}}, "Give fields, equals"),
        ({"tools": {"find": READ | {"undo": "reverse"}}}, "is a read, so it can have no undo"),
        ({"tools": {"pay": {"efect": "read"}}}, "tools.pay.efect: There is no such setting"),
        ({"url": "http://127.0.0.1/"}, "either command or url"),
    ],
)
async def test_mistaken_settings_are_explained(tmp_path, settings, message):
    with pytest.raises(DefinitionError, match=message):
        await wire(tmp_path, **settings)._open().__aenter__()
