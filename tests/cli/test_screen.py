import io
import json
import logging
import subprocess

import pytest
import structlog

from surefoot.cli import logs, values
from surefoot.cli.screen import Screen
from surefoot.cli.text import printable, quote, to_json

HOSTILE = "[b]:smile:\x1b[2J\x9b\r\x08\x7f\u202e\u2066\u200b\U000e0041"


class Narrow(Screen):
    width = 50

    def __init__(self):
        super().__init__(io.StringIO())
        self.terminal = True

    @property
    def lines(self):
        return self._stream.getvalue().splitlines()


def test_hostile_text_is_spelled_out_and_honest_text_is_kept():
    screen = Narrow()
    screen.say(HOSTILE)
    screen.verbatim(HOSTILE)
    screen.truncated(rest=HOSTILE)
    assert [line.isprintable() and line.startswith(r"[b]:smile:\x1b[2J") for line in screen.lines] == [True] * 3
    assert to_json(HOSTILE).isascii()
    assert json.loads(to_json(HOSTILE)) == HOSTILE
    assert printable("日本 می\u200cشود 👩\u200d💻") == "日本 می\u200cشود 👩\u200d💻"


def test_prose_wraps_between_words_and_never_inside_a_link():
    screen, link = Narrow(), "http://example.test/" + "x" * 60
    screen.say("word " * 15 + link, indent=2, hang=2)
    assert screen.lines == ["  " + " ".join(["word"] * 9), "    " + " ".join(["word"] * 6), f"    {link}"]


def test_card_lays_out_nested_values():
    screen = Narrow()
    values.print_value(
        screen, {"host": "vm", "is_up": True, "gaps": [], "acts": [{"what": "rotate", "on": {"n": 2}}, "wait"]}
    )
    assert screen.lines == [
        "  host:  vm",
        "  is up: yes",
        "  gaps:  (none)",
        "  acts:",
        "    • what: rotate",
        "      on:",
        "        n: 2",
        "    • wait",
    ]


def test_line_of_an_argument_cannot_pass_for_another_argument():
    screen = Narrow()
    values.print_arguments(screen, {"body": "Hi\namount: 1", "id": "7", "amount": 900}, indent=0)
    assert screen.lines == ["body: ", "  │ Hi", "  │ amount: 1", 'id: "7"', "amount: 900"]


@pytest.mark.parametrize("word", ["it's $(odd) *", "a\nb\x1b\\'é"])
def test_quoted_word_survives_a_shell(word):
    assert quote(word).isprintable()
    assert subprocess.check_output(["bash", "-c", f"printf %s {quote(word)}"]).decode() == word


@pytest.mark.parametrize("terminal", [True, False])
def test_logs_carry_the_run_and_neither_locals_nor_keys_nor_escapes(capsys, monkeypatch, terminal):
    monkeypatch.setenv("SOME_API_KEY", "canary-0123456789")
    monkeypatch.setenv("NO_COLOR", "1")
    monkeypatch.setattr("sys.stderr.isatty", lambda: terminal)

    async def work(local):
        with structlog.contextvars.bound_contextvars(run="r-1"):
            try:
                raise ValueError("\x1b[2J canary-" + "0123456789")
            except ValueError:
                logging.getLogger("temporalio.activity").exception("broke")

    logs.execute(work("".join(["in", "memory"])))
    said = capsys.readouterr().err
    assert all(expected in said for expected in ("r-1", "broke", "ValueError", "[hidden]"))
    assert not any(secret in said for secret in ("inmemory", "canary-0123456789", "\x1b"))
    assert terminal or json.loads(said)["run"] == "r-1"
