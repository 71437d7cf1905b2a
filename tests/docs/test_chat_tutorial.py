"""The tutorial for chat, followed as it is written: the customer and the staff each have a terminal."""

import contextlib
import re
import signal
import sys

from tests.docs.pages import ROOT, blocks
from tests.processes import ENGINE, Commands, Terminal

PAGE = ROOT / "docs/tutorials/chat.md"


def follow(terminal, block):
    """Type what the page shows after a prompt, and expect the page's other lines."""
    for line in block.text.splitlines():
        if typed := re.fullmatch(r" *(You:|.*\[y/N\]) (.*)", line):
            terminal.answer(*typed.groups())
        elif not line.startswith("$ "):
            terminal.shows(line)


def test_one_refund_is_approved_and_another_is_rejected_while_the_customer_is_away(surefoot_server, tmp_path):
    names = re.findall(r"Save this as `(.+?)`", PAGE.read_text())
    for name, block in zip(names, blocks("python", pages=[PAGE]), strict=True):
        # Other tests on this server have an agent named "support" too.
        (tmp_path / name).write_text(block.text.replace('"support"', '"tutorial"').replace("chat-1", "tutorial-1"))
    asks, approves, is_told, asks_again, rejects, returns = blocks("console", pages=[PAGE])
    refunds = tmp_path / "refunds.txt"

    with Commands(surefoot_server, tmp_path, ENGINE) as surefoot, contextlib.ExitStack() as stack:

        def customer(block):
            terminal = Terminal([sys.executable, "chat.py"], surefoot.env, tmp_path, columns=100, preload=ENGINE)
            stack.callback(terminal.kill)
            follow(terminal, block)
            return terminal

        def staff(block):
            terminal = surefoot.terminal(*block.text.splitlines()[0].replace("chat-1", "tutorial-1").split()[2:])
            follow(terminal, block)
            terminal.wait()

        surefoot.worker("support.py")
        chat = customer(asks)
        assert not refunds.exists()
        staff(approves)
        follow(chat, is_told)
        follow(chat, asks_again)
        chat.popen.send_signal(signal.SIGINT)
        assert "Traceback" not in chat.wait()
        staff(rejects)
        chat = customer(returns)
        chat.answer("You:", "")
        assert "went wrong" not in chat.wait()
    assert refunds.read_text() == "ann 1001\n"
