"""A small shop on loopback, with a login that soon expires."""

import contextlib
import json
import secrets
import threading
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import date
from decimal import Decimal
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl

from surefoot.agents.price_watch.records import Night, Sighting
from surefoot.agents.price_watch.watchlist import Shop

NAME = "sample:"
"""Stands for the shop's address in what is kept, since its port differs from one worker to the next."""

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
        Sighting(url=f"{NAME}/products/{name}", state="listed", name=name.title(), price=Decimal(price), currency="EUR")
        for name, price in _BEFORE.items()
    ]
    return Night(day=day, products=products)


@contextlib.contextmanager
def open_shop() -> Iterator[SampleShop]:
    shop, form_token = SampleShop(), secrets.token_hex()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            if self.path == "/login":
                hidden = f'<input type="hidden" name="token" value="{form_token}">'
                return self._reply(200, f'<form method="post">{hidden}<input type="password" name="password"></form>')
            session, name = self.headers.get("Cookie", ""), self.path.removeprefix("/products/")
            if not shop.sessions.get(session):
                return self._reply(302, headers={"Location": "/login"})
            shop.sessions[session] -= 1
            if name not in shop.prices:
                return self._reply(404, "No such product.")
            offer = {"price": shop.prices[name], "priceCurrency": "EUR", "availability": "https://schema.org/InStock"}
            product = json.dumps({"@type": "Product", "name": name.title(), "offers": offer})
            return self._reply(200, f'<h1>{name.title()}</h1><script type="application/ld+json">{product}</script>')

        def do_POST(self) -> None:
            shop.logins += 1
            form = dict(parse_qsl(self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()))
            if (form.get("token"), form.get("password")) != (form_token, shop.password):
                return self._reply(401, "Wrong password.")
            session = f"session={secrets.token_hex()}"
            shop.sessions[session] = _PAGES_FOR_A_LOGIN
            return self._reply(302, headers={"Location": "/", "Set-Cookie": session})

        def log_message(self, format: str, *args: object) -> None:
            """The worker's terminal is not the place for it."""

        def _reply(self, status: int, html: str = "", headers: dict[str, str] | None = None) -> None:
            self.send_response(status)
            for name, value in {"Content-Type": "text/html", **(headers or {})}.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(html.encode())

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        shop.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.1,), daemon=True).start()
        try:
            yield shop
        finally:
            server.shutdown()
