"""One SMTP transaction. Each error says whether the message may have been sent."""

import contextlib
import re
import smtplib
import socket
import ssl
import time
from collections.abc import Sequence

from surefoot.authoring.outcomes import ToolError
from surefoot.environment.redaction import redact
from surefoot.toolkits.mail_server import Server

_CONNECT_SECONDS = 30


def deliver(server: Server, sender: str, recipients: Sequence[str], content: bytes, seconds: float) -> dict[str, str]:
    """Returns the recipients that the server refused while it took the others, each with its reason."""
    transaction = _Transaction(server, time.monotonic() + seconds)
    with contextlib.closing(transaction):
        try:
            transaction.open()
            refused = transaction.address(sender, recipients)
            transaction.upload(content)
        except OSError as error:
            raise transaction.not_sent(error) from None
        transaction.commit()
    return refused


class _Transaction:
    _smtp: smtplib.SMTP

    def __init__(self, server: Server, deadline: float) -> None:
        self._server = server
        self._deadline = deadline
        self._opened = contextlib.ExitStack()

    def close(self) -> None:
        self._opened.close()

    def open(self) -> None:
        server, timeout = self._server, min(self._seconds_left(), _CONNECT_SECONDS)
        # Without a name, smtplib looks up this machine's full name, which can hang for a long time.
        name = socket.gethostname()
        if server.security == "tls":
            self._smtp = smtplib.SMTP_SSL(server.host, server.port, name, timeout=timeout, context=server.tls())
        else:
            self._smtp = smtplib.SMTP(server.host, server.port, name, timeout=timeout)
        self._opened.callback(self._smtp.close)
        self._timed().ehlo_or_helo_if_needed()
        if server.security == "starttls":
            self._timed().starttls(context=server.tls())
            self._timed().ehlo_or_helo_if_needed()
        if server.user and server.password:
            self._timed().login(server.user, server.password)

    def address(self, sender: str, recipients: Sequence[str]) -> dict[str, str]:
        code, said = self._timed().mail(sender)
        if code != 250:
            raise self._declined(code, f"the sender {sender} ({self._reply(code, said)})")
        replies = {each: self._timed().rcpt(each) for each in recipients}
        refused = {each: self._reply(*reply) for each, reply in replies.items() if reply[0] not in (250, 251)}
        if len(refused) == len(recipients):
            reasons = ", ".join(f"{each} ({reason})" for each, reason in refused.items())
            raise self._declined(min(code for code, _ in replies.values()), reasons)
        return refused

    def upload(self, content: bytes) -> None:
        code, said = self._timed().docmd("DATA")
        if code != 354:
            raise smtplib.SMTPDataError(code, said)
        self._timed().send(re.sub(rb"(?m)^\.", b"..", content).removesuffix(b"\r\n") + b"\r\n")
        self._timed()

    def commit(self) -> None:
        """Send the final dot, at which the server accepts the message. Without a reply, the outcome is unknown."""
        try:
            self._smtp.send(b".\r\n")
            code, said = self._smtp.getreply()
        except OSError:
            code, said = 0, b""
        if 400 <= code < 600:
            raise self._declined(code, f"the message ({self._reply(code, said)})")
        if not 200 <= code < 300:
            raise ToolError(
                f"The mail server {self._server} got the whole message, but its reply was lost. It may have been sent.",
                kind="timeout",
            )
        with contextlib.suppress(OSError):
            self._timed(1).quit()

    def not_sent(self, error: OSError) -> ToolError:
        server = self._server
        if isinstance(error, smtplib.SMTPResponseException):
            what = "the login" if isinstance(error, smtplib.SMTPAuthenticationError) else "the request"
            return self._declined(error.smtp_code, f"{what} ({self._reply(error.smtp_code, error.smtp_error)})")
        if isinstance(error, ssl.SSLCertVerificationError):
            return ToolError(
                f"The certificate of the mail server {server} is not trusted: {error.verify_message}. Nothing was "
                "sent. For a private authority, set SUREFOOT_SMTP_CA_FILE, or ca_file."
            )
        if type(error) in (smtplib.SMTPNotSupportedError, smtplib.SMTPException):
            return ToolError(f"The mail server {server} does not fit the SMTP settings: {error} Nothing was sent.")
        return ToolError(f"The mail server {server} is out of reach: {error}. Nothing was sent.", kind="unavailable")

    def _declined(self, code: int, what: str) -> ToolError:
        message = f"The mail server {self._server} declined {what}. Nothing was sent."
        if code in (530, 534, 535, 538):
            return ToolError(f"{message} Check the SMTP user, password and security.", kind="permission")
        return ToolError(message, kind="refused" if code >= 500 else "unavailable")

    def _reply(self, code: int, said: bytes | str) -> str:
        text = said.decode(errors="replace") if isinstance(said, bytes) else said
        return f"{code} {' '.join(redact(text, self._server.password or '').split())[:300]}"

    def _timed(self, most: float = float("inf")) -> smtplib.SMTP:
        if self._smtp.sock:
            self._smtp.sock.settimeout(min(self._seconds_left(), most))
        return self._smtp

    def _seconds_left(self) -> float:
        if (left := self._deadline - time.monotonic()) <= 0:
            raise TimeoutError("timed out")
        return left
