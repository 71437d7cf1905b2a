"""A notice for a Slack incoming webhook."""

import html
import re

import httpx

from surefoot.activities.notify.posting import post
from surefoot.activities.notify.text import facts, headline
from surefoot.core.base import Json, compact_json
from surefoot.core.notices import Delivery

_HEADER_SIZE = 150
_SECTION_SIZE = 3000


class Slack:
    def __init__(self, url: httpx.URL) -> None:
        self._url = url

    async def send(self, delivery: Delivery, link: str | None) -> None:
        await post(self._url, compact_json(message(delivery, link)).encode(), {})


def message(delivery: Delivery, link: str | None) -> dict[str, Json]:
    """Untrusted text goes only into plain-text blocks, where Slack does not parse mentions, links or markup."""
    title = headline(delivery)
    blocks: list[Json] = [{"type": "header", "text": _plain(title, _HEADER_SIZE)}]
    blocks += [
        {"type": "section", "text": _plain(f"{label}: {text}", _SECTION_SIZE)}
        for label, text in facts(delivery).items()
    ]
    text = html.escape(title, quote=False)
    if link:
        opener = f"<{html.escape(link, quote=False)}|Open it in the inbox>"
        blocks.append({"type": "section", "text": {"type": "mrkdwn", "text": opener, "verbatim": True}})
        text += f" {opener}"
    return {"text": text, "blocks": blocks, "unfurl_links": False, "unfurl_media": False}


def _plain(text: str, size: int) -> dict[str, Json]:
    # Slack counts the escaped text.
    escaped = html.escape(text, quote=False)
    if len(escaped) > size:
        escaped = re.sub(r"&\w*$", "", escaped[: size - 1]) + "…"
    return {"type": "plain_text", "text": escaped, "emoji": False}
