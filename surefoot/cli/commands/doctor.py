"""The `doctor` command. It must not start, download or write anything."""

import contextlib
import os
import platform
import sys
from collections.abc import AsyncIterator, Iterator
from dataclasses import dataclass
from importlib import metadata
from typing import TYPE_CHECKING, Literal

from surefoot.cli.options import MODEL_HELP
from surefoot.cli.screen import stdout
from surefoot.core.errors import SurefootError
from surefoot.environment import settings

if TYPE_CHECKING:
    from surefoot import Client


_RECENT_RUNS = 10


@dataclass(frozen=True)
class Finding:
    health: Literal["ok", "note", "broken"]
    subject: str
    fact: str
    remedy: str = ""


async def doctor() -> int:
    """Check the set-up, and say how to fix it.

    It starts nothing and calls no model. It exits with 1 if something is broken.
    """
    out, broken = stdout(), False
    marks = {"ok": ("✓ ", "green"), "note": ("· ", "yellow"), "broken": ("✗ ", "red")}
    async for finding in _findings():
        out.say(out.mark(*marks[finding.health]), (f"{finding.subject:9}", "bold"), finding.fact, hang=11)
        if finding.remedy:
            out.say((finding.remedy, "dim"), indent=11)
        broken |= finding.health == "broken"
    return int(broken)


async def _findings() -> AsyncIterator[Finding]:
    packages = " and ".join(f"{name} {metadata.version(name)}" for name in ("surefoot", "temporalio"))
    yield Finding("ok", "Python", f"{platform.python_version()}, with {packages}, at {sys.executable}")
    yield _home()
    try:
        async for finding in _server():
            yield finding
    except SurefootError as error:
        yield Finding("broken", "Server", str(error))
    yield _model()
    for finding in _variables():
        yield finding


def _home() -> Finding:
    home = settings.home()
    nearest = next(folder for folder in (home, *home.parents) if os.path.lexists(folder))
    if not (os.access(nearest, os.W_OK | os.X_OK) and nearest.is_dir()):
        return Finding("broken", "Home", f"{home} cannot be written.", "Set SUREFOOT_HOME to a folder of your own.")
    return Finding("ok", "Home", str(home) if nearest == home else f"{home}, to be made on first use")


async def _server() -> AsyncIterator[Finding]:
    from surefoot.client.client import Client, internals
    from surefoot.client.workers import RECENT_SECONDS
    from surefoot.core.calls import errors_hint
    from surefoot.server import embedded
    from surefoot.server.binary import installed_temporal
    from surefoot.server.connection import connect, standard_settings

    if "target_host" in standard_settings():
        yield Finding("ok", "Temporal", "No binary is needed: your settings name a server.")
    else:
        if binary := installed_temporal():
            yield Finding("ok", "Temporal", str(binary))
        else:
            remedy = "`surefoot up` downloads one. Or put Temporal's CLI on PATH."
            yield Finding("note", "Temporal", "No usable binary is on PATH or in the cache.", remedy)
        if embedded.running(settings.home()) is None:
            remedy = "It starts when a command needs it, or with `surefoot up`."
            yield Finding("note", "Server", "The embedded server is not running.", remedy)
            return
    connection = await connect(start=False)
    whose = "embedded" if connection.embedded else f"your own, namespace {connection.temporal.namespace}"
    ui = f", Web UI at {connection.ui}" if connection.ui else ""
    yield Finding("ok", "Server", f"{connection.address} ({whose}){ui}", "" if ui else "Set SUREFOOT_UI_URL for links.")
    workers = await internals(Client(connection)).worker_counts()
    if not workers:
        yield Finding("note", "Workers", "None.", "`surefoot run` brings its own. `surefoot worker AGENT` stays up.")
    for agent, count in sorted(workers.items()):
        if count:
            yield Finding("ok", "Workers", f"{agent}: {count} seen in the last {RECENT_SECONDS} seconds")
        else:
            remedy = "Serve it with `surefoot worker AGENT`."
            yield Finding("note", "Workers", f"{agent} has open runs, and no worker.", remedy)
    if (problems := await internals(Client(connection)).controls.problems()) == []:
        yield Finding("ok", "Pauses", "Every worker has the database that holds the pauses and caps.")
    for problem in problems or ():
        yield Finding("broken", "Pauses", problem)
    for tool, exception in await _undeclared_exceptions(Client(connection)):
        fact = f"{tool} raised {exception} in a recent run, and does not say what that means."
        yield Finding("note", "Tools", fact, errors_hint(exception))


async def _undeclared_exceptions(client: "Client") -> list[tuple[str, str]]:
    found = set()
    for run in await client.list(limit=_RECENT_RUNS):
        with contextlib.suppress(SurefootError):  # `list` reports a run that cannot be read.
            for event in await client.trace(run.id):
                if exception := (event.get("failure") or {}).get("exception"):
                    found.add((event["tool"], exception))
    return sorted(found)


def _model() -> Finding:
    from surefoot.models import ModelError, PydanticAI
    from surefoot.models.endpoints import resolve
    from surefoot.models.providers import PROVIDERS, from_spec
    from surefoot.models.pydantic_ai import load_model

    spec = settings.default_model()
    if spec is None:
        fact = "SUREFOOT_MODEL is not set, so an agent uses its own model, or else its rules."
        return Finding("note", "Model", fact, f"Set it to {MODEL_HELP}")
    if spec == "rules":
        return Finding("ok", "Model", "SUREFOOT_MODEL is rules: agents decide by their rules, with no model.")
    try:
        model = from_spec(spec)
        if isinstance(model, PydanticAI):
            load_model(model.name)
            return Finding("ok", "Model", f"{model.name}, through pydantic-ai. It was not called.")
        endpoint = resolve(PROVIDERS[model.name.partition(":")[0]].vendor, None, None)
    except (SurefootError, ModelError) as error:
        return Finding("broken", "Model", f"SUREFOOT_MODEL: {error}")
    key = f"the key in {endpoint.key_source}" if endpoint.key else "no key"
    return Finding("ok", "Model", f"{model.name} at {endpoint.address}, with {key}. It was not called.")


def _variables() -> Iterator[Finding]:
    from surefoot.models.providers import PROVIDERS

    vendors = dict.fromkeys(provider.vendor for provider in PROVIDERS.values())
    names = [name for vendor in vendors for name in (vendor.key_variable, vendor.url_variable)]
    if present := [name for name in names if os.environ.get(name, "").strip()]:
        yield Finding("ok", "Keys", f"Set: {', '.join(present)}")
    else:
        yield Finding("note", "Keys", "None is set.", "A hosted model needs OPENAI_API_KEY or ANTHROPIC_API_KEY.")
    try:
        settings.heartbeat()
    except SurefootError as error:
        yield Finding("broken", "Settings", str(error))
