"""The agent's settings, from SUREFOOT_PRICE_WATCH_*."""

import contextlib
import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date, timedelta
from decimal import Decimal
from pathlib import Path

from surefoot import SurefootError
from surefoot.agents.common import environment
from surefoot.agents.common.environment import addresses_in, home, setting
from surefoot.agents.price_watch import sample
from surefoot.agents.price_watch.history import History
from surefoot.agents.price_watch.watchlist import Shop, read_watchlist
from surefoot.toolkits import Mailer

_PREFIX = "SUREFOOT_PRICE_WATCH_"


@dataclass
class Settings:
    shops: list[Shop]
    history: History
    threshold: Decimal
    mailer: Mailer
    to: list[str]
    escalate_to: list[str]
    sample_url: str | None
    day: date | None = None
    """Replaces today's date, so that an eval that runs across midnight is not affected."""


@contextlib.contextmanager
def open_settings() -> Iterator[Settings]:
    folder, listed = home() / "price-watch", setting(f"{_PREFIX}LIST")
    mailer, threshold, to = Mailer(outbox=folder / "outbox"), _threshold(), addresses_in(f"{_PREFIX}TO")
    if mailer.has_server and not to:
        raise SurefootError(f"A mail server is set, but nobody to alert. Set {_PREFIX}TO to one or more addresses.")
    to, above = to or ["you@localhost"], addresses_in(f"{_PREFIX}ESCALATE_TO")
    if listed:
        shops = read_watchlist(Path(listed).expanduser())
        history = History(Path(setting(f"{_PREFIX}DB") or folder / "prices.db").expanduser().absolute())
        yield Settings(shops, history, threshold, mailer, to, above, None)
        return
    history = History(folder / "sample.db")
    if history.is_empty():
        history.record(sample.night_before(environment.today() - timedelta(days=1)), threshold)
    with sample.open_shop() as shop:
        yield Settings([shop.listing()], history, threshold, mailer, to, above, shop.url)


def _threshold() -> Decimal:
    given = setting(f"{_PREFIX}JUMP") or "10"
    number = re.fullmatch(r"([0-9]{1,4}(?:[.,][0-9]{1,2})?) ?%?", given)
    if number and (percent := Decimal(number[1].replace(",", "."))):
        return percent
    raise SurefootError(f"{_PREFIX}JUMP is {given!r}. Set it to a percentage above zero, such as 10.")
