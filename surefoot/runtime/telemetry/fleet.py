"""Gauges for all the runs of a namespace, read from Temporal: they are right even when no worker is up."""

import asyncio
import time
from dataclasses import dataclass, field
from datetime import UTC, datetime
from itertools import product
from typing import get_args
from weakref import WeakKeyDictionary

from prometheus_client import CollectorRegistry, Gauge, generate_latest

from surefoot.client.client import Client, internals
from surefoot.client.workers import count_workers
from surefoot.core.asks import AskKind
from surefoot.core.run_outcomes import Status

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"
FRESH_SECONDS = 10


@dataclass
class _Latest:
    text: bytes = b""
    until: float = 0
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)


_latest: WeakKeyDictionary[Client, _Latest] = WeakKeyDictionary()


async def exposition(client: Client) -> bytes:
    """The gauges in Prometheus's text format. Counting runs is costly, so the result is cached for a short time."""
    latest = _latest.setdefault(client, _Latest())
    async with latest.lock:
        if time.monotonic() >= latest.until:
            latest.text = await _count(client)
            latest.until = time.monotonic() + FRESH_SECONDS
        return latest.text


async def _count(client: Client) -> bytes:
    counted = await internals(client).listing.count_runs()
    seen = {agent for agent, _ in (*counted.runs, *counted.asks)} | set(counted.unknown)
    serving = await count_workers(internals(client).temporal, internals(client).scope, seen)
    others = set() if internals(client).restriction else set(serving)
    agents, now, registry = sorted(seen | others), datetime.now(UTC), CollectorRegistry()

    def gauge(name: str, description: str, *labels: str) -> Gauge:
        return Gauge(f"surefoot_{name}", description, ["agent", *labels], registry=registry)

    runs = gauge("runs", "Open runs, and closed runs if the namespace has the search attribute.", "status")
    asks = gauge("asks", "Asks that wait for a person.", "kind")
    oldest = gauge("oldest_ask_age_seconds", "How long the oldest open ask has waited.", "kind")
    unknown = gauge("unknown_effects", "Writes and undos whose outcome is unknown until a person resolves it.")
    workers = gauge("workers", "Workers that serve the agent.")
    # Zeros are written out: an alert cannot compare a series that is absent.
    for agent, status in product(agents, get_args(Status)):
        runs.labels(agent, status).set(counted.runs.get((agent, status), 0))
    for agent, kind in product(agents, get_args(AskKind)):
        count, opened_at = counted.asks.get((agent, kind), (0, now))
        asks.labels(agent, kind).set(count)
        oldest.labels(agent, kind).set(max((now - opened_at).total_seconds(), 0))
    for agent in agents:
        unknown.labels(agent).set(counted.unknown.get(agent, 0))
        workers.labels(agent).set(serving.get(agent, 0))
    return generate_latest(registry)
