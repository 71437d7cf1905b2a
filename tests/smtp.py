"""A real SMTP server on loopback, in a thread of its own.

with SmtpServer() as smtp:
    smtp.configure(monkeypatch)
    ...
    assert smtp.messages[0]["Subject"] == "Hello"
"""

import asyncio
import ssl
import threading
from concurrent.futures import Future
from email import message_from_bytes, policy
from email.message import EmailMessage

from aiosmtpd.smtp import SMTP, AuthResult

HANG_UP = "hang up"
SILENCE = "silence"


class SmtpServer:
    """`replies` maps "MAIL", "DATA" or a recipient to what the server says next, in place of its usual 250.

    After DATA, HANG_UP and SILENCE keep the message and lose the reply.
    """

    def __init__(self, *, security="none", tls: ssl.SSLContext | None = None, login: tuple[str, str] | None = None):
        self.messages: list[EmailMessage] = []
        self.recipients: list[list[str]] = []
        self.replies: dict[str, list[str]] = {}
        self._security, self._tls, self._login = security, tls, login
        self._sessions: list[SMTP] = []

    def __enter__(self):
        started = Future()
        self._thread = threading.Thread(target=lambda: asyncio.run(self._serve(started)), daemon=True)
        self._thread.start()
        self.port, self._stop = started.result(60)
        return self

    def __exit__(self, *_):
        self._stop()
        self._thread.join()

    @property
    def environment(self) -> dict[str, str]:
        values = {"HOST": "127.0.0.1", "PORT": str(self.port), "FROM": "agent@example.com", "SECURITY": self._security}
        if self._login:
            values["USER"], values["PASSWORD"] = self._login
        return {f"SUREFOOT_SMTP_{name}": value for name, value in values.items()}

    def configure(self, monkeypatch) -> None:
        for name in ("USER", "PASSWORD", "CA_FILE"):
            monkeypatch.delenv(f"SUREFOOT_SMTP_{name}", raising=False)
        for name, value in self.environment.items():
            monkeypatch.setenv(name, value)

    async def handle_MAIL(self, server, session, envelope, address, options):
        if self._login and not session.authenticated:
            return "530 Authentication required"
        if reply := self._scripted("MAIL"):
            if reply == HANG_UP:
                server.transport.abort()
            return reply
        envelope.mail_from = address
        return "250 OK"

    async def handle_RCPT(self, server, session, envelope, address, options):
        if reply := self._scripted(address):
            return reply
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, server, session, envelope):
        reply = self._scripted("DATA")
        if reply in (None, HANG_UP, SILENCE):
            self.recipients.append(envelope.rcpt_tos)
            self.messages.append(message_from_bytes(envelope.content.replace(b"\r\n", b"\n"), policy=policy.default))
        if reply == HANG_UP:
            server.transport.abort()
        if reply == SILENCE:
            await asyncio.Event().wait()
        return reply or "250 OK"

    def _scripted(self, name):
        return self.replies[name].pop(0) if self.replies.get(name) else None

    def _authenticate(self, server, session, envelope, mechanism, given):
        return AuthResult(success=(given.login.decode(), given.password.decode()) == self._login, handled=False)

    def _session(self):
        session = SMTP(
            self,
            hostname="localhost",
            tls_context=self._tls if self._security == "starttls" else None,
            authenticator=self._authenticate,
            auth_require_tls=self._security == "starttls",
        )
        self._sessions.append(session)
        return session

    async def _serve(self, started):
        loop, stop = asyncio.get_running_loop(), asyncio.Event()
        tls = self._tls if self._security == "tls" else None
        server = await loop.create_server(self._session, "127.0.0.1", 0, ssl=tls)
        started.set_result((server.sockets[0].getsockname()[1], lambda: loop.call_soon_threadsafe(stop.set)))
        await stop.wait()
        server.close()
        for session in self._sessions:
            if session.transport:
                session.transport.abort()
        await asyncio.sleep(0)
