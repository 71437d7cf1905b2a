"""Each command line in the manual is one that the real parser takes."""

import functools
import re
import shlex

import pytest

from surefoot.cli import app, main
from tests.docs.pages import FENCE, PAGES, blocks, name_of

# The word is also a database's name and an image's, so it counts only where a command can stand.
COMMAND = re.compile(
    r"""^(?:\$ )?(?:\w+=\S+ )*(?:docker compose .*? api )?(surefoot|python starter\.py|python worker\.py)( .*)"""
)
PLACEHOLDERS = {"N": "1", "STEP": "1", "PORT": "1"}


def arguments(line):
    if not (found := COMMAND.match(line.strip())):
        return None
    rest = re.split(r" (?:\d?>|[<&|#])", re.sub(r'"[^"]*"|\'[^\']*\'', "TEXT", found[2]))[0]
    words = [PLACEHOLDERS.get(word, word) for word in shlex.split(re.sub(r"[\[\]]", "", rest))]
    return ["worker", *words] if "worker.py" in found[1] else words


def lines_of(page):
    """With each, whether it must be whole. A sentence may name a command without its arguments."""
    whole = [line for block in blocks("sh", "console", pages=[page]) for line in block.text.splitlines()]
    named = re.findall(r"`([^`\n]+)`", FENCE.sub("", page.read_text()))
    lines = [(line, True) for line in whole] + [(line, False) for line in named]
    return [(line, is_whole) for line, is_whole in lines if arguments(line)]


@pytest.fixture
def parse(monkeypatch, capsys):
    """The command line, with commands that do nothing. It gives the error, or else what was printed."""
    monkeypatch.setattr(app, "_exiting", lambda command: functools.wraps(command)(lambda **_: None))

    def run(*words):
        with pytest.raises(SystemExit) as exited:
            main(list(words))
        return exited.value.code, "".join(capsys.readouterr())

    return run


@pytest.mark.parametrize("page", [page for page in PAGES if lines_of(page)], ids=name_of)
def test_command_lines_parse(page, parse):
    for line, whole in lines_of(page):
        code, said = parse(*arguments(line))
        assert code == 0 or (not whole and "Missing " in said), f"{line}\n{said}"


def test_a_wrong_line_would_be_caught(parse):
    assert parse(*arguments("$ A=1 surefoot list --limit 3 > runs.txt"))[0] == 0
    for line in ("surefoot lits", "surefoot list --limt 3", "surefoot list --status fine", "surefoot show"):
        assert parse(*arguments(line))[0] == 2, line
