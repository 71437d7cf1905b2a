"""A notice as JSON, signed by the Standard Webhooks scheme. The shape is public: see docs/guides/notifications.md."""

import base64
import hmac
import time
from datetime import UTC, datetime

import httpx

from surefoot.activities.notify.posting import post
from surefoot.core.base import Json, compact_json
from surefoot.core.notices import Delivery, Notice

_ASK_FIELDS = {"id", "kind", "subject", "prompt", "call", "tool", "reason", "risk", "approver", "not_by", "undoable"}
_ASK_FIELDS |= {"calls", "origins", "preview"}


def keys_in(secrets: str) -> list[bytes] | None:
    """The signing keys, or None if any is malformed. There are two during a key rotation."""
    parts = [part.removeprefix("whsec_").rstrip("=") for part in secrets.replace(",", " ").split()]
    try:
        keys = [base64.b64decode(part + "=" * (-len(part) % 4), validate=True) for part in parts]
    except ValueError:
        return None
    return keys if all(24 <= len(key) <= 64 for key in keys) else None


class Webhook:
    def __init__(self, url: httpx.URL, keys: list[bytes]) -> None:
        self._url = url
        self._keys = keys

    async def send(self, delivery: Delivery, link: str | None) -> None:
        body = compact_json(_event(delivery, link)).encode()
        id, now = f"msg_{delivery.notice.id}_{delivery.reminder}", str(int(time.time()))
        digests = (hmac.digest(key, f"{id}.{now}.".encode() + body, "sha256") for key in self._keys)
        signature = " ".join(f"v1,{base64.b64encode(each).decode()}" for each in digests)
        await post(self._url, body, {"webhook-id": id, "webhook-timestamp": now, "webhook-signature": signature})


def _event(delivery: Delivery, link: str | None) -> dict[str, Json]:
    notice = delivery.notice
    return {
        "type": "ask.reminder" if delivery.reminder else notice.type,
        "timestamp": _iso(notice.at),
        "data": {
            "run": notice.run,
            "agent": notice.agent,
            "goal": notice.goal,
            "url": link,
            "reminder": delivery.reminder,
            "ask": _ask(notice),
            "stop_reason": notice.stop_reason,
            "detail": notice.detail or None,
            "standing": [each.model_dump() for each in notice.standing],
        },
    }


def _ask(notice: Notice) -> dict[str, Json] | None:
    if (ask := notice.ask) is None:
        return None
    return ask.model_dump(include=_ASK_FIELDS) | {
        "arguments": None if notice.arguments_left_out else ask.arguments,
        "calls_left_out": notice.calls_left_out,
        "approvers": ask.roles,
        "approved_by": [each.by for each in ask.signatures],
        "escalated_to": notice.escalated_to,
        "opened_at": _iso(ask.opened_at),
        "expires_at": None if ask.expires_at is None else _iso(ask.expires_at),
    }


def _iso(at: float) -> str:
    return datetime.fromtimestamp(at, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
