"""Reads files and URLs, within the limits that SUREFOOT_RESEARCH_* sets."""

import asyncio
import contextlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from surefoot import DefinitionError, SurefootError, ToolError
from surefoot.agents.common.environment import folders_in, home, read_file, setting
from surefoot.agents.research import sample
from surefoot.agents.research.documents import text_of
from surefoot.agents.research.locations import SUFFIXES, is_url
from surefoot.toolkits import HttpClient

MAX_MB = 30
_LIMITS: dict[str, Any] = {"timeout": 60, "max_bytes": MAX_MB * 10**6}


@dataclass
class SourceReader:
    """Reads files in `folders`, and URLs through `http`. If either is not given, any file or any URL may be read."""

    folders: tuple[Path, ...] = ()
    http: HttpClient | None = None

    async def read(self, location: str) -> str:
        if not is_url(location):
            return await asyncio.to_thread(self._read_file, location)
        response = await (self.http or HttpClient.for_urls([location], **_LIMITS)).get(location)
        suffix, content_type = Path(response.url.path).suffix[1:], response.headers.get("content-type", "")
        return await asyncio.to_thread(text_of, response.content, suffix.lower(), content_type.lower())

    def _read_file(self, location: str) -> str:
        try:
            path = Path(location).expanduser().resolve()
            if self.folders and not any(path.is_relative_to(each) for each in self.folders):
                raise ToolError("It is outside SUREFOOT_RESEARCH_FOLDERS.")
            if (suffix := path.suffix[1:].lower()) not in SUFFIXES:
                raise ToolError(f"Save it as one of: {', '.join(SUFFIXES)}.")
            if not path.is_file():
                raise ToolError(f"There is no file {path}. Put a name with spaces in quotes.")
            content = read_file(path, MAX_MB)
        except (OSError, ValueError, RuntimeError) as error:
            raise ToolError(f"It cannot be opened: {error}.") from None
        return text_of(content, suffix)


@dataclass
class Settings:
    reader: SourceReader
    sample: list[str]


@contextlib.contextmanager
def open_settings() -> Iterator[Settings]:
    reader = SourceReader(folders_in("SUREFOOT_RESEARCH_FOLDERS"))
    if hosts := setting("SUREFOOT_RESEARCH_HOSTS"):
        try:
            reader.http = HttpClient(hosts.replace(",", " ").split(), **_LIMITS)
        except DefinitionError as error:
            raise SurefootError(f"SUREFOOT_RESEARCH_HOSTS: {error}") from None
    with sample.published(home() / "research-sample") as locations:
        yield Settings(reader, locations)
