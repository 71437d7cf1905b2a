"""A notice as plain-text email, through the server of SUREFOOT_SMTP_*."""

from datetime import UTC, datetime, timedelta

from surefoot.activities.notify.posting import Undelivered
from surefoot.activities.notify.text import facts, headline
from surefoot.activities.supervision import in_thread
from surefoot.authoring.context import ToolContext
from surefoot.authoring.outcomes import ToolError
from surefoot.core.errors import SurefootError
from surefoot.core.notices import SENDING_SECONDS, Delivery
from surefoot.environment import settings
from surefoot.toolkits.mail_message import addresses
from surefoot.toolkits.mailer import Mailer


class Mail:
    def __init__(self, setting: str, recipients: str) -> None:
        try:
            self._to = addresses(recipients)
        except ToolError as error:
            raise SurefootError(f"{setting} cannot be used. {error}") from None
        if not self._to:
            raise SurefootError(f"{setting} names nobody. List email addresses, between commas.")
        if not settings.text("SUREFOOT_SMTP_HOST"):
            raise SurefootError(f"{setting} is set, but no mail server is. Set SUREFOOT_SMTP_HOST too.")
        self._mailer = Mailer()

    async def send(self, delivery: Delivery, link: str | None) -> None:
        # The subject has the run's id, because mail programs group messages that have the same subject.
        # "=?" is broken up, because it would start an RFC 2047 encoded word.
        said = facts(delivery)
        subject = f"{headline(delivery)} ({said['Run']})".replace("=?", "= ?")
        lines = [*([f"Open it in the inbox: {link}"] if link else []), *(f"{name}: {said[name]}" for name in said)]
        ctx = ToolContext(
            idempotency_key=f"{delivery.notice.id}_{delivery.reminder}",
            deadline=datetime.now(UTC) + timedelta(seconds=SENDING_SECONDS),
        )
        try:
            sent = await in_thread(lambda: self._mailer.send(ctx, self._to, subject, "\n\n".join(lines) + "\n"))
        except ToolError as error:
            raise Undelivered(f"smtp_{error.kind}", final=error.kind == "refused") from None
        if sent.refused:
            # Do not retry, because the other recipients would get the message twice.
            raise Undelivered("smtp_some_refused", final=True)
