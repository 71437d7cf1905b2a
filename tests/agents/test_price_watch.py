"""The price-watch agent, judged by what a real SMTP server receives."""

import json
import os
from datetime import date, timedelta
from decimal import Decimal

import pytest

from surefoot import SurefootError
from surefoot.agents.common import environment, retries
from surefoot.agents.price_watch import agent, pages, session
from surefoot.agents.price_watch.findings import Observation, findings
from surefoot.agents.price_watch.sample import open_shop
from surefoot.agents.price_watch.watchlist import Shop, read_watchlist
from surefoot.testing import ScriptedModel, call
from tests.smtp import HANG_UP, SmtpServer
from tests.toolkits.website import page, serving

GOAL = "Check the prices"
FIRST = date(2026, 3, 1)
URL = "https://shop.test/p"


@pytest.fixture(autouse=True)
def no_settings(monkeypatch):
    for name in [name for name in os.environ if name.startswith(("SUREFOOT_PRICE_WATCH_", "SUREFOOT_SMTP_"))]:
        monkeypatch.delenv(name)


@pytest.fixture
def smtp(monkeypatch):
    with SmtpServer() as server:
        server.configure(monkeypatch)
        monkeypatch.setenv("SUREFOOT_PRICE_WATCH_TO", "team@example.com")
        yield server


@pytest.fixture
def shop(monkeypatch, tmp_path):
    with open_shop() as made:
        made.prices = dict.fromkeys(["kettle", "toaster", "blender", "grinder"], "100.00")
        login = f'login = {{url = "{made.url}/login", fields = {{password = "${{SHOP_PASSWORD}}"}}}}'
        (tmp_path / "list.toml").write_text(f"[[shops]]\nproducts = {json.dumps(made.listing().products)}\n{login}")
        monkeypatch.setenv("SHOP_PASSWORD", made.password)
        monkeypatch.setenv("SUREFOOT_PRICE_WATCH_LIST", str(tmp_path / "list.toml"))
        monkeypatch.setenv("SUREFOOT_PRICE_WATCH_DB", str(tmp_path / "prices.db"))
        yield made


@pytest.fixture
def night(harness, monkeypatch):
    async def run(number, **request):
        monkeypatch.setattr(environment, "today", lambda: FIRST + timedelta(days=number))
        return await harness.run(agent, GOAL, **request)

    return run


async def test_a_goal_alone_works_on_the_sample_and_says_where_the_mail_went(harness, tmp_path):
    run = await harness.run(agent, GOAL)
    assert run.status == "ok"
    assert "sample shop" in run.answer and "+25.1%" in run.answer and "nothing was emailed" in run.answer
    assert len(list(tmp_path.rglob("*.eml"))) == 1


async def test_a_refused_alert_stays_due_and_one_that_may_have_gone_is_not_sent_again(shop, smtp, night):
    await night(0)
    shop.prices["kettle"] = "50.00"
    smtp.replies["DATA"] = ["554 No", HANG_UP]
    assert ((await night(1)).status, smtp.messages) == ("stopped", [])
    assert (await night(1)).pending[0].kind == "resolution"
    later = await night(2)
    assert (later.status, len(smtp.messages)) == ("ok", 1)
    assert "not sent again" in later.answer


async def test_a_model_cannot_finish_with_an_alert_unsent(night):
    run = await night(0, model=ScriptedModel(call("fetch_prices"), call("record_night"), "All is calm.", repeat=True))
    assert (run.status, "still due" in run.stop_detail) == ("stopped", True)


async def test_a_wrong_password_is_tried_once_and_stops_the_run_without_asking(shop, night):
    shop.password = "changed"
    run = await night(0)
    assert (run.status, run.pending, shop.logins) == ("stopped", [], 1)
    assert "did not work" in run.stop_detail


async def test_a_fault_is_not_a_delisting_and_a_dead_shop_is_left_alone(monkeypatch):
    monkeypatch.setattr(retries, "_PAUSES", (0,))
    with serving() as site:
        site.pages = {"/gone": page(status=410), "/a/up": page(status=301, location="/"), "/": page('{"price": 5}')}
        site.pages |= {"/blank": page("<p>Hello"), "/denied": page(status=403), "/down": page(status=503)}
        visit = session.ShopSession(Shop(products=[site.url]))
        paths = ["/gone", "/a/up", "/", "/blank", "/denied", *["/down"] * 5]
        states = [(await visit.observe(site.url + path)).state for path in paths]
    assert states == ["missing", "missing", "listed", *["unreadable"] * 7]
    assert [each.path for each in site.requests].count("/down") == 6


