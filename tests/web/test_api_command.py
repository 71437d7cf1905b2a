"""`surefoot serve`, as a process."""

import base64
import json
import re

import httpx
import pytest

from tests.processes import ENGINE, Commands, until
from tests.web.api import refused


@pytest.fixture
def surefoot(surefoot_server, tmp_path):
    with Commands(surefoot_server, tmp_path, ENGINE) as commands:
        yield commands


def test_with_no_token_set_it_prints_a_link_logs_no_token_and_stops_with_a_stream_open(surefoot):
    process = surefoot.spawn("serve", "--port", 0)
    link, url, token = until(lambda: re.search(r"((http://127.0.0.1:\d+)/signin\?token=(\w+))\n", process.out)).groups()
    with httpx.Client(base_url=url, trust_env=False, timeout=60) as browser:
        assert browser.get("/api/me").status_code == 401
        assert browser.get(link.replace("?", "%3F")).status_code == 401
        assert browser.get(link).status_code == 303
        assert browser.get("/api/me").json() == {
            "name": "admin",
            "rights": ["view", "start", "approve", "erase"],
            "roles": ["*"],
        }
        with browser.stream("GET", "/api/events") as stream:
            done = process.stop()
            assert stream.read().startswith(b"retry:")
    assert '"path": "/signin"' in done.err
    assert token not in done.err
    assert {json.loads(line)["level"] for line in done.err.splitlines()} == {"info"}


def test_codec_serves_the_web_ui_alone_and_only_those_trusted_with_secrets(surefoot, surefoot_server, tmp_path):
    (tmp_path / "access.yaml").write_text(
        "tokens:\n"
        "- {name: approver, token: approver, rights: [view, start, approve], roles: [finance]}\n"
        "- {name: operator, token: operator, rights: [view, start, approve], roles: [codec]}\n"
    )
    settings = {"SUREFOOT_API_TOKEN": "short", "SUREFOOT_ACCESS_FILE": "access.yaml"}
    process = surefoot.spawn("serve", "--port", 0, SUREFOOT_ENCRYPTION_KEYS=_encoded(bytes(32)), **settings)
    process.says('"event": "ready"')
    assert ("short token" in process.err, process.out) == (True, "")
    plain = {"payloads": [{"metadata": {"encoding": _encoded(b"json/plain")}, "data": _encoded(b'"private"')}]}
    ui, other = {"Origin": surefoot_server.ui}, {"Origin": "http://127.0.0.1:1"}
    with httpx.Client(base_url=re.search(r'"url": "(.*?)"', process.err)[1], trust_env=False, timeout=60) as http:
        preflight = http.options("/codec/decode", headers=ui)
        assert (preflight.status_code, preflight.headers["access-control-allow-origin"]) == (204, surefoot_server.ui)
        http.get("/signin?token=short")
        sealed = http.post("/codec/encode", json=plain, headers=ui).json()
        assert b"private" not in base64.b64decode(sealed["payloads"][0]["data"])
        foreign = http.post("/codec/decode", json=sealed, headers=other)
        assert (foreign.status_code, "access-control-allow-origin" in foreign.headers) == (403, False)
        refused(http.post("/api/runs/r/cancel", headers=ui), 403, "another site")

        http.get("/signin?token=approver")
        refused(http.post("/codec/decode", json=sealed, headers=ui), 403, "role 'codec'")
        http.get("/signin?token=operator")
        opened = http.post("/codec/decode", json=sealed, headers=ui)
        assert (opened.json(), opened.headers["access-control-allow-credentials"]) == (plain, "true")
        refused(http.post("/codec/encode", json=plain, headers=ui), 403, "role '*'")
        refused(http.post("/codec/decode", json={"payloads": [{"data": 1}]}, headers=ui), 422, "base64")
        sealed["payloads"][0]["data"] = _encoded(b"cut short")
        refused(http.post("/codec/decode", json=sealed, headers=ui), 422, "does not open")


def _encoded(data):
    return base64.b64encode(data).decode()
