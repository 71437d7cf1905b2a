"""What the agents read from the worker's machine: variables, files and the date."""

import contextlib
import os
from datetime import date, datetime
from pathlib import Path

import httpx
import platformdirs

from surefoot import DefinitionError, SurefootError, ToolError
from surefoot.toolkits import Mailer


def setting(variable: str) -> str:
    """The variable's value, or "" if it is not set."""
    return os.environ.get(variable, "").strip()


def home() -> Path:
    return Path(setting("SUREFOOT_HOME") or platformdirs.user_data_path("surefoot")).expanduser().absolute()


def folders_in(variable: str) -> tuple[Path, ...]:
    """The folders that the variable lists, with their symbolic links resolved."""
    listed = [os.path.expanduser(part.strip()) for part in setting(variable).split(os.pathsep) if part.strip()]  # noqa: PTH111
    # Unlike pathlib's methods, these two os.path functions do not raise for an unknown user or an unreadable folder.
    if missing := [part for part in listed if not os.path.isdir(part)]:  # noqa: PTH112
        raise SurefootError(
            f"{variable} lists {missing[0]!r}, which is not a folder. Give folders, separated by {os.pathsep!r}."
        )
    return tuple(Path(part).resolve() for part in listed)


def addresses_in(variable: str) -> list[str]:
    try:
        return Mailer.addresses(setting(variable))
    except ToolError as error:
        raise DefinitionError(f"{variable} cannot be used: {error}") from None


def url_in(variable: str) -> str:
    if not (text := setting(variable)):
        return ""
    with contextlib.suppress(httpx.InvalidURL):
        url = httpx.URL(text)
        if url.scheme in ("http", "https") and url.host and 0 < (url.port or 1) < 65536:
            return text
    # The message does not quote the value, which may hold a password.
    raise SurefootError(f"{variable} is not a URL. Write it as http://HOST:PORT/PATH.")


def read_file(path: Path, max_mb: int) -> bytes:
    with path.open("rb") as file:
        content = file.read(max_mb * 10**6 + 1)
    if len(content) > max_mb * 10**6:
        raise ToolError(f"{path} is over the limit of {max_mb} MB. Split it.")
    return content


def today() -> date:
    return datetime.now().astimezone().date()