@pytest.mark.parametrize(
    ("prices", "told"),
    [
        ("100 109 110 111", "...."),
        ("100 130 130 130 130 130", ".a.E.."),
        ("100 130 170 220 220", ".aaE."),
        ("100 130 100 100 100", ".aa.."),
        ("100 130 ? 130 130 130", ".a...E"),
        ("100 gone gone 100 50", "....a"),
        ("100 ? ? ? ?", "...E."),
    ],
)
def test_which_nights_alert_and_which_escalate(prices, told):
    nights, said = {}, ""
    for number, price in enumerate(prices.split()):
        state = {"?": "unreadable", "gone": "missing"}.get(price, "listed")
        nights[FIRST + timedelta(days=number)] = Observation(
            url=URL, state=state, price=price if price.isdigit() else None
        )
        levels = {each.level for each in findings(nights, Decimal(10))}
        said += "E" if "escalation" in levels else "a" if "alert" in levels else "."
    assert said == told


def linked(offers):
    data = json.dumps({"@graph": [{"@type": "Product", "offers": offers}]})
    return f'<script type="application/ld+json">{data}</script>'


@pytest.mark.parametrize(
    ("text", "options", "seen"),
    [
        (linked([{"price": 12}, {"price": "9.50", "availability": "InStock"}]), {}, ("listed", "9.50", True)),
        (linked({"price": 0, "availability": "http://schema.org/OutOfStock"}), {}, ("listed", "None", False)),
        (linked({"price": 5, "availability": "Discontinued"}), {}, ("missing", "None", None)),
        ('<meta property="product:price:amount" content="1299.00">', {}, ("listed", "1299.00", None)),
        ("<b itemprop=price>1.299,50\xa0€</b>", {}, ("listed", "1299.50", None)),
        ("<b>Now 1.299,- only</b>", {"price": "b", "decimal": ","}, ("listed", "1299", None)),
        ("<b>$19<sup>99</sup></b><i>Sold out</i>", {"price": "b", "sold_out": "i"}, ("listed", "19.99", False)),
        ("<b>$<!-- was 25 -->19<!-- -->.99</b>", {"price": "b"}, ("listed", "19.99", None)),
        ('{"price": 7.25, "in_stock": false}', {}, ("listed", "7.25", False)),
    ],
)
def test_pages_as_shops_write_them(text, options, seen):
    found = pages.read_product(URL, text, Shop(products=[URL], **options))
    assert (found.state, str(found.price), found.in_stock) == seen


@pytest.mark.parametrize("unclosed", ["<a ", "<a b='", "</", "<?", "<!", "<!--", "<!-- <b>6</b>"])
def test_page_ends_at_markup_that_is_never_closed(unclosed):
    assert pages.read_product(URL, "<b>5" + unclosed * 100_000, Shop(products=[URL], price="b")).price == 5


@pytest.mark.parametrize(
    ("text", "said"),
    [("<b>1.299 €", "two ways"), ("<b>0.00", "no price"), ("<b>Was 9, now 5", "no price"), ("<b>5</b><b>6", "several")],
)
def test_a_price_is_never_guessed(text, said):
    with pytest.raises(ValueError, match=said):
        pages.read_product(URL, text, Shop(products=[URL], price="b"))


def test_the_list_reads_as_notepad_saves_it_and_mistakes_are_named(tmp_path):
    path, good = tmp_path / "list.toml", f'[[shops]]\r\nproducts = ["{URL}"]\r\n'
    path.write_bytes(good.encode("utf-16"))
    assert read_watchlist(path)[0].products == [URL]
    for text, said in {
        URL: "not TOML",
        good.replace("https://", ""): "products 1: 'shop.test/p' is not a whole web address",
        good + "prize = 'b'": "shops 1 prize",
        good + "price = '[['": "not a CSS selector",
        good + f"login = {{url = '{URL}', fields = {{a = '${{NOT_SET_ANYWHERE}}'}}}}": "NOT_SET_ANYWHERE is not set",
    }.items():
        path.write_text(text)
        with pytest.raises(SurefootError, match=said):
            read_watchlist(path)
