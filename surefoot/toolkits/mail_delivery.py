"""The SMTP server's settings, and one transaction with it. Each error says whether the message may have been sent."""

import contextlib
import ipaddress
import re
import smtplib
import socket
import ssl
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from surefoot.authoring.outcomes import ToolError
from surefoot.core.errors import DefinitionError
from surefoot.environment import settings
from surefoot.environment.redaction import redact

_PORTS = {"starttls": 587, "tls": 465, "none": 25}
_NAMES = ("host", "port", "user", "password", "security", "ca_file")
_CONNECT_SECONDS = 30


@dataclass(frozen=True)
class Server:
    host: str
    port: int
    security: str
    user: str | None
    password: str | None = field(repr=False)
    ca_file: str | None

    def __str__(self) -> str:
        return f"{self.host}:{self.port}"

    def tls(self) -> ssl.SSLContext:
        return ssl.create_default_context(cafile=self.ca_file)


def server_from(given: Mapping[str, object]) -> Server | None:
    """The server from the keyword arguments if they name a host, or else from SUREFOOT_SMTP_*, or else None."""
    values = {name: given[name] for name in _NAMES if given.get(name) is not None}
    if values and "host" not in values:
        raise DefinitionError(f"The email toolkit has {', '.join(values)} but no host. Add host.")
    # The two sources are never mixed, or one server's password could be sent to another.
    label = {name: f"The email toolkit's {name}" if values else f"SUREFOOT_SMTP_{name.upper()}" for name in _NAMES}
    values = values or {name: found for name in _NAMES if (found := settings.text(label[name]))}
    if "host" not in values:
        if values:
            raise DefinitionError(f"{label[next(iter(values))]} is set, but not SUREFOOT_SMTP_HOST. Set that too.")
        return None
    for name, value in values.items():
        if name != "port" and not isinstance(value, str | Path):
            raise DefinitionError(f"{label[name]} is not text. Put it in quotes.")
    text = {name: str(value) for name, value in values.items()}
    host, port = text["host"], text.get("port")
    if not re.fullmatch(r"[\w-]{1,63}(\.[\w-]{1,63})*\.?|[0-9a-fA-F]*:[0-9a-fA-F]*:[0-9a-fA-F:]*", host):
        raise DefinitionError(f"{label['host']} must be a bare name, such as smtp.example.com. Set the port apart.")
    if port is not None and not (re.fullmatch("[0-9]{1,5}", port) and 0 < int(port) < 65536):
        raise DefinitionError(f"{label['port']} is {port!r}. Use a number from 1 to 65535.")
    local = _is_loopback(host)
    security = text.get("security", "tls" if port == "465" else "none" if local else "starttls").lower()
    if security not in _PORTS:
        raise DefinitionError(f"{label['security']} is {security!r}. Use one of: {', '.join(_PORTS)}.")
    if ("user" in text) != ("password" in text):
        raise DefinitionError(f"{label['user']} and password go together. Set both, or neither.")
    if not (text.get("user", "") + text.get("password", "")).isascii():
        raise DefinitionError(f"{label['user']} and password must be ASCII. Use an app password.")
    if "user" in text and security == "none" and not local:
        raise DefinitionError(f"{label['security']} is 'none', which would expose the password. Use starttls or tls.")
    ca_file = str(Path(text["ca_file"]).expanduser().absolute()) if "ca_file" in text else None
    server = Server(host, int(port or _PORTS[security]), security, text.get("user"), text.get("password"), ca_file)
    if ca_file:
        try:
            server.tls()
        except OSError as error:
            raise DefinitionError(f"{label['ca_file']} is {ca_file!r}: {error}. Name a PEM file.") from None
    return server


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def deliver(server: Server, sender: str, recipients: Sequence[str], content: bytes, seconds: float) -> dict[str, str]:
    """Returns the recipients that the server refused while it took the others, each with its reason."""
    transaction = _Transaction(server, time.monotonic() + seconds)
    with contextlib.ExitStack() as stack:
        try:
            transaction.open(stack)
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

    def open(self, stack: contextlib.ExitStack) -> None:
        server, timeout = self._server, min(self._seconds_left(), _CONNECT_SECONDS)
        # Without a name, smtplib looks up this machine's full name, which can hang for a long time.
        name = socket.gethostname()
        if server.security == "tls":
            self._smtp = smtplib.SMTP_SSL(server.host, server.port, name, timeout=timeout, context=server.tls())
        else:
            self._smtp = smtplib.SMTP(server.host, server.port, name, timeout=timeout)
        stack.callback(self._smtp.close)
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
