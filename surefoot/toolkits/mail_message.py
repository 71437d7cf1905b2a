"""Builds the bytes of an email."""

import hashlib
import mimetypes
import unicodedata
import uuid
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from email.headerregistry import Address
from email.message import EmailMessage
from email.policy import SMTP

from surefoot.authoring.outcomes import ToolError
from surefoot.toolkits.mail_addresses import parse

MAX_BYTES = 25_000_000
_MAX_HEADER = 900


@dataclass(frozen=True)
class Attachment:
    name: str
    content: bytes = field(repr=False)
    media_type: str | None = None
    """By default, guessed from the name."""


def token(key: str) -> str:
    """The part of the Message-ID that comes from the idempotency key."""
    return hashlib.sha256(key.encode()).hexdigest()[:32] if key else uuid.uuid4().hex


def check_header(what: str, text: str) -> None:
    if len(text) > _MAX_HEADER:
        raise ToolError(f"The {what} has {len(text)} characters. Keep it to {_MAX_HEADER}.")
    # An encoded word is decoded when the header is set, so it could bring a line break back.
    if ("=?" in text and "?=" in text) or any(unicodedata.category(each) in ("Cc", "Cs", "Zl", "Zp") for each in text):
        raise ToolError(f"The {what} must be one line of plain text, with no control characters or =?...?= words.")


def compose(
    *,
    message_id: str,
    sender: str,
    to: Sequence[str],
    cc: Sequence[str],
    subject: str,
    text: str,
    html: str | None,
    attachments: Sequence[Attachment],
) -> bytes:
    check_header("subject", subject)
    message = EmailMessage(SMTP.clone(cte_type="7bit"))
    name, address = parse(sender)
    message["From"] = Address(name, addr_spec=address)
    message["To"] = ", ".join(to)
    if cc:
        message["Cc"] = ", ".join(cc)
    message["Subject"] = subject
    message["Date"] = datetime.now(UTC)
    message["Message-ID"] = message_id
    message["Auto-Submitted"] = "auto-generated"
    message.set_content(text, cte="quoted-printable")
    if html is not None:
        message.add_alternative(html, subtype="html", cte="quoted-printable")
    for each in attachments:
        check_header("attachment's name", each.name)
        media_type = each.media_type or mimetypes.guess_type(each.name)[0] or "application/octet-stream"
        check_header("attachment's type", media_type)
        main, _, sub = media_type.partition("/")
        message.add_attachment(each.content, maintype=main, subtype=sub, filename=each.name)
    content = message.as_bytes()
    if len(content) > MAX_BYTES:
        raise ToolError(f"The message has {len(content):,} bytes, and the limit is {MAX_BYTES:,}. Attach less.")
    return content
