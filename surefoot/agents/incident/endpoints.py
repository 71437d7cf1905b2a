"""A service's health check, and its metrics in Prometheus's text format."""

import asyncio
import json
import math
import re

import httpx
from prometheus_client.parser import text_string_to_metric_families

from surefoot import ToolError, redact
from surefoot.agents.incident.records import Health, Metrics

_SECONDS = 10
_BYTES = 5 * 2**20
_SERIES = 100
_USED = re.compile("in_use|used|active|open")
_SATURATED = 0.9


async def health(url: str) -> Health:
    try:
        status, text = await _get(url, "health check")
    except ToolError as error:
        if error.kind != "unavailable":
            raise
        return Health(healthy=False, detail=str(error))
    detail = f"The health check answered {status}: {' '.join(redact(text[:2000]).split())[:200]}".rstrip(": ")
    if 300 <= status < 400 or status == 404:
        raise ToolError(f"The health check answered {status}, which says nothing of health. Correct its URL.")
    return Health(healthy=status < 300, detail=detail)


async def metrics(url: str, find: str) -> Metrics:
    status, text = await _get(url, "metrics endpoint")
    if status != 200:
        raise ToolError(f"The metrics endpoint answered {status}.", "unavailable" if status >= 500 else "not_found")
    return await asyncio.to_thread(parsed, text, find)


def parsed(text: str, find: str = "") -> Metrics:
    try:
        samples = [sample for family in text_string_to_metric_families(text) for sample in family.samples]
    except (ValueError, IndexError):
        samples = []
    if not samples:
        raise ToolError("The metrics endpoint gave nothing in Prometheus's text format. Correct its URL.")
    series = {(each.name, _labels(each.labels)): each.value for each in samples if math.isfinite(each.value)}
    saturated = [
        f"{name}{labels} is {value:.15g} of {most:.15g}"
        for (name, labels), value in series.items()
        if _USED.search(name) and 0 < (most := series.get((_USED.sub("max", name), labels), 0)) <= value / _SATURATED
    ]
    wanted = [(name, value) for key, value in series.items() if find.lower() in (name := "".join(key)).lower()]
    return Metrics(values=dict(wanted[:_SERIES]), saturated=saturated[:20], left_out=len(wanted[_SERIES:]))


def _labels(labels: dict[str, str]) -> str:
    return "{" + ",".join(f"{name}={value}" for name, value in sorted(labels.items())) + "}" if labels else ""


async def _get(url: str, what: str) -> tuple[int, str]:
    """Errors omit the URL, which may hold a password. Redirects are not followed: one may leave the environment."""
    body = bytearray()
    try:
        async with (
            asyncio.timeout(_SECONDS),
            httpx.AsyncClient(trust_env=False, timeout=None, verify=url.lower().startswith("https")) as client,
            client.stream("GET", url) as response,
        ):
            if response.status_code in (401, 403):
                raise ToolError(f"The {what} answered {response.status_code}. Give the worker access.", "permission")
            async for chunk in response.aiter_bytes():
                body += chunk
                if len(body) > _BYTES:
                    raise ToolError(f"The {what} sent more than {_BYTES // 2**20} MiB. Give a narrower URL.")
    except (httpx.HTTPError, TimeoutError) as error:
        raise ToolError(f"The {what} gave no answer ({type(error).__name__}).", "unavailable") from None
    return response.status_code, body.decode(json.detect_encoding(body), "replace")
