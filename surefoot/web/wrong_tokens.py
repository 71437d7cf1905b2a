"""Slows the answers to an address that keeps sending wrong tokens."""

import asyncio
import ipaddress
import time
from collections import OrderedDict

from starlette.requests import Request

FREE_TRIES = 20
SECONDS_EACH = 0.5
MAX_DELAY_SECONDS = 10.0
_MAX_ADDRESSES = 10_000


class WrongTokens:
    """A right token is never delayed. Clients behind one proxy share an address, and one must not lock out the rest."""

    def __init__(self) -> None:
        self._penalty_ends_at: OrderedDict[str, float] = OrderedDict()

    async def slow(self, request: Request) -> None:
        await asyncio.sleep(self.delay(request.client.host if request.client else "0.0.0.0", time.monotonic()))

    def delay(self, host: str, now: float) -> float:
        """Count one wrong token, and return how long its answer must wait."""
        address, allowance = _address(host), FREE_TRIES * SECONDS_EACH
        penalty = max(self._penalty_ends_at.pop(address, now) - now, 0) + SECONDS_EACH
        self._penalty_ends_at[address] = now + min(penalty, allowance + MAX_DELAY_SECONDS)
        if len(self._penalty_ends_at) > _MAX_ADDRESSES:
            self._penalty_ends_at.popitem(last=False)
        return min(max(penalty - allowance, 0), MAX_DELAY_SECONDS)


def _address(host: str) -> str:
    """One IPv6 client usually has a whole /64 network."""
    peer = ipaddress.ip_address(host.partition("%")[0])
    peer = getattr(peer, "ipv4_mapped", None) or peer
    return str(ipaddress.ip_network((peer, 64), strict=False) if peer.version == 6 else peer)
