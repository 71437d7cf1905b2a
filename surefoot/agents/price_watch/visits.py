"""One night's visit to one shop, logged in if it needs that."""

import asyncio
from dataclasses import dataclass, field

import httpx

from surefoot import ToolError
from surefoot.agents.price_watch import pages
from surefoot.agents.price_watch.records import Sighting
from surefoot.agents.price_watch.watchlist import Login, Shop
from surefoot.environment.redaction import redact
from surefoot.toolkits.http_hosts import Hosts, origin, parse, with_aliases
from surefoot.toolkits.http_requests import Response, Web
from surefoot.toolkits.http_text import decode

_PAUSES = (0.5, 2)
_LONGEST_PAUSE = 30
_FAILURES_IN_A_ROW = 3


class _LoggedOut(Exception):
    pass


@dataclass
class Visit:
    shop: Shop
    _web: Web = field(init=False)
    _failures: int = 0
    _abandoned: str = ""

    def __post_init__(self) -> None:
        named = [*self.shop.products, *([self.shop.login.url] if self.shop.login else [])]
        self._web = Web(Hosts(with_aliases(named)), cookies=httpx.Cookies())

    async def look(self, url: str) -> Sighting:
        """A fault is that product's alone, and never costs the night."""
        if self._abandoned:
            return Sighting(url=url, state="unreadable", note=self._abandoned)
        try:
            try:
                # Logged out, a shop may show another price, or hide the product.
                if self.shop.login and not self._web.cookies:
                    raise _LoggedOut
                return await self._read(url)
            except _LoggedOut:
                return await self._read_after_login(url)
        except (ToolError, ValueError) as error:
            fields = self.shop.login.fields.values() if self.shop.login else ()
            note = redact(str(error), *(text for each in fields if len(text := each.get_secret_value()) > 3))[:300]
            self._abandoned = note if self._abandoned or self._failures >= _FAILURES_IN_A_ROW else ""
            return Sighting(url=url, state="unreadable", note=note)

    async def _read_after_login(self, url: str) -> Sighting:
        if self.shop.login is None:
            raise ValueError("The shop turned the request away. If it needs a login, give it a `login`.")
        try:
            await self._log_in(self.shop.login)
            return await self._read(url)
        except _LoggedOut:
            # Trying again for each product could lock the account.
            self._abandoned = f"The login at {self.shop.login.url} did not work. Check its fields."
            raise ValueError(self._abandoned) from None

    async def _read(self, url: str) -> Sighting:
        try:
            response = await self._get(url)
        except ToolError as error:
            if error.kind == "not_found":
                return Sighting(url=url, state="missing", note="Its page is gone.")
            raise _LoggedOut if error.kind == "permission" else error from None
        asked, landed, login = parse(url), response.url, self.shop.login
        if landed != asked and login and landed.raw_path.split(b"?")[0] == parse(login.url).raw_path.split(b"?")[0]:
            raise _LoggedOut
        if not landed.query and asked.path.rstrip("/").startswith(landed.path.rstrip("/") + "/"):
            return Sighting(url=url, state="missing", note=f"Its page now leads up to {landed.path}.")
        text = decode(response.content, response.content_type)
        if found := await asyncio.to_thread(pages.sighting, url, text, self.shop):
            return found
        if (await asyncio.to_thread(pages.parsed, text)).select_one("input[type=password]"):
            raise _LoggedOut
        raise ValueError("No price was found on its page. Check the shop's `price` selector.")

    async def _get(self, url: str) -> Response:
        pauses = list(_PAUSES)
        while True:
            try:
                response = await self._web.get(url)
            except ToolError as error:
                passing = error.kind in ("unavailable", "timeout")
                if not passing or not pauses:
                    self._failures = self._failures + 1 if passing else 0
                    raise
                await asyncio.sleep(min(max(error.retry_after or 0, pauses.pop(0)), _LONGEST_PAUSE))
            else:
                self._failures = 0
                return response

    async def _log_in(self, login: Login) -> None:
        """As a browser would: with the form's hidden fields, to the form's action."""
        target, fields = parse(login.url), {}
        shown = await self._web.exchange("GET", target)
        page = await asyncio.to_thread(pages.parsed, decode(shown.content, shown.content_type))
        if form := page.select_one("form:has(input[type=password])"):
            fields = {str(tag["name"]): str(tag.get("value", "")) for tag in form.select("input[type=hidden][name]")}
            try:
                target = target.join(str(form.get("action") or ""))
            except httpx.InvalidURL:
                raise _LoggedOut from None
        if origin(target) != origin(parse(login.url)):
            raise ValueError(f"The login form sends to {origin(target)}. Give that address as the login's url.")
        fields |= {name: secret.get_secret_value() for name, secret in login.fields.items()}
        reply = await self._web.exchange("POST", target, data=fields)
        if reply.status >= 400:
            raise _LoggedOut
