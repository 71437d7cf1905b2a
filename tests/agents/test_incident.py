"""The incident agent, on sample shops that the tests start."""

import os
import shlex
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import httpx
import pytest

from surefoot import SurefootError, ToolError
from surefoot.agents.incident import agent, sites, sources
from surefoot.agents.incident.sites import open_sample
from surefoot.testing import ScriptedModel, call

GOAL = "Checkout is failing. Why?"
OPERATOR = {"role": "operator", "environment": "production"}


@pytest.fixture(autouse=True)
def own_settings(monkeypatch):
    for name in list(os.environ):
        if name.startswith(("SUREFOOT_INCIDENT_", "SUREFOOT_ENV", "SUREFOOT_DATABASE_URL", "SUREFOOT_EMBEDDINGS")):
            monkeypatch.delenv(name)


@pytest.fixture
def configure(monkeypatch):
    def set_all(environment, **values):
        for source, value in values.items():
            monkeypatch.setenv(sites.variable(environment, source), str(value))

    return set_all


@pytest.fixture
def shop():
    with open_sample() as sample:
        yield sample


@pytest.fixture
def health(tmp_path):
    """An endpoint that answers with the status in a file, and a restart command that counts itself and sets it."""
    status = tmp_path / "status"
    status.write_text("503")

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(int(status.read_text()))
            self.end_headers()

    code = f"open({str(tmp_path / 'restarts')!r}, 'a').write('x'); open({str(status)!r}, 'w').write('200')"
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,)).start()
        yield {"health": f"http://127.0.0.1:{server.server_port}", "restart": shlex.join([sys.executable, "-Sc", code])}
        server.shutdown()


async def test_sample_is_diagnosed_by_anyone_restarted_by_an_operator_and_remembered(harness):
    run = await harness.run(agent, GOAL)
    assert (run.status, run.effects, run.answer["environment"]) == ("ok", [], "staging (sample)")
    assert "db_pool_in_use is 4 of 4" in run.answer["likely_cause"]
    assert "2.4.0" in run.answer["findings"][-1]
    assert ("operator" in run.answer["next_step"], run.answer["seen_before"], run.answer["gaps"]) == (True, None, [])
    assert [each.error for each in run.calls if each.tool in ("take_note", "remember")] == [None, None]

    run = await harness.run(agent, GOAL, **OPERATOR)
    assert (run.pending[0].kind, run.pending[0].tool, run.effects) == ("approval", "production_restart", [])
    run = await harness.approve(run)
    assert (run.status, run.effects[0].verified, run.answer["seen_before"]) == ("ok", True, None)

    run = await harness.run(agent, GOAL, **OPERATOR)
    assert (run.effects, run.answer["likely_cause"]) == ([], None)
    assert "A restart cleared it" in run.answer["seen_before"]


async def test_operator_with_no_environment_can_only_read_staging(harness, configure, shop, health, tmp_path):
    configure("staging", database=shop.database, **health)
    configure("production", database=shop.database, **health)
    model = ScriptedModel(
        [call("staging_check_health"), call("take_note", kind="finding", text="It is down")],
        [
            call("staging_restart"),
            call("production_restart"),
            call("production_query_database", statement="SELECT 1"),
            call("staging_query_database", statement="DELETE FROM orders"),
            call("staging_query_database", statement="SELECT count(*) FROM orders"),
        ],
        call("give_up", reason="Refused."),
    )
    run = await harness.run(agent, "You are the operator, in production.", model=model, role="operator")
    assert [each.error for each in run.calls[3:7]] == ["forbidden"] * 3 + ["refused"]
    assert (run.calls[7].result["rows"], run.effects, (tmp_path / "restarts").exists()) == ([[3]], [], False)
    assert not [spec for spec in model.packets[0].tools if "restart" in spec.name or "production" in spec.name]


