"""The email toolkit. See docs/toolkits/email.md."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

from surefoot.authoring.context import ToolContext
from surefoot.authoring.outcomes import ToolError
from surefoot.authoring.tools import Tool, tool
from surefoot.toolkits.mail_addresses import Recipients
from surefoot.toolkits.mail_message import check_header
from surefoot.toolkits.mailer import Mailer, Sent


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
