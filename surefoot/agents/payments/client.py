"""The client for the payments API. It never retries, and its errors say whether a write may have happened."""

import contextlib
from collections.abc import AsyncIterator
from dataclasses import dataclass
from typing import Any

import httpx

from surefoot import SurefootError, ToolError
from surefoot.agents.common.environment import home, setting, url_in
from surefoot.agents.payments.process import running
from surefoot.toolkits import proxy_for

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
        """The record with this reference, or None if the list lacks it. A 404 raises, because the URL may be wrong."""
        listed = await self.get(path, reference=reference)
        if not isinstance(listed, list):
            raise ToolError(f"The payments service did not answer {path} with a list.", kind="unavailable")
        return next((record for record in listed if record["reference"] == reference), None)

    def once_key(self, key: str) -> str:
        """Keep the sample's `once` keys apart, so that refunding a sample order does not block a real one."""
        return f"sample/{key}" if self.sample else key

    async def _send(self, request: httpx.Request) -> Any:
        try:
            response = await self.http.send(request)
        except (httpx.ConnectError, httpx.ConnectTimeout, httpx.PoolTimeout):
            # Only these errors happen before anything is sent, so only they prove that nothing changed.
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
    """Connect to the service at `<prefix>_URL`. If that is not set, run the sample service during the block."""
    url, timeout = url_in(f"{prefix}_URL"), _timeout(f"{prefix}_TIMEOUT")
    if httpx.URL(url).query:
        raise SurefootError(f"{prefix}_URL has a query. Set it to a base URL, such as https://payments.example/api.")
    async with contextlib.nullcontext(url) if url else running(home() / "samples" / "payments.db") as address:
        transport = httpx.AsyncHTTPTransport(proxy=proxy_for(address))
        async with httpx.AsyncClient(base_url=address, timeout=timeout, transport=transport) as http:
            yield Payments(http, sample=not url)


def _timeout(variable: str) -> float:
    text = setting(variable) or "10"
    with contextlib.suppress(ValueError):
        if 0 < float(text) <= LONGEST_TIMEOUT:
            return float(text)
    raise SurefootError(f"{variable} is {text!r}. Set it to a number of seconds, above 0 and up to {LONGEST_TIMEOUT}.")


def _message(response: httpx.Response) -> str:
    with contextlib.suppress(ValueError, KeyError, TypeError):
        return str(response.json()["message"])[:300]
    return f"The payments service answered {response.status_code}."
