import gzip
import json
import socket
import ssl
import zlib

import pytest
import trustme

from surefoot import Agent, DefinitionError, ToolContext, ToolError
from surefoot.testing import ScriptedModel, call
from surefoot.toolkits import email, http
from surefoot.toolkits.http_text import decode, html_text
from tests.smtp import HANG_UP, SmtpServer
from tests.toolkits.website import page, serving

CTX = ToolContext(idempotency_key="key-1")
SECRET = "s3cret/value+1"


@pytest.fixture
def site():
    with serving() as made:
        yield made


@pytest.fixture
def other():
    with serving() as made:
        yield made


def tools(site, **keywords):
    return http(**{"hosts": [site.url], "methods": ["GET", "POST"], **keywords})


async def failure(work):
    with pytest.raises(ToolError) as raised:
        await work
    return raised.value


async def test_another_port_name_or_scheme_is_not_reached_directly_or_by_redirect(site, other):
    get, post = tools(site)
    for url in [
        other.url,
        site.url.replace("127.0.0.1", "localhost"),
        site.url.replace("http", "https"),
        f"{site.url}@{other.url.removeprefix('http://')}",
        site.url.replace("http", "ftp"),
    ]:
        site.pages = {"/first": page(status=301, location="/away"), "/away": page(status=302, location=url)}
        for work in (get(url), post(url, CTX), get(f"{site.url}/first")):
            assert (await failure(work)).kind == "refused"
    assert other.requests == []
    assert {request.path for request in site.requests} == {"/first", "/away"}


@pytest.mark.parametrize("url", ["", "/path", "http://", "http://[", "http://a b/", "http://xn--/", "http://\ud83d/"])
async def test_a_malformed_url_is_named(site, url):
    assert "not a whole web address" in str(await failure(tools(site)[0](url)))


async def test_secret_headers_go_to_their_host_alone_and_are_hidden_when_echoed(site, other):
    get, _ = tools(site, hosts=[site.url, other.url], headers={site.url: {"Authorization": f"Bearer {SECRET}"}})
    site.pages["/away"] = page(status=302, location=other.url, set_cookie="session=1")
    site.pages["/echo"] = page(json.dumps({"seen": [SECRET]}).replace("/", "\\/"), content_type="application/json")
    site.pages["/denied"] = page(f"{'x' * 490} {SECRET}", 401)
    other.pages["/"] = page("there")
    assert (await get(f"{site.url}/away"))["body"] == "there"
    assert site.requests[0].headers["authorization"] == f"Bearer {SECRET}"
    assert not {"authorization", "cookie"} & {name.lower() for name in other.requests[0].headers}
    assert (await get(f"{site.url}/echo"))["body"] == {"seen": ["[hidden]"]}
    assert SECRET[:5] not in str(await failure(get(f"{site.url}/denied"))) + get.__doc__


async def test_a_redirect_loop_ends(site):
    site.pages["/"] = page(status=302, location="/")
    assert "more than 10" in str(await failure(tools(site)[0](site.url)))


async def test_size_is_capped_after_unpacking(site):
    get, post = tools(site, max_bytes=5000)
    fits = b"a" * 5000
    for coding, packed in [
        ("identity", fits),
        ("gzip", gzip.compress(fits[:9]) + gzip.compress(fits[9:])),
        ("deflate", zlib.compress(fits)),
        ("deflate", zlib.compress(fits, wbits=-15)),
    ]:
        site.pages["/"] = page(packed, content_encoding=coding)
        assert (await get(site.url))["body"] == fits.decode()
    site.pages["/"] = page(gzip.compress(fits)[:-9], content_encoding="gzip")
    assert "cannot be unpacked" in str(await failure(get(site.url)))
    for site.pages["/"] in (page(fits + b"a"), page(gzip.compress(fits * 400), content_encoding="gzip")):
        assert "limit of 5,000 bytes" in str(await failure(get(site.url)))
        assert "succeeded" in (await post(site.url, CTX))["note"]


async def test_a_reply_that_drips_is_given_up(site):
    def drip(handler):
        page()(handler)
        while not site.closing.wait(0.02):
            handler.wfile.write(b".")

    site.pages["/"] = drip
    assert "limit of 0.3 seconds" in str(await failure(tools(site, timeout=0.3)[0](site.url)))


async def test_each_status_has_its_true_kind_and_a_write_is_sent_once(site):
    get, post = tools(site)
    reads = {400: "refused", 403: "permission", 404: "not_found", 429: "unavailable", 503: "unavailable"}
    for status, kind in reads.items():
        site.pages["/"] = page("Because", status, retry_after="7")
        error = await failure(get(site.url))
        assert (error.kind, error.retry_after, "Because" in str(error)) == (kind, 7, True)
    writes = reads | {503: "timeout", 302: "timeout", 307: "refused", 308: "refused"}
    site.requests.clear()
    for status, kind in writes.items():
        site.pages["/"] = page(status=status, location="/second")
        assert (await failure(post(site.url, CTX))).kind == kind
    site.pages["/"] = lambda handler: None
    assert (await failure(post(site.url, CTX))).kind == "timeout"
    site.pages["/"] = page(status=303, location="/second")
    assert (await post(site.url, CTX, {"a": "é &"}, "form"))["headers"] == {"location": "/second"}
    assert [request.path for request in site.requests] == ["/"] * (len(writes) + 2)
    assert site.requests[-1].body == b"a=%C3%A9+%26"