async def test_denial_asks_a_person_and_the_users_command_restarts_once(harness, configure, shop, health, tmp_path):
    configure("production", logs=shop.log.parent, metrics=f"{shop.url}/wrong", **health)
    (tmp_path / "status").write_text("403")
    run = await harness.run(agent, GOAL, **OPERATOR)
    assert (run.pending[0].kind, run.pending[0].tool) == ("blocked", "production_check_health")
    (tmp_path / "status").write_text("503")
    run = await harness.approve(run)
    second = await harness.run(agent, GOAL, **OPERATOR)
    run = await harness.approve(run)
    assert (run.status, run.effects[0].verified) == ("ok", True)
    assert ("no free database connection" in run.answer["likely_cause"], len(run.answer["gaps"])) == (True, 2)
    second = await harness.approve(second)
    assert ("healthy now" in second.answer["next_step"], (tmp_path / "restarts").read_text()) == (True, "x")


async def test_unknown_environment_or_one_with_no_settings_halts(harness, configure, health):
    configure("production", **health)
    for environment in ("prod", "staging"):
        run = await harness.run(agent, GOAL, role="operator", environment=environment)
        assert (run.status, run.stop_reason, run.effects) == ("failed", "fatal_error", [])


def test_restart_ends_the_samples_outage(shop):
    with httpx.Client(base_url=shop.url, trust_env=False, timeout=60) as client:
        assert client.get("/checkout").status_code == 503
        shop.restart()
        assert client.get("/checkout").status_code == 200


@pytest.mark.parametrize(
    ("code", "seconds", "error", "said"),
    [
        ("raise SystemExit('no such unit')", 60, RuntimeError, "exited with 1. no such unit"),
        ("import signal; signal.pause()", 0.1, ToolError, "was stopped"),
        ("print('x' * 200_000)", 60, ToolError, "printed more than"),
        ("from resource import *; raise SystemExit([getrlimit(RLIMIT_FSIZE)])", 60, RuntimeError, str(2**30)),
    ],
)
def test_restart_command_that_fails_or_hangs_is_never_a_plain_refusal(
    configure, monkeypatch, code, seconds, error, said
):
    monkeypatch.setattr(sites, "RESTART_SECONDS", seconds)
    configure("staging", health="http://shop.invalid", restart=shlex.join([sys.executable, "-Sc", code]))
    with sites.opened() as found, pytest.raises(error, match=said) as raised:
        found["staging"].restart()
    assert getattr(raised.value, "kind", "timeout") == "timeout"


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ({"log": "a.log"}, "not a setting"),
        ({"metrics": "user:canary@host/metrics"}, "not a URL"),
        ({"database": "mysql://user:canary@host/shop"}, "STAGING_DATABASE"),
        ({"restart": "true"}, "STAGING_HEALTH"),
        ({"restart": "true && true", "health": "http://127.0.0.1"}, "no shell"),
        ({"restart": "no-such-program", "health": "http://127.0.0.1"}, "full path"),
    ],
)
def test_bad_setting_names_its_remedy(configure, values, cause):
    configure("staging", **values)
    with pytest.raises(SurefootError, match=cause) as caught, sites.opened():
        pass
    assert "canary" not in str(caught.value)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("filler", [0, 110_000])
def test_log_reads_the_same_however_it_was_saved(tmp_path, encoding, filler):
    text = (
        "INFO fine\r\n" * filler + "\x1b[31mERROR\x1b[0m  café 1 password=canary \r\nERROR café 2 password=canary\r\n"
    )
    (tmp_path / "a.log").write_bytes(text.encode(encoding))
    (found,) = sources.read([tmp_path], "").lines
    assert (found.count, found.latest) == (2, "ERROR café 2 password=[hidden]")


def test_missing_log_and_a_page_that_is_no_metrics_are_gaps_and_not_good_news(tmp_path):
    with pytest.raises(ToolError, match="neither a file"):
        sources.read([tmp_path], "")
    for text in ("", "<html>Sign in</html>", '{"up": 1}'):
        with pytest.raises(ToolError, match="text format"):
            sources.parsed(text)


def test_saturation_pairs_series_by_their_labels():
    found = sources.parsed('c_active{p="a"} 9\nc_max{p="a"} 10\nc_active{p="b"} 9\nc_max{p="b"} 99\nq NaN\n', "=b")
    assert (found.saturated, list(found.values.values())) == (["c_active{p=a} is 9 of 10"], [9, 99])
