"""`surefoot memory`."""

import contextlib
import io
import os
import sys

import pytest

from surefoot.cli import main
from surefoot.core.memory import Owner
from surefoot.memory import open_store
from tests.memory.support import BUYER, MOCK, SELLER, lesson
from tests.processes import SUREFOOT, Done, Terminal

SHARED = Owner(agent="ops")


@pytest.fixture(autouse=True)
def store(own_settings):
    with contextlib.closing(open_store()) as store:
        store.remember(BUYER, lesson("town", "Lives in Leeds"))
        store.remember(BUYER, lesson("pet", "Has a puppy"))
        store.remember(SELLER, lesson("town", "Lives in Porto"))
        store.remember(SHARED, lesson("disk", "Fills up at night", kind="failure"))
        yield store


@pytest.fixture
def memory(capsys, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.StringIO())

    def call(*arguments, code=0):
        with pytest.raises(SystemExit) as exited:
            main(["memory", *arguments])
        return Done(exited.value.code, *capsys.readouterr()).expect(code)

    return call


def test_list_and_search_take_an_agent_and_a_user(memory):
    def found(*arguments):
        return [f"{one['user']}/{one['key']}" for one in memory(*arguments, "--json").json]

    assert found("list") == ["/disk", "buyer/pet", "buyer/town", "seller/town"]
    assert found("list", "--agent", "shop", "--limit", "1") == ["buyer/pet", "seller/town"]
    assert found("list", "--user", "") == ["/disk"]
    assert found("search", "living") == ["buyer/town", "seller/town"]
    assert found("search", "Leeds", "--user", "seller") == []
    assert "Raise --limit" in memory("list", "--limit", "1").err
    assert "No memories match" in memory("search", "volcano").err


def test_text_stays_text(memory, store):
    store.remember(Owner(agent="x", user="\x1b[1m"), lesson("[red]k\x07", "[bold]a[/bold]\x1b[2J", source="\x1b]0;t"))
    shown = memory("list", "--agent", "x").out
    assert "[bold]a[/bold]\\x1b[2J" in shown
    assert "[red]k\\x07  fact, version 1" in shown
    assert "\x1b" not in shown


def test_search_warns_beside_its_json_when_embeddings_are_down(memory, endpoint, monkeypatch):
    endpoint.intercept = lambda texts: (500, "down")
    monkeypatch.setenv("SUREFOOT_EMBEDDINGS", MOCK)
    done = memory("search", "puppy", "--json")
    assert [one["key"] for one in done.json] == ["pet"]
    assert "keywords alone" in done.err


def test_forgetting_more_than_one_key_needs_a_yes(memory, store):
    assert "--yes" in memory("forget", "--user", "buyer", code=2).err
    assert "--yes" in memory("forget", "town", "--agent", "shop", code=2).err
    assert memory("forget", "pet", "--user", "buyer").out == "Forgot 1 key.\n"
    assert "nothing was erased" in memory("forget", "", "--user", "buyer").out
    assert memory("forget", "--agent", "shop", "--yes", "--json").json == {"forgotten": 2}
    assert store.owners() == [SHARED]


@pytest.mark.parametrize(("reply", "code", "left"), [("", 1, [SHARED, BUYER, SELLER]), ("y", 0, [SHARED, SELLER])])
def test_forgetting_everything_asks_on_a_terminal(store, tmp_path, reply, code, left):
    terminal = Terminal([*SUREFOOT, "memory", "forget", "--user", "buyer"], dict(os.environ), tmp_path, 100)
    try:
        terminal.shows('Agent "shop", user "buyer"')
        terminal.answer("Erase? [y/N]", reply)
        terminal.wait(code)
    finally:
        terminal.kill()
    assert store.owners() == left


def test_mistakes_are_explained(memory, monkeypatch):
    assert "--agent, --user" in memory("forget", "--yes", code=2).err
    assert "QUERY" in memory("search", code=2).err
    assert "memory search" in memory("list", "town", code=2).err
    monkeypatch.setenv("SUREFOOT_DATABASE_URL", "nonsense")
    assert "SUREFOOT_DATABASE_URL is not a URL" in memory("list", code=1).err
