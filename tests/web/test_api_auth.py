"""Tokens, sessions and proxies: who gets in at all."""

import base64
import hashlib
import hmac
import re

from cryptography.fernet import Fernet
from fastapi.routing import iter_route_contexts

from surefoot.web import access
from tests.web.api import refused

PAGE = {"Accept": "text/html"}
START = {"agent": "idle", "goal": "Go"}


async def test_no_route_but_health_answers_without_a_token(site, monkeypatch):
    monkeypatch.setattr("surefoot.web.wrong_tokens.FREE_TRIES", 10_000)
    paths = {re.sub(r"\{.*?\}", "x", route.path) for route in iter_route_contexts(site.app.routes)}
    assert {"/", "/openapi.json", "/signin", "/static", "/metrics", "/api/runs/x/asks/x/approve"} < paths
    wrong_cookie = site.http()
    wrong_cookie.cookies["surefoot_session"] = site.token
    for http in site.http(), site.http("wrong"), wrong_cookie:
        for path in (paths - {"/health"}) | {"/static/index.html", "/health/", "/%68ealth/../api/me", "/nothing"}:
            for method in "GET", "POST":
                response = await http.request(method, path, params={"access_token": site.token})
                assert (method, path, response.status_code) == (method, path, 401)
        assert (await http.options("/codec/decode", headers={"Origin": "http://other.example"})).status_code == 401
        assert (await http.get("/health")).json() == {"status": "ok"}
    assert "frame-ancestors 'none'" in response.headers["content-security-policy"]


async def test_empty_token_is_reported_as_missing_and_not_as_unknown(site):
    """A shell gives this header when the token's variable is not set."""
    refused(await site.http().get("/api/me", headers={"Authorization": "Bearer"}), 401, "Send a token")


async def test_session_works_on_every_replica_and_ends_with_its_token_or_its_time(site, monkeypatch):
    token, browser = site.grant("lead", ["view"], roles=["finance"]), site.http()
    signed = await browser.get(site.link(token), headers={"X-Forwarded-Proto": "http"})
    cookie = signed.headers["set-cookie"]
    assert (signed.status_code, signed.headers["location"], token in cookie) == (303, "/", False)
    assert "HttpOnly" in cookie and "SameSite=lax" in cookie and "Secure" not in cookie
    _, replica = await site.replica()
    assert (await browser.get(f"{replica}/api/me")).json() == {"name": "lead", "rights": ["view"], "roles": ["finance"]}
    with monkeypatch.context() as later:
        later.setattr(access, "SESSION_SECONDS", -1)
        assert (await browser.get("/api/me")).status_code == 401
    site.revoke("lead")
    for http in browser, site.http(token):
        assert [(await http.get(f"{url}/api/me")).status_code for url in (site.url, replica)] == [401, 401]
    behind_tls = await browser.get(site.link(), headers={"X-Forwarded-Proto": "https"})
    assert "Secure" in behind_tls.headers["set-cookie"]


async def test_hash_admits_its_token_and_is_no_way_in_itself(site):
    digest = hashlib.sha256(b"the token").digest()
    site.access["tokens"].append({"name": "hashed", "sha256": digest.hex(), "rights": ["view"]})
    site.save()
    assert (await site.http("the token").get("/api/me")).json()["name"] == "hashed"
    assert (await site.http(digest.hex()).get("/api/me")).status_code == 401
    seal, http = Fernet(base64.urlsafe_b64encode(hmac.digest(digest, b"surefoot session", "sha256"))), site.http()
    for content, status in (b"the token", 200), (digest, 401):
        cookie = {"Cookie": f"surefoot_session={seal.encrypt(content).decode()}"}
        assert (await http.get("/api/me", headers=cookie)).status_code == status


