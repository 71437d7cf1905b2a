"""The channels that a worker's settings name. No error repeats an address, since a Slack URL is a secret."""

import contextlib
import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol
from urllib.parse import quote

import httpx

from surefoot.activities.notify.slack import Slack
from surefoot.activities.notify.webhook import Webhook, keys_in
from surefoot.core.durations import read_duration
from surefoot.core.errors import SurefootError
from surefoot.core.notices import Delivery, NotifySettings
from surefoot.environment import settings

_PREFIX = "SUREFOOT_NOTIFY_"
_WEBHOOK, _SECRET, _SLACK, _EMAIL, _REMINDERS = (
    _PREFIX + name for name in ("WEBHOOK", "WEBHOOK_SECRET", "SLACK", "EMAIL", "REMINDERS")
)
_INBOX = "SUREFOOT_INBOX_URL"
_MAX_REMINDERS = 10
_LATEST_REMINDER = 366 * 86400


class Destination(Protocol):
    async def send(self, delivery: Delivery, link: str | None) -> None: ...


@dataclass(frozen=True)
class Channels:
    destinations: dict[str, dict[str, Destination]]
    """By channel, and then by role. The role "" is the default destination."""
    reminders: list[float]
    inbox: str | None

    @property
    def notifying(self) -> NotifySettings:
        return NotifySettings(channels=list(self.destinations), reminders=self.reminders)

    def link(self, run: str) -> str | None:
        return self.inbox and link_to(self.inbox, run)

    def destinations_for(self, delivery: Delivery) -> list[Destination]:
        notice, by_role = delivery.notice, self.destinations[delivery.channel]
        roles = notice.ask.roles if notice.ask else []
        if notice.escalated_to:
            roles = [notice.escalated_to]
        elif notice.ask:
            roles = [*(roles or [""]), *(role for _, role in notice.ask.escalation[: notice.ask.escalated])]
        names = (name if name in by_role else "" for name in map(_role_suffix, roles or [""]))
        return [by_role[name] for name in dict.fromkeys(names) if name in by_role]


def link_to(inbox: str, run: str) -> str:
    # A browser would read the ids "." and ".." as a relative path, so add a "~", which the inbox ignores.
    return f"{inbox}/runs/{quote(run, safe='')}{'~' * (run in ('.', '..'))}"


def from_settings(scope: str) -> Channels | None:
    """None if no channel is set, or if there is a scope: tests, evals and demos have one, and must notify nobody."""
    if scope:
        return None
    given = {name: value for name in sorted(os.environ) if name.startswith(_PREFIX) and (value := settings.text(name))}
    reminders = _reminders(given.pop(_REMINDERS, "1h,4h,1d"))
    destinations = {
        "webhook": _webhook(given.pop(_WEBHOOK, None), given.pop(_SECRET, None)),
        "slack": _by_role(given, _SLACK, lambda name, value: Slack(_url(name, value))),
        "email": _by_role(given, _EMAIL, _email),
    }
    for name in given:
        known = f"{_WEBHOOK}, {_SECRET}, {_SLACK}[_ROLE], {_EMAIL}[_ROLE], {_REMINDERS}"
        raise SurefootError(f"{name} is not a setting. The settings are: {known}.")
    destinations = {channel: by_role for channel, by_role in destinations.items() if by_role}
    return Channels(destinations, reminders, inbox_url()) if destinations else None


def _role_suffix(role: str) -> str:
    """A role as it is written in a setting's name."""
    return re.sub(r"\W", "_", role).upper()


def _by_role(given: dict[str, str], setting: str, make: Callable[[str, str], Destination]) -> dict[str, Destination]:
    names = [name for name in given if name == setting or name.startswith(f"{setting}_")]
    for name in names:
        if name.removeprefix(f"{setting}_") in ("URL", "WEBHOOK", "WEBHOOK_URL", "TO"):
            raise SurefootError(f"{name} would be for an approver's role of that name. Set {setting} instead.")
    return {_role_suffix(name[len(setting) + 1 :]): make(name, given.pop(name)) for name in names}


def _webhook(url: str | None, secret: str | None) -> dict[str, Destination]:
    if url is None:
        return {}
    address, keys = _url(_WEBHOOK, url), keys_in(secret or "")
    if not keys:
        problem = (
            "is not whsec_ and then 24 to 64 bytes in base64" if secret else f"is not set, and {_WEBHOOK} needs it"
        )
        raise SurefootError(f'{_SECRET} {problem}. To make one: echo "whsec_$(openssl rand -base64 32)"')
    return {"": Webhook(address, keys)}


def _email(name: str, value: str) -> Destination:
    from surefoot.activities.notify.mail import Mail

    return Mail(name, value)


def _url(name: str, text: str) -> httpx.URL:
    with contextlib.suppress(httpx.InvalidURL, UnicodeError):
        url = httpx.URL(text)
        if url.scheme in ("http", "https") and url.host and (url.port or 0) < 2**16 and len(text.split()) == 1:
            return url
    raise SurefootError(f"{name} is not one URL. Write it as https://HOST/PATH, with no quotes or spaces.")


def inbox_url() -> str | None:
    if (text := settings.text(_INBOX)) is None:
        return None
    url = _url(_INBOX, text)
    if url.userinfo or re.search("[?#|<>]", text) or len(str(url)) > 500:
        raise SurefootError(
            f"{_INBOX} goes into every notice. Give only the inbox's address, such as https://inbox.example.com, "
            "with no token, password or query."
        )
    return str(url).rstrip("/")


def _reminders(text: str) -> list[float]:
    if text.lower() == "off":
        return []
    parts = [read_duration(part) for part in text.split(",") if part.strip()]
    seconds = [part.total_seconds() if part else 0 for part in parts]
    if not 0 < len(seconds) <= _MAX_REMINDERS or not all(0 < each <= _LATEST_REMINDER for each in seconds):
        raise SurefootError(
            f"{_REMINDERS} is {text[:100]!r}. List up to {_MAX_REMINDERS} times after an ask opens, each within a "
            "year, such as 30m,4h,1d. Or set it to off."
        )
    return sorted(set(seconds))
