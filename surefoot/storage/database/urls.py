"""Parses a database URL, and shows it without its password."""

import re
from pathlib import Path

from sqlalchemy import URL, make_url
from sqlalchemy.exc import ArgumentError

from surefoot.core.errors import SurefootError
from surefoot.environment import extras, settings

VARIABLE = "SUREFOOT_DATABASE_URL"
_FORMS = "Write it as postgresql://USER:PASSWORD@HOST:5432/DATABASE or sqlite:///PATH."


def parse(text: str) -> URL:
    source = VARIABLE if text == settings.database_url() else "The database URL"
    # No error here quotes the text: in a URL that does not parse, any part may be the password.
    try:
        url = make_url(text.strip())
    except (ArgumentError, ValueError):
        raise SurefootError(f"{source} is not a URL. {_FORMS}") from None
    if url.drivername == "sqlite":
        if url.host or url.username or url.port or url.query or url.database in (None, "", ":memory:"):
            raise SurefootError(f"{source} must name a file and nothing else, as in sqlite:////var/lib/surefoot.db.")
        return url.set(database=str(Path(url.database or "").expanduser().absolute()))
    if url.drivername not in ("postgresql", "postgres", "postgresql+psycopg"):
        raise SurefootError(f"{source} names a kind of database that Surefoot cannot use. {_FORMS}")
    if re.match("[^@?]*[@?][^@]*@", text):
        raise SurefootError(f"{source} can be read in two ways. In its password, write @ as %40 and ? as %3F.")
    extras.require("postgres", "PostgreSQL")
    return url.set(drivername="postgresql+psycopg")


def address(url: URL) -> str:
    if url.drivername == "sqlite":
        return str(url.database)
    return URL.create("postgresql", host=url.host, port=url.port, database=url.database).render_as_string()


def passwords(url: URL) -> list[str]:
    in_query = [value for name, values in url.normalized_query.items() if "password" in name for value in values]
    return [url.password or "", *in_query]