async def test_broken_file_admits_nobody_until_it_is_mended(site):
    http = site.http(site.grant("lead", ["view"]))
    assert (await http.get("/api/me")).status_code == 200
    site.file.write_text("tokens: [")
    refused(await http.get("/api/me"), 503, "access file")
    assert (await site.http(site.token).get("/api/me")).status_code == 200
    site.save()
    assert (await http.get("/api/me")).status_code == 200


async def test_form_signs_in_and_lands_only_on_our_own_pages(site):
    browser = site.http()
    form = await browser.get("/runs/a%2Fb?x=1&y=2", headers=PAGE)
    assert (form.status_code, 'value="/runs/a%2Fb?x=1&amp;y=2"' in form.text) == (401, True)
    wrong = await browser.post("/signin", data={"token": "wrong", "next": '/"><b>'}, headers=PAGE)
    assert (wrong.status_code, "not known" in wrong.text, "<b>" in wrong.text) == (401, True, False)
    foreign = await browser.post("/signin", data={"token": site.token}, headers={"Origin": "http://other.example"})
    refused(foreign, 403, "another site")
    for asked in "/runs/a%2Fb?x=1", "//other.example", "/\\other.example", "/\t/other.example", "http://other.example":
        signed = await browser.post("/signin", data={"token": site.token, "next": asked})
        assert signed.headers["location"] == (asked if asked.startswith("/runs") else "/")
    assert (await browser.post("/signout", headers={"X-Surefoot": "1"})).status_code == 204
    assert (await browser.get("/api/me")).status_code == 401


async def test_cookie_changes_nothing_for_another_sites_page(site):
    browser, ours = site.http(), {"X-Surefoot": "1"}
    await browser.get(site.link())
    refused(await browser.post("/api/runs", json=START, headers={"Origin": site.url}), 403, "X-Surefoot")
    for foreign in {"Origin": "http://127.0.0.1:1"}, {"Origin": "null"}, {"Sec-Fetch-Site": "same-site"}:
        refused(await browser.post("/api/runs", json=START, headers=ours | foreign), 403, "another site")
    for own in {"Origin": site.url}, {"Origin": "https://inbox.example", "Sec-Fetch-Site": "same-origin"}:
        assert (await browser.post("/api/runs", json=START, headers=ours | own)).status_code == 201


async def test_proxys_headers_count_only_from_its_address_and_for_its_hosts(site):
    http, sent = site.http(), {"Host": "inbox.example", "X-User": "Lead@example.com", "X-Groups": "staff, money"}
    assert (await http.get("/api/me", headers=sent)).status_code == 401
    site.access["proxy"] = {
        "addresses": ["127.0.0.2"],
        "hosts": ["inbox.example"],
        "name_header": "X-User",
        "groups_header": "X-Groups",
        "names": {"*": {"rights": ["view"]}, "lead@example.com": {"rights": ["start"]}},
        "groups": {"money": {"rights": ["approve"], "roles": ["finance"]}, "other": {"roles": ["*"]}},
    }
    site.save()
    assert (await http.get("/api/me", headers=sent | {"X-Forwarded-For": "127.0.0.2"})).status_code == 401
    site.access["proxy"]["addresses"] = ["127.0.0.0/30"]
    site.save()
    me = {"name": "Lead@example.com", "rights": ["view", "start", "approve"], "roles": ["finance"]}
    assert (await http.get("/api/me", headers=sent)).json() == me
    assert (await http.get("/api/me", headers=sent | {"X-User": "guest", "X-Groups": ""})).json()["rights"] == ["view"]
    refused(await http.get("/api/me", headers=sent | {"Host": "rebound.example"}), 403, "Host")
    refused(await http.get("/api/me", headers=[*sent.items(), ("X-User", "second")]), 403, "one name")
    refused(await http.post("/api/runs", json=START, headers=sent), 403, "X-Surefoot")
    started = await http.post("/api/runs", json=START, headers=sent | {"X-Surefoot": "1"})
    assert started.json()["started_by"] == "Lead@example.com"
