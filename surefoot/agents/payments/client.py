"""The agents' client for the payments API. It makes one attempt, and says what a failure means for a write."""

import contextlib
import os
from collections.abc import AsyncIterator
from dataclasses import dataclass
from typing import Any

import httpx

from surefoot import SurefootError, ToolError
from surefoot.agents.payments.process import running
from surefoot.environment.proxies import proxy_for
from surefoot.environment.settings import home

INSUFFICIENT_BALANCE = "Insufficient balance"
LONGEST_TIMEOUT = 15


@dataclass(frozen=True)
class Payments:
    http: httpx.AsyncClient
    sample: bool = False

    async def get(self, path: str, **query: str) -> Any:
        return await self._send(self.http.build_request("GET", path, params=query))

    async def post(self, path: str, **fields: object) -> Any:
        return await self._send(self.http.build_request("POST", path, json=fields))

    async def find(self, path: str, reference: str) -> dict[str, Any] | None:
        """None only if the service answered with a list that lacks it. A 404 could be a wrong URL, and so raises."""
        listed = await self.get(path, reference=reference)
        if not isinstance(listed, list):
            raise ToolError(f"The payments service did not answer {path} with a list.", kind="unavailable")
        return next((record for record in listed if record["reference"] == reference), None)

    def once_key(self, key: str) -> str:
        """Trying the sample's order 1001 must not use up the real one's refund."""
        return f"sample/{key}" if self.sample else key

    async def _send(self, request: httpx.Request) -> Any:
        try:
            response = await self.http.send(request)
        except (httpx.ConnectError, httpx.ConnectTimeout, httpx.PoolTimeout):
            # Only these come before anything is sent.
            raise ToolError("The payments service cannot be reached.", kind="unavailable") from None
        except httpx.TimeoutException:
            raise ToolError("The payments service did not answer in time.", kind="timeout") from None
        if response.status_code == 402:
            raise ToolError(f"{INSUFFICIENT_BALANCE}: {_message(response)}")
        if response.status_code == 404:
            raise ToolError(_message(response), kind="not_found")
        return response.raise_for_status().json()


@contextlib.asynccontextmanager
async def connected(prefix: str) -> AsyncIterator[Payments]:
    """To the service at `<prefix>_URL`, or else to the sample, which is started for the length of the block."""
    url, timeout = _url(f"{prefix}_URL"), _timeout(f"{prefix}_TIMEOUT")
    async with contextlib.AsyncExitStack() as stack:
        address = url or httpx.URL(await stack.enter_async_context(running(home() / "samples" / "payments.db")))
        transport = httpx.AsyncHTTPTransport(proxy=proxy_for(str(address)))
        http = await stack.enter_async_context(
            httpx.AsyncClient(base_url=address, timeout=timeout, transport=transport)
        )
        yield Payments(http, sample=url is None)


def _url(variable: str) -> httpx.URL | None:
    text = os.environ.get(variable, "").strip()
    if not text:
        return None
    with contextlib.suppress(httpx.InvalidURL):
        url = httpx.URL(text)
        if url.scheme in ("http", "https") and url.host and not url.query and 0 < (url.port or 1) < 65536:
            return url
    # Not quoted: it may hold a password.
    raise SurefootError(f"{variable} is not a base URL. Set it to one such as https://payments.example/api.")


def _timeout(variable: str) -> float:
    text = os.environ.get(variable, "").strip() or "10"
    with contextlib.suppress(ValueError):
        if 0 < float(text) <= LONGEST_TIMEOUT:
            return float(text)
    raise SurefootError(f"{variable} is {text!r}. Set it to a number of seconds, above 0 and up to {LONGEST_TIMEOUT}.")


def _message(response: httpx.Response) -> str:
    with contextlib.suppress(ValueError, KeyError, TypeError):
        return str(response.json()["message"])[:300]
    return f"The payments service answered {response.status_code}."
