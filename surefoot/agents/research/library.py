"""Where sources may be read from, by the SUREFOOT_RESEARCH_* settings."""

import asyncio
import contextlib
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from surefoot import DefinitionError, SurefootError, ToolError
from surefoot.agents.research import sample
from surefoot.agents.research.documents import text_of
from surefoot.agents.research.naming import SUFFIXES, is_url
from surefoot.environment import settings
from surefoot.toolkits.http_hosts import Hosts, with_aliases
from surefoot.toolkits.http_requests import Web

MAX_BYTES = 30_000_000
_SECONDS = 60


@dataclass
class Library:
    folders: list[Path] | None = None
    hosts: Hosts | None = None

    async def read(self, location: str) -> str:
        if not is_url(location):
            return await asyncio.to_thread(self._read_file, location)
        return await fetch(location, self.hosts)

    def _read_file(self, location: str) -> str:
        try:
            path = Path(location).expanduser().resolve()
            if self.folders is not None and not any(path.is_relative_to(each) for each in self.folders):
                raise ToolError("It is outside SUREFOOT_RESEARCH_FOLDERS.")
            if (suffix := path.suffix[1:].lower()) not in SUFFIXES:
                raise ToolError(f"Save it as one of: {', '.join(SUFFIXES)}.")
            if not path.is_file():
                raise ToolError(f"There is no file {path}. Put a name with spaces in quotes.")
            if path.stat().st_size > MAX_BYTES:
                raise ToolError(f"It is over the limit of {MAX_BYTES:,} bytes.")
            content = path.read_bytes()
        except (OSError, ValueError, RuntimeError) as error:
            raise ToolError(f"It cannot be opened: {error}.") from None
        return text_of(content, suffix)


async def fetch(url: str, hosts: Hosts | None = None) -> str:
    response = await Web(hosts or Hosts(with_aliases([url])), _SECONDS, MAX_BYTES).get(url)
    suffix = Path(response.url.path).suffix[1:].lower()
    return await asyncio.to_thread(text_of, response.content, suffix, response.content_type.lower())


@dataclass
class Desk:
    library: Library
    sample: list[str]


@contextlib.contextmanager
def opened() -> Iterator[Desk]:
    library = Library()
    if folders := settings.text("SUREFOOT_RESEARCH_FOLDERS"):
        library.folders = [Path(each).expanduser().resolve() for each in folders.split(os.pathsep) if each]
        for folder in (each for each in library.folders if not each.is_dir()):
            raise SurefootError(f"SUREFOOT_RESEARCH_FOLDERS names {folder}, which is not a folder. Correct it.")
    if hosts := settings.text("SUREFOOT_RESEARCH_HOSTS"):
        try:
            library.hosts = Hosts(hosts.replace(",", " ").split())
        except DefinitionError as error:
            raise SurefootError(f"SUREFOOT_RESEARCH_HOSTS: {error}") from None
    with sample.published(settings.home() / "research-sample") as locations:
        yield Desk(library, locations)
