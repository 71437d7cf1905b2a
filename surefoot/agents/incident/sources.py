"""Reads a service's health check, its metrics in Prometheus's text format, and the end of each of its logs."""

import asyncio
import json
import os
import re
import sys
import unicodedata
from collections.abc import Sequence
from pathlib import Path

import httpx
from bs4.dammit import EncodingDetector
from prometheus_client.parser import text_string_to_metric_families

from surefoot import ToolError, redact
from surefoot.agents.common.log_lines import error_lines, grouped
from surefoot.agents.incident.records import Health, Logs, Metrics

_SECONDS = 10
_BYTES = 5 * 2**20
_SERIES = 100
_USED = re.compile("in_use|used|active|open")
_SATURATED = 0.9
_TAIL = 2**20
_FILES = _GROUPS = 20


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
    finite = (each for each in samples if abs(each.value) <= sys.float_info.max)  # A value can be a huge integer.
    series = {(each.name, _labels(each.labels)): each.value for each in finite}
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


def read(places: Sequence[Path], find: str) -> Logs:
    groups = []
    try:
        for path in (path for place in places for path in _files(place)):
            text = _plain(_tail(path))
            lines = [line for line in text.splitlines() if find.lower() in line.lower()] if find else error_lines(text)
            groups += grouped(path.name, lines)
    except PermissionError as error:
        raise ToolError(f"The worker may not read {error.filename}. Give its user access.", "permission") from None
    groups.sort(key=lambda group: -group.count)
    return Logs(lines=[group.model_copy(update={"latest": redact(group.latest)}) for group in groups[:_GROUPS]])


def _files(place: Path) -> list[Path]:
    found = [each for each in place.iterdir() if each.suffix == ".log"] if place.is_dir() else [place]
    if files := [each for each in found if each.is_file()]:
        return sorted(files, key=lambda each: -each.stat().st_mtime)[:_FILES]
    raise ToolError(f"{place} is neither a file nor a folder with .log files. Correct the setting.", "not_found")


def _tail(path: Path) -> str:
    with path.open("rb") as file:
        _, encoding = EncodingDetector.strip_byte_order_mark(file.read(4))
        # Start at a multiple of four bytes, so that a UTF-16 or UTF-32 code unit is not split.
        start = file.seek(max(0, file.seek(0, os.SEEK_END) - _TAIL) // 4 * 4)
        data = file.read(_TAIL + 3)
    if start == 0 and data.startswith((b"\x1f\x8b", b"PK\x03\x04", b"LPKSHHRH")):
        raise ToolError(f"{path} is compressed or binary. Name a log that is plain text.")
    if encoding and encoding != "utf-8":
        text = data.decode(encoding, "replace")
    else:
        # Decode each line separately, because programs that share a log may use different encodings.
        text = "\n".join(map(_decode_line, data.replace(b"\0", b"").splitlines()))
    return text.partition("\n")[2] if start else text


def _decode_line(line: bytes) -> str:
    try:
        return line.decode()
    except UnicodeDecodeError:
        return line.decode("cp1252", "replace")


def _plain(text: str) -> str:
    """Remove colour codes. They would hide the log level, because `[31mERROR` has no word boundary."""
    text = unicodedata.normalize("NFC", re.sub(r"\x1b\[[\d;]*[A-Za-z]|[\x00\ufeff]", "", text))
    return "\n".join(" ".join(line.split()) for line in text.splitlines())
