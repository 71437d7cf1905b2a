"""`surefoot chat`."""

import io
import re
import sys

from tests.files.samples import image

AGENT = """
import os
from surefoot import Agent
from surefoot.models import Reply
from surefoot.testing import ScriptedModel, call
from shop import pay

paying = Reply(text="One \\x1b[2Jmoment.", calls=[call(pay, to="ann", amount=5)])
model = ScriptedModel(lambda packet: f"I see {len(packet.files)} photo.", paying, "Paid.")
agent = Agent(os.environ["SHOP_NAME"], tools=[pay], model=model)
"""


def test_piped_lines_are_messages_and_a_terminal_goes_on_with_the_approval(surefoot, cli, ledger, name, monkeypatch):
    (surefoot.folder / "support.py").write_text(AGENT)
    (surefoot.folder / "my photo.png").write_bytes(image())
    monkeypatch.setattr(sys, "stdin", io.StringIO("/file my photo.png\nLook\n\nPay ann\n"))
    piped = cli("chat", "support.py:agent", "--id", name, code=3)
    assert piped.out == "I see 1 photo.\nOne \\x1b[2Jmoment.\n" and "waits for a person's approval" in piped.err

    monkeypatch.setattr(sys, "stdin", io.StringIO("/file absent.png\n"))
    assert "absent.png" in cli("chat", "support.py:agent", code=2).err

    terminal = surefoot.terminal("chat", "support.py:agent", "--id", name)
    terminal.answer("[a]pprove", "cancel that")
    terminal.shows("type l for later")
    terminal.answer("[a]pprove", "a")
    terminal.shows("Paid.")
    terminal.answer("You:", "/file absent.png")
    terminal.shows("absent.png")
    terminal.shows("You:")
    terminal.type("\x04")
    assert "Traceback" not in terminal.wait() and ledger("pay") == ["pay ann 5"]


def test_a_script_approves_a_chats_call_only_if_it_says_that_it_saw_the_messages(
    surefoot, cli, ledger, name, monkeypatch
):
    (surefoot.folder / "support.py").write_text(AGENT)
    monkeypatch.setattr(sys, "stdin", io.StringIO("Hello\nPay ann\n"))
    cli("chat", "support.py:agent", "--id", name, code=3)
    sent = cli("send", name, "Cancel that", "--agent", "support.py:agent", "--yes", code=3)
    assert "--seen" in sent.out + sent.err and ledger("pay") == []
    ask = re.search(r"c1-\w{8}", cli("show", name, "--json").out)[0]
    refused = cli("approve", name, ask, code=1)
    assert "--seen" in refused.out + refused.err
    cli("approve", name, ask, "--seen", "1")
