"""What the tools work with, from the SUREFOOT_PRICE_WATCH_* settings."""

import contextlib
import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from decimal import Decimal
from pathlib import Path

from surefoot import SurefootError, ToolError
from surefoot.agents.price_watch import sample
from surefoot.agents.price_watch.history import History
from surefoot.agents.price_watch.watchlist import Shop, read_watchlist
from surefoot.environment import settings
from surefoot.toolkits import Mailer
from surefoot.toolkits.mail_addresses import addresses

_PREFIX = "SUREFOOT_PRICE_WATCH_"


@dataclass
class Watch:
    shops: list[Shop]
    history: History
    threshold: Decimal
    mailer: Mailer
    to: list[str]
    escalate_to: list[str]
    sample_url: str | None
    day: date | None = None
    """In place of today, for a suite that must not notice midnight."""


def today() -> date:
    return datetime.now().astimezone().date()


@contextlib.contextmanager
def watching() -> Iterator[Watch]:
    folder, listed = settings.home() / "price-watch", settings.text(f"{_PREFIX}LIST")
    mailer, threshold, to = Mailer(outbox=folder / "outbox"), _threshold(), _recipients("TO")
    if mailer.has_server and not to:
        raise SurefootError(f"A mail server is set, but nobody to alert. Set {_PREFIX}TO to one or more addresses.")
    to, above = to or ["you@localhost"], _recipients("ESCALATE_TO")
    if listed:
        shops = read_watchlist(Path(listed).expanduser())
        history = History(Path(settings.text(f"{_PREFIX}DB") or folder / "prices.db").expanduser().absolute())
        yield Watch(shops, history, threshold, mailer, to, above, None)
        return
    history = History(folder / "sample.db")
    if history.is_empty():
        history.record(sample.night_before(today() - timedelta(days=1)), threshold)
    with sample.open_shop() as shop:
        yield Watch([shop.listing()], history, threshold, mailer, to, above, shop.url)


def _threshold() -> Decimal:
    given = settings.text(f"{_PREFIX}JUMP") or "10"
    number = re.fullmatch(r"([0-9]{1,4}(?:[.,][0-9]{1,2})?) ?%?", given)
    if number and (percent := Decimal(number[1].replace(",", "."))):
        return percent
    raise SurefootError(f"{_PREFIX}JUMP is {given!r}. Set it to a percentage above zero, such as 10.")


def _recipients(name: str) -> list[str]:
    try:
        return addresses(settings.text(_PREFIX + name) or "")
    except ToolError as error:
        raise SurefootError(f"{_PREFIX}{name}: {error}") from None