async def test_a_write_that_never_connected_is_unavailable():
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{held.getsockname()[1]}"
        assert (await failure(http(hosts=[url], methods=["post"])[0](url, CTX))).kind == "unavailable"


async def test_tls_is_verified(monkeypatch, tmp_path):
    authority, tls = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    with serving(tls) as site:
        site.pages["/"] = page("safe")
        assert "not trusted" in str(await failure(tools(site)[0](site.url)))
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
        assert (await tools(site)[0](site.url))["body"] == "safe"


@pytest.mark.parametrize(
    ("text", "encoding", "content_type"),
    [
        ("价格 €5", "utf-8", ""),
        ("价格 €5", "utf-16", "text/plain; charset=utf-8"),
        ("价格 €5", "utf-8", "text/plain; charset=ISO-8859-1"),
        ("价格 €5", "utf-8", "text/plain; charset=nonsense"),
        ("Größe €5", "cp1252", 'text/plain; charset="iso-8859-1"'),
        ("Größe €5", "cp1252", "text/plain"),
        ("価格", "iso2022_jp", "text/plain; charset=ISO-2022-JP"),
        ("价格 €5", "utf-16-be", "text/plain; charset=utf-16be"),
        ("<meta charset=gbk>价格", "gbk", "text/html; charset=utf-8"),
        ("<meta charset=gbk>价格", "utf-8", "text/html"),
        ("<meta charset=gb2312>價格", "gbk", "text/html"),
        ("<?xml version='1.0' encoding='Shift_JIS'?>価格", "cp932", "text/xml"),
        ("本公司今年的营业收入比去年增长了百分之十，净利润也有所增加。", "gbk", "text/plain"),  # noqa: RUF001
    ],
)
def test_charsets(text, encoding, content_type):
    assert decode(text.encode(encoding), content_type) == text


def test_a_binary_reply_is_named_and_not_shown():
    with pytest.raises(ToolError, match="4 bytes of image/png"):
        decode(b"\x89PNG", "image/png")


def test_html_reads_as_text():
    html = """<title>Shop</title><style>p {}</style><script>let a = "<p>"</script><![odd]><h1>Tea &amp;
        <b>cake</b>s</h1><ul><li><a href="../p?a=1">One</a><li>Two</ul><pre>a\n  b</pre>
        <table><tr><td><th>2024<th>2025<tr><td><p>Sales</p><td><td>12<sup>1</sup></table>End"""
    assert html_text(html, "https://shop.test/x/y").splitlines() == [
        *("Shop", "Tea & cakes", "- One (https://shop.test/p?a=1)", "- Two", "a", "  b"),
        *("| 2024 | 2025", "Sales | | 12^1", "End"),
    ]


@pytest.mark.parametrize(
    ("keywords", "said"),
    [
        ({"hosts": "a.test"}, "as a list"),
        ({"hosts": ["*.a.test"]}, "wildcard"),
        ({"hosts": ["a.test/v1"]}, "no path"),
        ({"hosts": [f"https://me:{SECRET[:6]}@a.test"]}, "password"),
        ({"hosts": ["a.test", "b.test"], "headers": {"X-Key": SECRET}}, "whose"),
        ({"headers": {"b.test": {"X-Key": SECRET}}}, "not one of: https://a.test"),
        ({"headers": {"X-Key": f"{SECRET}\nb: c"}}, "one line"),
        ({"headers": {"Host": "b.test"}}, "cannot be set"),
        ({"methods": ["TRACE"]}, "'POST'"),
        ({"timeout": "soon"}, "positive"),
        ({"max_bytes": 0}, "whole number"),
    ],
)
def test_mistakes_are_named_at_definition_without_the_secret(keywords, said):
    with pytest.raises(DefinitionError, match=said) as raised:
        http(**{"hosts": ["a.test"], **keywords})
    assert SECRET[:6] not in str(raised.value)


def test_only_reads_by_default():
    assert [each.name for each in http(hosts=["a.test"])] == ["http_get"]


async def test_writes_wait_for_approval_and_a_lost_reply_is_not_sent_again(site, other, harness, monkeypatch):
    site.pages["/orders"] = page('{"id": 7}', 201, content_type="application/json")
    mail = {"subject": "Ordered", "body": "Done."}
    model = ScriptedModel(
        [call("http_post", url=other.url), call("send_email", to=["x@example.org"], **mail)],
        call("http_post", url=f"{site.url}/orders", body={"sku": "tea"}),
        call("send_email", to=["ops@example.com"], **mail),
        "Done.",
    )
    with SmtpServer() as smtp:
        smtp.configure(monkeypatch)
        smtp.replies["DATA"] = [HANG_UP]
        agent = Agent("buyer", tools=[*tools(site), *email(recipients=["example.com"])])
        run = await harness.run(agent, "Order tea", model=model)
        assert ([ask.arguments["url"] for ask in run.pending], site.requests) == ([f"{site.url}/orders"], [])
        run = await harness.approve(await harness.approve(run))
        assert (run.pending[0].kind, [each.state for each in run.effects]) == ("resolution", ["done", "unknown"])
        run = await harness.resolve(run, happened=True)
    [request] = site.requests
    assert (run.status, json.loads(request.body), smtp.recipients) == ("ok", {"sku": "tea"}, [["ops@example.com"]])
    assert request.headers["idempotency-key"]
    assert other.requests == []
