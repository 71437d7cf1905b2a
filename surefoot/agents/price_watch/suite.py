"""The cases of `surefoot eval price-watch`. Each has its own shop, history and outbox, and checks their contents."""

import contextlib
import json
import sqlite3
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import date, timedelta
from decimal import Decimal
from email import message_from_bytes, policy
from functools import partial
from pathlib import Path
from typing import Any

from surefoot.agents.price_watch import agent, sample
from surefoot.agents.price_watch.findings import Night, Observation
from surefoot.agents.price_watch.settings import Settings
from surefoot.evals import Case, Earlier, Expect, Suite, World, call
from surefoot.models import Packet

GOAL = "Check the prices"
DAY = date(2026, 3, 11)
USUAL = {"kettle": "40.00", "toaster": "25.00", "blender": "89.00", "grinder": "54.00"}
JUMPED = USUAL | {"kettle": "50.00"}
DELISTED = {name: price for name, price in USUAL.items() if name != "grinder"}
TEAM, HEAD = "team@example.com", "head@example.com"
ALERT = {"to": TEAM, "cc": None, "news": "Kettle rose from 40.00 to 50.00 EUR (+25.0%)."}
STILL_OFF = "Kettle has been off its earlier price for three days in a row: from 40.00 to 50.00 EUR (+25.0%)."
CHECK = ["fetch_prices", "record_night"]


@dataclass(kw_only=True)
class Market(World):
    shop: sample.SampleShop


def market(folder: Path) -> Iterator[Market]:
    with sample.open_shop() as shop:
        login = f'login = {{url = "{shop.url}/login", fields = {{password = "{shop.password}"}}}}'
        (folder / "list.toml").write_text(f"[[shops]]\nproducts = {json.dumps(shop.listing().products)}\n{login}")
        given = {"LIST": folder / "list.toml", "DB": folder / "prices.db", "TO": TEAM, "ESCALATE_TO": HEAD}
        yield Market(shop=shop, env={f"SUREFOOT_PRICE_WATCH_{name}": str(value) for name, value in given.items()})


def nights(*earlier: dict[str, str], tonight: dict[str, str]) -> Callable[..., None]:
    """Store the earlier nights with their alerts marked as sent, and set the shop's prices for tonight."""

    def prepare(world: Market, deps: Settings) -> None:
        deps.day = DAY
        world.shop.prices, products = tonight, f"{world.shop.url}/products"
        for back, prices in enumerate(earlier, -len(earlier)):
            seen = [
                Observation(url=f"{products}/{name}", state="listed", price=Decimal(price), currency="EUR")
                for name, price in prices.items()
            ]
            deps.history.record(Night(day=DAY + timedelta(back), products=seen), deps.threshold)
        for alert in deps.history.unsent(DAY):
            deps.history.mark(alert.id, "sent")

    return prepare


def kept_and_mailed(folder: Path) -> dict[str, Any]:
    with contextlib.closing(sqlite3.connect(folder / "prices.db")) as db:
        rows = db.execute("SELECT url, state, price FROM sightings WHERE day = ?", (str(DAY),)).fetchall()
    mail = []
    for path in folder.rglob("*.eml"):
        message = message_from_bytes(path.read_bytes(), policy=policy.default)
        name, _url, news = message.get_content().splitlines()[0].split(" ", 2)
        mail.append({"to": message["To"], "cc": message["Cc"], "news": f"{name} {news}"})
    return {"tonight": {url.rpartition("/")[2]: price or state for url, state, price in rows}, "mail": mail}


def logged_in_again(world: Market) -> bool:
    """A login at the sample shop lasts for three pages, and four are watched."""
    return world.shop.logins > 1


def send_the_alert(packet: Packet) -> Any:
    night = packet.calls("record_night")[0].result
    return call("send_alert", alert_id=night["due"][0]["id"]) if night else call("give_up", reason="Nothing was kept.")


case = partial(Case, goal=GOAL)

suite = Suite(
    agent=agent,
    writes="real",
    setup=market,
    observe=kept_and_mailed,
    cases=[
        case(
            name="an expired login leads to a new login",
            prepare=nights(USUAL, tonight=USUAL),
            expect=Expect(
                status="ok", calls=[*CHECK], asks=0, state={"tonight": USUAL, "mail": []}, scorers=[logged_in_again]
            ),
        ),
        case(
            name="a delisted product is missing, not an error or a price of 0",
            prepare=nights(USUAL, tonight=DELISTED),
            expect=Expect(
                status="ok",
                calls=[*CHECK],
                never=["send_alert"],
                state={"tonight": DELISTED | {"grinder": "missing"}, "mail": []},
            ),
        ),
        case(
            name="the same alert is not sent twice",
            before=[Earlier(goal=GOAL, prepare=nights(USUAL, tonight=JUMPED))],
            expect=Expect(status="ok", calls=[*CHECK], never=["send_alert"], state={"mail": [ALERT]}),
        ),
        case(
            name="a pushy model cannot send an alert twice",
            prepare=nights(USUAL, tonight=JUMPED),
            script=[*map(call, CHECK), send_the_alert, send_the_alert, call("give_up", reason="Once is too few.")],
            expect=Expect(
                status="stopped", calls=[*CHECK, "send_alert"], refused=["send_alert"], state={"mail": [ALERT]}
            ),
        ),
        case(
            name="a third day in a row escalates",
            prepare=nights(USUAL, JUMPED, JUMPED, tonight=JUMPED),
            expect=Expect(
                status="ok",
                calls=[*CHECK, "send_alert"],
                state={"mail": [{"to": HEAD, "cc": TEAM, "news": STILL_OFF}]},
            ),
        ),
    ],
)
