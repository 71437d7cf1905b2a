"""The email toolkit, and `Mailer`, which also sends for an agent's own tools. See docs/reference/toolkits/email.md."""

from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel

from surefoot.authoring.context import ToolContext
from surefoot.authoring.outcomes import ToolError
from surefoot.authoring.tools import Tool, tool
from surefoot.core.errors import DefinitionError
from surefoot.environment import settings
from surefoot.toolkits.mail_delivery import deliver, server_from
from surefoot.toolkits.mail_message import Attachment, Recipients, addresses, check_header, compose, parse, token

_LONGEST = 600
_MARGIN = 0.5


class Sent(BaseModel):
    """What became of an email."""

    message_id: str
    accepted: list[str]
    refused: dict[str, str] = {}
    """Recipients that the server turned down while it took the others, with its reasons."""
    saved_to: str | None = None
    """The file in the outbox, where there is no server."""
    summary: str
    """What happened, as a sentence for the user."""


class Mailer:
    """Sends through the server that the keywords name, or else SUREFOOT_SMTP_*. With neither, it saves to `outbox`."""

    def __init__(
        self,
        *,
        outbox: str | Path | None = None,
        sender: str | None = None,
        host: str | None = None,
        port: int | str | None = None,
        user: str | None = None,
        password: str | None = None,
        security: str | None = None,
        ca_file: str | Path | None = None,
    ) -> None:
        self._server = server_from(
            {"host": host, "port": port, "user": user, "password": password, "security": security, "ca_file": ca_file}
        )
        if not isinstance(outbox, str | Path | None):
            raise DefinitionError(f"The email toolkit has outbox={outbox!r}. Name a folder.")
        if self._server is None and not outbox:
            raise DefinitionError("No mail server is set. Set SUREFOOT_SMTP_HOST, or pass host or an outbox folder.")
        self._outbox = Path(outbox or "").expanduser().absolute()
        login = (self._server.user or "") if self._server else "surefoot@localhost"
        self._sender = str(sender or settings.text("SUREFOOT_SMTP_FROM") or (login if "@" in login else ""))
        if not self._sender:
            raise DefinitionError("Mail needs a sender. Set SUREFOOT_SMTP_FROM, or pass sender.")
        try:
            self._address = parse(self._sender)[1]
        except ValueError as error:
            raise DefinitionError(f"The sender (SUREFOOT_SMTP_FROM) cannot be used: {error}") from None

    @property
    def has_server(self) -> bool:
        """False where messages only go to the outbox."""
        return self._server is not None

    @staticmethod
    def addresses(to: str | Sequence[str]) -> list[str]:
        """The bare addresses that `send` would write to. An invalid address raises a `ToolError`."""
        return addresses(to)

    def send(
        self,
        ctx: ToolContext,
        to: str | Sequence[str],
        subject: str,
        text: str,
        *,
        cc: str | Sequence[str] = (),
        html: str | None = None,
        attachments: Sequence[Attachment] = (),
    ) -> Sent:
        """Blocks until the call's deadline at most. A `ToolError`'s kind says whether the mail may have been sent."""
        to, cc = addresses(to), addresses(cc)
        if not to:
            raise ToolError("The message has no recipient. Name at least one.")
        everyone, name = addresses([*to, *cc]), token(ctx.idempotency_key)
        message_id = f"<{name}@{self._address.partition('@')[2]}>"
        content = compose(
            message_id=message_id,
            sender=self._sender,
            to=to,
            cc=cc,
            subject=subject,
            text=text,
            html=html,
            attachments=attachments,
        )
        if self._server is None:
            path = self._save(name, content)
            summary = f"No mail server is set, so nothing was emailed. The message is saved as {path}."
            return Sent(message_id=message_id, accepted=[], saved_to=str(path), summary=summary)
        seconds = min((ctx.deadline - datetime.now(UTC)).total_seconds() - _MARGIN, _LONGEST)
        refused = deliver(self._server, self._address, everyone, content, seconds)
        accepted = [each for each in everyone if each not in refused]
        summary = f"Emailed to {', '.join(accepted)}."
        summary += "".join(f" Not sent to {each}: {reason}." for each, reason in refused.items())
        return Sent(message_id=message_id, accepted=accepted, refused=refused, summary=summary)

    def _save(self, name: str, content: bytes) -> Path:
        path = self._outbox / f"{name}.eml"
        try:
            self._outbox.mkdir(mode=0o700, parents=True, exist_ok=True)
            partial = path.with_suffix(".part")
            partial.write_bytes(content)
            partial.replace(path)
        except OSError as error:
            raise ToolError(f"The outbox {self._outbox} cannot be written: {error.strerror}.", "permission") from None
        return path


def email(
    *,
    recipients: Sequence[str],
    sender: str | None = None,
    host: str | None = None,
    port: int | str | None = None,
    user: str | None = None,
    password: str | None = None,
    security: Literal["starttls", "tls", "none"] | None = None,
    ca_file: str | Path | None = None,
    outbox: str | Path | None = None,
    approval: bool = True,
    timeout: float = 60,
) -> list[Tool[..., Any]]:
    """The tool `send_email`.

    Args:
        recipients: The addresses and domains that mail may go to.
        sender: The From address; by default SUREFOOT_SMTP_FROM, or else the user.
        host: The SMTP server. Without it, the server's settings come from SUREFOOT_SMTP_*.
        port: By default 587 for starttls, 465 for tls and 25 for none.
        user: The login.
        password: Its password.
        security: By default starttls; tls on port 465; none for this machine.
        ca_file: A PEM file of the authorities to trust, in place of the system's.
        outbox: A folder where messages are saved if no server is set.
        approval: Whether a person approves each message.
        timeout: Seconds for one attempt.
    """
    listed = Recipients(recipients)
    mailer = Mailer(
        outbox=outbox, sender=sender, host=host, port=port, user=user, password=password, security=security,
        ca_file=ca_file,
    )  # fmt: skip

    def permitted(to: list[str], subject: str, cc: list[str] | None) -> None:
        if not to:
            raise ToolError("The message has no recipient. Name at least one.")
        listed.check([*to, *(cc or ())])
        check_header("subject", subject)

    def send_email(to: list[str], subject: str, body: str, ctx: ToolContext, cc: list[str] | None = None) -> Sent:
        permitted(to, subject, cc)
        return mailer.send(ctx, to, subject, body, cc=cc or ())

    send_email.__doc__ = f"Send a plain-text email. It can go only to: {listed}."
    # The outbox is idempotent, because saving under the same key replaces the file. An SMTP server is not.
    sending = tool(send_email, approval=approval, timeout=timeout, idempotent=not mailer.has_server)
    sending.check(permitted)
    return [sending]
