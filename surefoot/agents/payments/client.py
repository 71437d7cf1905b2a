"""The payments API's field types and client. The client never retries, and its errors say if a write may be done."""

import asyncio
import contextlib
import re
import sys
from collections.abc import AsyncIterator
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Any

import httpx
from pydantic import AfterValidator, Field

from surefoot import SurefootError, ToolError
from surefoot.agents.common.environment import home, setting, url_in
from surefoot.toolkits import proxy_for

Amount = Annotated[
    Decimal,
    Field(gt=0, max_digits=14, decimal_places=2),
    AfterValidator(lambda amount: amount.quantize(Decimal("0.01"))),
]
# An id goes into URLs and `once` keys, so it must have one spelling.
Id = Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_-]{0,63}$")]

# A number must not be followed by digits or a letter, so "1.200,50", "12.345" and "$5k" are never misread.
_NUMBER = r"(?<![\w.,-])(\d{1,3}(?:,\d{3})+(?:\.\d{1,2})?|\d{1,12}(?:\.\d{1,2})?)(?![.,]?\d|\w)"
_AMOUNT = re.compile(
    rf"(?:[$€£]|\bUSD|\bEUR) ?{_NUMBER}|{_NUMBER}(?: ?(?:USD|EUR|dollars|euros)\b|(?<=\.\d\d))", re.IGNORECASE
)
INSUFFICIENT_BALANCE = "Insufficient balance"
LONGEST_TIMEOUT = 15
_START_SECONDS = 60


def amounts_in(text: str) -> list[Decimal]:
    """The distinct amounts in the text. A number needs a currency or two decimals, unless it is the whole text."""
    whole = re.fullmatch(_NUMBER, text.strip())
    spelled = [whole[1]] if whole else [match[1] or match[2] for match in _AMOUNT.finditer(text)]
    return list(dict.fromkeys(Decimal(number.replace(",", "")) for number in spelled))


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


@contextlib.asynccontextmanager
async def running(database: Path) -> AsyncIterator[str]:
    """Serve the database for the length of the block, and yield the URL. Several processes can serve one database."""
    # The child exits when its standard input closes, so it ends even if this process is killed. It has its own
    # session so that Ctrl-C does not reach it, because a stopping worker needs it to finish writes in progress.
    process = await asyncio.create_subprocess_exec(
        *(sys.executable, "-m", __name__.rpartition(".")[0], "--db", database.absolute(), "--attached"),
        # The folder that holds the top-level package, so that a copy that is not installed is found too.
        cwd=Path(__file__).parents[__name__.count(".")],
        stdin=asyncio.subprocess.PIPE,
        stdout=asyncio.subprocess.PIPE,
        start_new_session=True,
    )
    assert process.stdin and process.stdout
    try:
        url = b""
        with contextlib.suppress(TimeoutError):
            url = await asyncio.wait_for(process.stdout.readline(), _START_SECONDS)
        if not url:
            raise SurefootError(
                f"The sample payments service did not start on {database}. "
                "Check that it can be written, or move it away to begin with a new one."
            )
        yield url.decode().strip()
    finally:
        process.stdin.close()
        try:
            await asyncio.wait_for(process.communicate(), 5)
        except TimeoutError:
            process.kill()
            await process.communicate()
