"""Parses email addresses strictly, checks them against the allowed recipients, and builds the bytes of an email."""

import hashlib
import mimetypes
import re
import unicodedata
import uuid
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from email.headerregistry import Address
from email.message import EmailMessage
from email.policy import SMTP

from surefoot.authoring.outcomes import ToolError
from surefoot.core.errors import DefinitionError
from surefoot.toolkits.options import Strings, validated

MAX_RECIPIENTS = 100

# No '%', '!' or quotes: with those, a server of a listed domain can be told to relay to another.
_MAILBOX = re.compile(r"[A-Za-z0-9#$&'*+/=^_`{|}~-]+(\.[A-Za-z0-9#$&'*+/=^_`{|}~-]+)*")
_DOMAIN = re.compile(r"[a-z0-9-]{1,63}(\.[a-z0-9-]{1,63})*")
_NAMED = re.compile(r"([^<>@]*)<([^<>]*)>")
MAX_BYTES = 25_000_000
_MAX_HEADER = 900


def parse(given: str) -> tuple[str, str]:
    """The display name and the address, from `a@example.com` or `Name <a@example.com>`. Raises ValueError."""
    text = given.strip()
    named = _NAMED.fullmatch(text)
    name, address = (named[1].strip().strip('"'), named[2].strip()) if named else ("", text)
    mailbox, _, domain = address.rpartition("@")
    if len(address) > 254 or "=?" in text or not text.isprintable() or not _MAILBOX.fullmatch(mailbox):
        raise ValueError(f"{given[:300]!r} is not one email address. Write it as name@example.com.")
    return name, f"{mailbox}@{_domain(domain)}"


def addresses(given: str | Sequence[str]) -> list[str]:
    """Bare addresses, each once. One string may hold several, between commas or semicolons."""
    items = [part for part in re.split("[,;]", given) if part.strip()] if isinstance(given, str) else given
    if len(items) > MAX_RECIPIENTS:
        raise ToolError(f"A message can have {MAX_RECIPIENTS} recipients, and this has {len(items)}. Split it.")
    try:
        return list({address.lower(): address for _, address in map(parse, items)}.values())
    except ValueError as error:
        raise ToolError(str(error), "refused") from None


class Recipients:
    """Addresses and whole domains. A domain does not include its subdomains."""

    def __init__(self, listed: Sequence[str]) -> None:
        remedy = 'List addresses or domains, such as ["ops@example.com", "example.org"].'
        self._listed: list[str] = []
        for each in validated("The email toolkit", "recipients", listed, Strings, remedy):
            bare = each.strip().removeprefix("*@").removeprefix("@")
            try:
                self._listed.append(parse(bare)[1].lower() if "@" in bare else "@" + _domain(bare))
            except ValueError:
                raise DefinitionError(f"The email toolkit has the recipient {each!r}. {remedy}") from None

    def __str__(self) -> str:
        return ", ".join(f"anyone {each}" if each.startswith("@") else each for each in self._listed)

    def check(self, given: str | Sequence[str]) -> None:
        for address in addresses(given):
            if address.lower() not in self._listed and address[address.index("@") :] not in self._listed:
                raise ToolError(f"{address} is not a listed recipient. Mail can go to: {self}.")


def _domain(text: str) -> str:
    # The standard library's codec follows IDNA 2003, which maps some domains to other domains, such as ß to ss.
    import idna

    try:
        domain = text.lower() if text.isascii() else idna.encode(text, uts46=True).decode()
    except UnicodeError:
        domain = ""
    if not _DOMAIN.fullmatch(domain):
        raise ValueError(f"{text[:300]!r} is not a domain. Write the address as name@example.com.")
    return domain


@dataclass(frozen=True)
class Attachment:
    """A file to send with an email."""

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
