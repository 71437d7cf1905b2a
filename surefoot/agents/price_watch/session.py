"""Reads the product pages of one shop, and logs in when the shop requires it."""

import asyncio

import httpx

from surefoot import ToolError, redact
from surefoot.agents.common.retries import TEMPORARY, with_retries
from surefoot.agents.price_watch import pages
from surefoot.agents.price_watch.findings import Observation
from surefoot.agents.price_watch.watchlist import Login, Shop
from surefoot.toolkits import HttpClient, decode_text

_FAILURES_IN_A_ROW = 3


class _LoggedOut(Exception):
    pass


class ShopSession:
    def __init__(self, shop: Shop) -> None:
        self.shop = shop
        self._cookies = httpx.Cookies()
        urls = [*shop.products, *([shop.login.url] if shop.login else [])]
        self._http = HttpClient.for_urls(urls, cookies=self._cookies)
        self._failures = 0
        self._abandoned = ""

    async def observe(self, url: str) -> Observation:
        """Read one product. An error marks only that product as unreadable, so the others are still checked."""
        if self._abandoned:
            return Observation(url=url, state="unreadable", note=self._abandoned)
        try:
            try:
                # Log in first, because a shop may show a visitor another price, or hide the product.
                if self.shop.login and not self._cookies:
                    raise _LoggedOut
                return await self._read(url)
            except _LoggedOut:
                return await self._read_after_login(url)
        except (ToolError, ValueError) as error:
            fields = self.shop.login.fields.values() if self.shop.login else ()
            note = redact(str(error), *(text for each in fields if len(text := each.get_secret_value()) > 3))[:300]
            self._abandoned = note if self._abandoned or self._failures >= _FAILURES_IN_A_ROW else ""
            return Observation(url=url, state="unreadable", note=note)

    async def _read_after_login(self, url: str) -> Observation:
        if self.shop.login is None:
            raise ValueError("The shop turned the request away. If it needs a login, give it a `login`.")
        try:
            await self._log_in(self.shop.login)
            return await self._read(url)
        except _LoggedOut:
            # Trying again for each product could lock the account.
            self._abandoned = f"The login at {self.shop.login.url} did not work. Check its fields."
            raise ValueError(self._abandoned) from None

    async def _read(self, url: str) -> Observation:
        try:
            response = await with_retries(self._http.get, url)
        except ToolError as error:
            self._failures = self._failures + 1 if error.kind in TEMPORARY else 0
            if error.kind == "not_found":
                return Observation(url=url, state="missing", note="Its page is gone.")
            raise _LoggedOut if error.kind == "permission" else error from None
        self._failures = 0
        asked, landed, login = httpx.URL(url), response.url, self.shop.login
        if landed != asked and login and landed.path == httpx.URL(login.url).path:
            raise _LoggedOut
        if not landed.query and asked.path.rstrip("/").startswith(landed.path.rstrip("/") + "/"):
            return Observation(url=url, state="missing", note=f"Its page now leads up to {landed.path}.")
        text = _text(response)
        if found := await asyncio.to_thread(pages.read_product, url, text, self.shop):
            return found
        if (await asyncio.to_thread(pages.parsed, text)).select_one("input[type=password]"):
            raise _LoggedOut
        raise ValueError("No price was found on its page. Check the shop's `price` selector.")

    async def _log_in(self, login: Login) -> None:
        """Submit the login form as a browser would: to the form's action, with its hidden fields."""
        url = target = httpx.URL(login.url)
        fields = {}
        page = await asyncio.to_thread(pages.parsed, _text(await self._http.request("GET", login.url)))
        if form := page.select_one("form:has(input[type=password])"):
            fields = {str(tag["name"]): str(tag.get("value", "")) for tag in form.select("input[type=hidden][name]")}
            try:
                target = target.join(str(form.get("action") or ""))
            except httpx.InvalidURL:
                raise _LoggedOut from None
        if (target.scheme, target.netloc) != (url.scheme, url.netloc):
            origin = f"{target.scheme}://{target.netloc.decode()}"
            raise ValueError(f"The login form sends to {origin}. Give that address as the login's url.")
        fields |= {name: secret.get_secret_value() for name, secret in login.fields.items()}
        reply = await self._http.request("POST", str(target), data=fields)
        if reply.status_code >= 400:
            raise _LoggedOut


def _text(response: httpx.Response) -> str:
    return decode_text(response.content, response.headers.get("content-type") or "text/html")
