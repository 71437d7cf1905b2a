import os
import socket
import ssl
from datetime import UTC, datetime, timedelta
from email import message_from_bytes
from pathlib import Path

import pytest
import trustme

from surefoot import DefinitionError, ToolContext, ToolError
from surefoot.toolkits import Attachment, Mailer, email
from tests.smtp import HANG_UP, SILENCE, SmtpServer

CTX = ToolContext(idempotency_key="one")
TO = "ops@example.com"


@pytest.fixture(autouse=True)
def no_settings(monkeypatch):
    for name in [name for name in os.environ if name.startswith("SUREFOOT_SMTP_")]:
        monkeypatch.delenv(name)


@pytest.fixture
def smtp(monkeypatch):
    with SmtpServer() as server:
        server.configure(monkeypatch)
        yield server


def failure(ctx=CTX, to=TO):
    with pytest.raises(ToolError) as raised:
        Mailer().send(ctx, to, "Hello", "Text")
    return raised.value


def test_a_message_arrives_as_written_with_html_and_attachments(smtp):
    text, chart = "价格上涨\n.\n..two dots\n" + "long " * 400 + "end\n", bytes(range(256))
    files = [Attachment("图表 1.png", chart)]
    sent = Mailer().send(CTX, f"Ops <{TO}>; b@bücher.example", "Größe", text, html="<p>é</p>", attachments=files)
    [message] = smtp.messages
    [attached] = message.iter_attachments()
    assert smtp.recipients == [sent.accepted] == [[TO, "b@xn--bcher-kva.example"]]
    assert (message["Subject"], message["Message-ID"]) == ("Größe", sent.message_id)
    assert message.get_body(["plain"]).get_content() == text
    assert message.get_body(["html"]).get_content() == "<p>é</p>\n"
    assert (attached.get_filename(), attached.get_content_type()) == ("图表 1.png", "image/png")
    assert attached.get_content() == chart


def test_the_message_id_follows_the_idempotency_key(smtp):
    for key in ("one", "one", "two"):
        Mailer().send(ToolContext(idempotency_key=key), TO, "Hello", "Text")
    first, again, other = (message["Message-ID"] for message in smtp.messages)
    assert first == again != other


def test_only_listed_recipients_get_mail_and_no_header_can_be_added(smtp):
    [send] = email(recipients=["Boss@example.org", "example.com"])
    for address in [
        "x@example.org",
        "x@sub.example.com",
        "x@notexample.com",
        "x%other.test@example.com",
        f"x@other.test, {TO}",
        f"{TO} <x@other.test>",
        f"{TO}\r\nBcc: x@other.test",
        "",
    ]:
        with pytest.raises(ToolError, match=r"not a listed recipient|not one email address"):
            send([TO], "Hello", "Text", CTX, cc=[address])
    for subject in ["a\nBcc: x@other.test", "a\u2028b", "=?utf-8?q?a=0ABcc:_x@other.test?="]:
        with pytest.raises(ToolError, match="one line"):
            send([TO], subject, "Text", CTX)
    send(["boss@EXAMPLE.org"], "Hello", "Text", CTX, cc=[TO])
    assert smtp.recipients == [["boss@example.org", TO]]


@pytest.mark.parametrize(
    ("stage", "reply", "kind", "kept"),
    [
        ("MAIL", "451 Later", "unavailable", 0),
        ("MAIL", HANG_UP, "unavailable", 0),
        ("MAIL", "530 Log in first", "permission", 0),
        (TO, "450 Greylisted", "unavailable", 0),
        (TO, "550 No such user", "refused", 0),
        ("DATA", "452 Disk full", "unavailable", 0),
        ("DATA", "554 Spam", "refused", 0),
        ("DATA", HANG_UP, "timeout", 1),
    ],
)
def test_each_failure_has_its_true_kind(smtp, stage, reply, kind, kept):
    smtp.replies[stage] = [reply]
    assert (failure().kind, len(smtp.messages)) == (kind, kept)


def test_a_silent_server_is_given_up_at_the_deadline_and_never_called_unsent_once_it_has_the_message(smtp):
    smtp.replies["DATA"] = [SILENCE]
    error = failure(ToolContext(deadline=datetime.now(UTC) + timedelta(seconds=1.5)))
    assert error.kind == "timeout" or (error.kind, smtp.messages) == ("unavailable", [])


def test_a_closed_port_is_unavailable(smtp, monkeypatch):
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        monkeypatch.setenv("SUREFOOT_SMTP_PORT", str(held.getsockname()[1]))
        assert failure().kind == "unavailable"


def test_a_partial_refusal_is_reported(smtp):
    smtp.replies["gone@example.com"] = ["550 No such user"]
    sent = Mailer().send(CTX, [TO, "gone@example.com"], "Hello", "Text")
    assert (sent.accepted, sent.refused) == ([TO], {"gone@example.com": "550 No such user"})
    assert "Not sent to gone@example.com" in sent.summary


@pytest.mark.parametrize("security", ["starttls", "tls"])
def test_tls_is_verified_before_the_login(security, monkeypatch, tmp_path):
    authority, tls = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    with SmtpServer(security=security, tls=tls, login=("agent", "right")) as smtp:
        smtp.configure(monkeypatch)
        assert "not trusted" in str(failure())
        monkeypatch.setenv("SUREFOOT_SMTP_CA_FILE", str(tmp_path / "ca.pem"))
        assert Mailer().send(CTX, TO, "Hello", "Text").accepted == [TO]
        monkeypatch.setenv("SUREFOOT_SMTP_PASSWORD", "wrong")
        assert failure().kind == "permission"
        assert len(smtp.messages) == 1


def test_a_server_without_starttls_is_not_used_in_the_clear(smtp, monkeypatch):
    monkeypatch.setenv("SUREFOOT_SMTP_SECURITY", "starttls")
    assert (failure().kind, smtp.messages) == ("refused", [])


def test_with_no_server_the_message_goes_to_the_outbox_and_says_so(tmp_path):
    for _ in range(2):
        sent = Mailer(outbox=tmp_path / "out").send(CTX, TO, "Hello", "Text")
    assert list((tmp_path / "out").iterdir()) == [Path(sent.saved_to)]
    assert message_from_bytes(Path(sent.saved_to).read_bytes())["To"] == TO
    assert "nothing was emailed" in sent.summary


@pytest.mark.parametrize(
    ("keywords", "said"),
    [
        ({"recipients": "example.com"}, "List addresses or domains"),
        ({"recipients": ["*"]}, "List addresses or domains"),
        ({"host": None}, "SUREFOOT_SMTP_HOST"),
        ({"host": "smtp://mail.test:25"}, "bare name"),
        ({"port": 0}, "1 to 65535"),
        ({"security": "ssl"}, "starttls, tls, none"),
        ({"user": "agent"}, "go together"),
        ({"user": "agent", "password": "secret", "security": "none"}, "expose the password"),
        ({"sender": None}, "SUREFOOT_SMTP_FROM"),
        ({"ca_file": "absent.pem"}, "PEM"),
        ({"timeout": -1}, "positive"),
    ],
)
def test_mistakes_are_named_at_definition(keywords, said):
    with pytest.raises(DefinitionError, match=said):
        email(**{"recipients": [TO], "host": "mail.test", "sender": TO, **keywords})
