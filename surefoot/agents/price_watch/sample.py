"""A small shop on loopback, with a login that soon expires."""

import contextlib
import json
import secrets
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import date
from decimal import Decimal
from http.server import BaseHTTPRequestHandler
from urllib.parse import parse_qsl

from surefoot.agents.common.sample_server import serving
from surefoot.agents.price_watch.findings import Night, Observation
from surefoot.agents.price_watch.watchlist import Shop

NAME = "sample:"
"""Replaces the shop's address in stored URLs, because the port differs for each worker."""

_BEFORE = {"kettle": "39.90", "toaster": "24.50", "blender": "89.00", "grinder": "54.00"}
_NOW = {"kettle": "49.90", "toaster": "24.90", "blender": "89.00"}
_PAGES_FOR_A_LOGIN = 3


@dataclass
class SampleShop:
    url: str = ""
    prices: dict[str, str] = field(default_factory=_NOW.copy)
    password: str = field(default_factory=secrets.token_hex)
    logins: int = 0
    sessions: dict[str, int] = field(default_factory=dict)

    def listing(self) -> Shop:
        login = {"url": f"{self.url}/login", "fields": {"password": self.password}}
        return Shop.model_validate({"products": [f"{self.url}/products/{name}" for name in _BEFORE], "login": login})


def night_before(day: date) -> Night:
    products = [
        Observation(
            url=f"{NAME}/products/{name}", state="listed", name=name.title(), price=Decimal(price), currency="EUR"
        )
        for name, price in _BEFORE.items()
    ]
    return Night(day=day, products=products)


@contextlib.contextmanager
def open_shop() -> Iterator[SampleShop]:
    shop, form_token = SampleShop(), secrets.token_hex()

    def respond(request: BaseHTTPRequestHandler) -> tuple[int, str, dict[str, str]]:
        if request.command == "POST":
            shop.logins += 1
            form = dict(parse_qsl(request.rfile.read(int(request.headers.get("Content-Length", 0))).decode()))
            if (form.get("token"), form.get("password")) != (form_token, shop.password):
                return 401, "Wrong password.", {}
            session = f"session={secrets.token_hex()}"
            shop.sessions[session] = _PAGES_FOR_A_LOGIN
            return 302, "", {"Location": "/", "Set-Cookie": session}
        if request.path == "/login":
            hidden = f'<input type="hidden" name="token" value="{form_token}">'
            return 200, f'<form method="post">{hidden}<input type="password" name="password"></form>', {}
        session, name = request.headers.get("Cookie", ""), request.path.removeprefix("/products/")
        if not shop.sessions.get(session):
            return 302, "", {"Location": "/login"}
        shop.sessions[session] -= 1
        if name not in shop.prices:
            return 404, "No such product.", {}
        offer = {"price": shop.prices[name], "priceCurrency": "EUR", "availability": "https://schema.org/InStock"}
        product = json.dumps({"@type": "Product", "name": name.title(), "offers": offer})
        return 200, f'<h1>{name.title()}</h1><script type="application/ld+json">{product}</script>', {}

    with serving(respond) as shop.url:
        yield shop
