"""Where each environment's service is: from the settings, or else a sample."""

import contextlib
import os
import shlex
import shutil
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import httpx

from surefoot import SurefootError, ToolError
from surefoot.agents.incident.sample import Sample
from surefoot.toolkits import ReadOnlyDatabase
from surefoot.toolkits.command_process import Limits, run

ENVIRONMENTS = ("staging", "production")
SOURCES = ("health", "logs", "metrics", "database", "restart")
RESTART_SECONDS = 120
_PREFIX = "SUREFOOT_INCIDENT_"


@dataclass(frozen=True, repr=False)
class Site:
    health: str | None
    logs: list[Path] | None
    metrics: str | None
    database: ReadOnlyDatabase | None
    restart: Callable[[], str] | None
    sample: bool = False


def variable(environment: str, source: str) -> str:
    return f"{_PREFIX}{environment}_{source}".upper()


@contextlib.contextmanager
def opened() -> Iterator[dict[str, Site]]:
    known = [variable(environment, source) for environment in ENVIRONMENTS for source in SOURCES]
    given = [name for name, value in os.environ.items() if name.startswith(_PREFIX) and value.strip()]
    for name in sorted(set(given) - set(known)):
        raise SurefootError(f"{name} is not a setting. The settings are: {', '.join(known)}.")
    if given:
        yield {environment: _from_settings(environment) for environment in ENVIRONMENTS}
        return
    with contextlib.ExitStack() as stack:
        yield {name: _from_sample(stack.enter_context(contextlib.closing(Sample()))) for name in ENVIRONMENTS}


def _from_sample(sample: Sample) -> Site:
    url = sample.url
    return Site(
        f"{url}/health", [sample.log], f"{url}/metrics", ReadOnlyDatabase(sample.database), sample.restart, sample=True
    )


def _from_settings(environment: str) -> Site:
    names = {source: variable(environment, source) for source in SOURCES}
    values = {source: os.environ.get(name, "").strip() for source, name in names.items()}
    if values["restart"] and not values["health"]:
        raise SurefootError(f"{names['restart']} is set, so set {names['health']} too: a restart is verified by it.")
    try:
        database = ReadOnlyDatabase(values["database"]) if values["database"] else None
    except SurefootError as error:
        raise SurefootError(f"{names['database']} cannot be used. {error}") from None
    return Site(
        health=_url(names["health"], values["health"]) if values["health"] else None,
        logs=[Path(each).expanduser().absolute() for each in values["logs"].split(os.pathsep) if each] or None,
        metrics=_url(names["metrics"], values["metrics"]) if values["metrics"] else None,
        database=database,
        restart=_command(names["restart"], values["restart"]) if values["restart"] else None,
    )


def _url(name: str, text: str) -> str:
    with contextlib.suppress(httpx.InvalidURL):
        url = httpx.URL(text)
        if url.scheme in ("http", "https") and url.host and (url.port or 0) < 2**16:
            return text
    raise SurefootError(f"{name} is not a URL. Write it as http://HOST:PORT/PATH.")


def _command(name: str, text: str) -> Callable[[], str]:
    try:
        program, *arguments = shlex.split(text)
    except ValueError:
        raise SurefootError(f"{name} has a quote that is not closed. Close it.") from None
    if {"&&", "||", "|", ";", "&", ">", ">>"} & set(arguments):
        raise SurefootError(f"{name} is run with no shell. Put its steps in a script, and name that.")
    path = shutil.which(program)
    if path is None:
        raise SurefootError(f"{name} names a program that is not executable or on the PATH. Give its full path.")
    command, folder = [str(Path(path).absolute()), *arguments], Path.cwd()
    env = {"PATH": os.environ.get("PATH", os.defpath), "HOME": str(Path.home())}

    def restart() -> str:
        # Never cancelled: a restart that is cut short leaves the service down.
        done = run(command, folder, env, Limits(RESTART_SECONDS), cancelled=lambda: False)
        if done.stopped:
            raise ToolError(f"The restart command was stopped. {done.stopped}", "timeout")
        said = f"The command exited with {done.exit_code}. {(done.stderr or done.stdout)[-500:]}".strip()
        if done.exit_code:
            # It may have stopped the service and failed to start it, so this is no plain refusal.
            raise RuntimeError(said)
        return said

    return restart
