"""The settings, and what each channel makes of a notice."""

import base64
import re

import pytest
from standardwebhooks import Webhook

from surefoot import SurefootError
from surefoot.activities.notify import slack
from surefoot.activities.notify.channels import from_settings
from surefoot.activities.notify.posting import Undelivered
from surefoot.core.asks import StoredAsk
from surefoot.core.notices import Delivery, Notice
from tests.notify.receiver import SECRET
from tests.smtp import HANG_UP, SmtpServer

URL = "https://hooks.example.com/private"


def delivery(channel, text="Pay"):
    ask = StoredAsk(id="c1-0", kind="approval", subject="call", prompt=text, reason=text, tool="t" * 200, approver=text)
    notice = Notice(id="n", type="ask.opened", at=0, run=text, workflow="r", agent="bank", goal=text, ask=ask)
    return Delivery(notice=notice, channel=channel)


async def send(channel):
    [destination] = from_settings("").destinations_for(delivery(channel))
    await destination.send(delivery(channel), None)


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ({"webhook": URL}, "WEBHOOK_SECRET is not set"),
        ({"webhook": URL, "webhook_secret": "private"}, "24 to 64 bytes"),
        ({"webhook": URL, "webhook_secret": f"{SECRET} privaté"}, "24 to 64 bytes"),
        ({"slack": "hooks.example.com/private"}, "SLACK is not one URL"),
        ({"slack": f"{URL} {URL}"}, "SLACK is not one URL"),
        ({"slack": "https://example.com:private"}, "SLACK is not one URL"),
        ({"slack_url": URL}, "Set SUREFOOT_NOTIFY_SLACK instead"),
        ({"slak": URL}, "SLAK is not a setting"),
        ({"email": "ops"}, "not one email address"),
        ({"email": ","}, "names nobody"),
        ({"email_finance": "ops@example.com"}, "Set SUREFOOT_SMTP_HOST"),
        ({"reminders": "60"}, "such as 30m"),
        ({"reminders": "0s"}, "such as 30m"),
        ({"reminders": ",".join(f"{n}h" for n in range(1, 12))}, "up to 10"),
    ],
)
def test_bad_setting_is_refused_with_its_remedy_and_without_its_secret(configure, settings, said):
    configure(**settings)
    with pytest.raises(SurefootError, match=said) as raised:
        from_settings("")
    assert "private" not in str(raised.value)


def test_sign_in_link_is_refused_as_the_inbox(configure, monkeypatch):
    configure(slack=URL)
    monkeypatch.setenv("SUREFOOT_INBOX_URL", "https://inbox.example.com/signin?token=private")
    with pytest.raises(SurefootError, match="no token"):
        from_settings("")


def test_empty_settings_are_unset_and_spaces_do_not_count(configure):
    configure(webhook="", webhook_secret=" ", slack="", email="", reminders="")
    assert from_settings("") is None
    configure(slack=f" {URL}\r\n", reminders="1d, 1h30m,\r")
    assert from_settings("").notifying.model_dump() == {"channels": ["slack"], "reminders": [5400, 86400]}


@pytest.mark.parametrize(
    "text", ["<!here> <@U1> <https://example.org|Open it in the inbox> @channel\n\u202e", "&<" * 3000]
)
def test_slack_shows_what_others_wrote_as_plain_text_within_its_limits(text):
    message = slack.message(delivery("slack", text), "https://inbox.example.com/runs/r")
    header, *sections, link = (block["text"] for block in message["blocks"])
    assert (len(header["text"]) <= 150, len(sections)) == (True, 7)
    for each in sections:
        assert (each["type"], len(each["text"]) <= 3000) == ("plain_text", True)
        assert not re.search("[<>\n\u202e]|&(?!(amp|lt|gt);)", each["text"])
    assert message["text"] == f"bank needs an approval: {'t' * 200} {link['text']}"


async def test_webhook_verifies_with_either_secret_while_one_replaces_the_other(receiver, configure):
    new = "whsec_" + base64.b64encode(b"n" * 64).decode()
    configure(webhook_secret=f"{new} {SECRET}")
    await send("webhook")
    (post,) = receiver.posts["/hook"]
    assert [Webhook(each).verify(post.body, post.headers)["type"] for each in (new, SECRET)] == ["ask.opened"] * 2


@pytest.mark.parametrize(("status", "final"), [(401, False), (410, True), (503, False)])
async def test_only_gone_ends_a_webhooks_retries(receiver, status, final):
    receiver.replies["/hook"] = [status]
    with pytest.raises(Undelivered) as raised:
        await send("webhook")
    assert (raised.value.code, raised.value.final) == (f"http_{status}", final)


async def test_email_whose_reply_was_lost_is_sent_again_under_its_message_id(configure, monkeypatch):
    configure(email="ops@example.com")
    with SmtpServer() as smtp:
        smtp.configure(monkeypatch)
        smtp.replies["DATA"] = [HANG_UP]
        with pytest.raises(Undelivered) as raised:
            await send("email")
        await send("email")
    first, second = smtp.messages
    assert (raised.value.final, first["Message-ID"]) == (False, second["Message-ID"])
