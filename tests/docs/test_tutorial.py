"""The tutorial from end to end: its files are saved and its commands typed into one shell, as the page has them.

It differs from a reader's session in its install, a shared Temporal server, a free port, and a shorter heartbeat.
"""

import contextlib
import os
import re
import signal
from dataclasses import dataclass

import httpx
import pytest

from tests.docs.pages import ROOT, blocks
from tests.processes import Commands, Terminal, until

PAGE = ROOT / "docs/tutorials/agent.md"
QUESTION = re.compile(r"(.*(?:\[l\]ater\?|\[y/N\])) (\w+)")
LOOKS = ("cat ", "surefoot pending ")
"""A reader is slower than a worker. The test repeats these until they show what the page does."""


@dataclass(frozen=True)
class Shell:
    terminal: Terminal

    def follow(self, command, lines):
        """Type the command and its answers. Give its output, which must have the page's lines in their order."""
        words = (" ".join(line.split()).split("...") for line in lines)
        shown = re.compile(".*?".join(r"\S*".join(map(re.escape, parts)) for parts in words))
        start = len(self.terminal.text)

        def output():
            return " ".join(self.terminal.text[start:].replace(command, "").split())

        def look():
            self._enter(command, lines)
            return shown.search(output())

        if command.startswith(LOOKS):
            until(look, output)
        else:
            assert self._enter(command, lines) == "0", output()
            if " & " in command:
                until(lambda: shown.search(output()), output)
            assert shown.search(output()), f"{command} should show {lines}"
        return output()

    def _enter(self, command, lines):
        self.terminal.type(f"{command}\n")
        for question in filter(None, (QUESTION.fullmatch(line.strip()) for line in lines)):
            self.terminal.answer(question[1], question[2])
        self.terminal.shows(" exited>")
        return re.findall(r"<(\d+) exited>", self.terminal.text)[-1]


@pytest.fixture
def shell(surefoot_server, tmp_path):
    settings = {"PS1": "<$? exited>", "HISTFILE": "", "SUREFOOT_HEARTBEAT": "4"}
    # A reader has these two plugins. The others that are installed here take seconds to import.
    settings |= {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTEST_ADDOPTS": "-p asyncio -p surefoot"}
    env = Commands(surefoot_server, tmp_path).env | settings
    terminal = Terminal(["bash", "--norc", "--noediting", "-i", "+m"], env, tmp_path, columns=120)
    try:
        terminal.shows(" exited>")
        yield Shell(terminal)
    finally:
        # With job control off, its background commands are in its own process group.
        with contextlib.suppress(ProcessLookupError):
            os.killpg(terminal.popen.pid, signal.SIGKILL)
        terminal.kill()


def approve_in_the_inbox(link):
    """The requests that the page makes. tests/web has them in a browser."""
    with httpx.Client(base_url=link.partition("/signin")[0], headers={"X-Surefoot": "1"}, timeout=90) as browser:
        assert browser.get(link, follow_redirects=True).url.path == "/"
        (ask,) = browser.get("/api/asks", params={"agent": "payer"}).json()
        path = f"/api/runs/{ask['run']}/asks/{ask['id']}/approve"
        browser.post(path, json={"arguments": {"amount": 75}}).raise_for_status()


def test_tutorial_works_as_written(shell, tmp_path):
    names = re.findall(r"Save this as `(.+?)`", PAGE.read_text())
    for name, block in zip(names, blocks("python", pages=[PAGE]), strict=True):
        (tmp_path / name).write_text(block.text)

    for block in blocks("console", pages=[PAGE]):
        link = None
        for step in re.split(r"(?m)^\$ ", block.text)[1:]:
            command, *lines = step.replace("--port 8000", "--port 0").replace(":8000", ":...").splitlines()
            link = re.search(r"Sign in: (\S+)", shell.follow(command, lines)) or link
        if link:
            approve_in_the_inbox(link[1])

    booked = [line.partition(" ref=")[0] for line in (tmp_path / "bank.txt").read_text().splitlines()]
    assert booked == ["paid acme 120", "paid globex 75", "paid initech 5000", "reversed globex 75"]
