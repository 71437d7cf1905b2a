import sys
from pathlib import Path

import pytest

from surefoot import DefinitionError
from surefoot.runtime.loading import READY_MADE, is_name, load_agent, load_all

pytestmark = pytest.mark.usefixtures("own_imports")


def write(path, body, encoding="utf-8"):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(f"from surefoot import Agent, tool\n{body}\n", encoding=encoding)


@pytest.mark.parametrize("name", READY_MADE)
def test_ready_made_name_loads(name):
    assert load_agent(name).name == name


@pytest.mark.parametrize("file", ["agent.py", "email.py", "httpx.py", "my agent.v2.py", "a:b.py", "deep/er/agent.py"])
def test_file_may_have_any_name_and_a_bom(file):
    real = {name: sys.modules[name] for name in ("email", "httpx")}
    write(Path(file).with_name("sibling.py"), "NAME = 'é'")
    write(file, "import email.utils, httpx, sibling\nhttpx.URL\nonly = Agent(sibling.NAME)", "utf-8-sig")
    assert load_agent(file).name == "é"
    assert {name: sys.modules[name] for name in real} == real


def test_file_with_several_agents():
    write("two.py", "a = Agent('a')\nb = alias = Agent('b')")
    write("three.py", "from two import a, b\nagent = Agent('c')")
    assert [agent.name for agent in load_all("two.py", "three.py")] == ["a", "b", "c"]
    assert (load_agent("two.py:b").name, load_agent("two:a").name, load_agent("three.py").name) == ("b", "a", "c")
    with pytest.raises(DefinitionError, match=r"several agents.*two\.py:a"):
        load_agent("two.py")


def test_two_folders_each_get_their_own_siblings():
    for folder in "xy":
        write(f"{folder}/parts.py", f"NAME = {folder!r}")
        write(f"{folder}/agent.py", "from parts import NAME\nagent = Agent(NAME)")
    assert [agent.name for agent in load_all("x/agent.py", "y/agent.py")] == ["x", "y"]


def test_file_in_a_package_has_relative_imports():
    write("src/pack/__init__.py", "NAME = 'packed'")
    write("src/pack/main.py", "from . import NAME\nagent = Agent(NAME)")
    assert load_agent("src/pack/main.py").name == "packed"


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("x = (", r"^bad\.py:2: SyntaxError"),
        ("import os\nos.environ['NO_SUCH']", r"^bad\.py:3: KeyError: 'NO_SUCH'"),
        ("import no_such", r"^bad\.py:2: ModuleNotFoundError"),
        ("import helper", r"helper\.py:2: ZeroDivisionError"),
        ("\nagent = Agent('a', model='gpt-9')", r"^bad\.py:3: 'gpt-9' names no model"),
        ("@tool(timeout=-1)\ndef f(): pass", r"^bad\.py:2: .*timeout"),
        ("raise SystemExit(0)", r"^bad\.py:2: It exits"),
        ("agent = 7", r"bad\.py has no agent"),
    ],
)
def test_mistake_in_the_file_names_its_line(body, message):
    write("helper.py", "1 / 0")
    write("bad.py", body)
    with pytest.raises(DefinitionError, match=message):
        load_agent("bad.py")


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("opps", "Did you mean ops"),
        ("good", r"Did you mean good\.py"),
        ("good.py:other", "has no 'other'. Its agents are: agent"),
        ("good.py:tool", "but it is a function"),
        ("no_such:agent", "No module named 'no_such'"),
        ("wide.py", "save it as UTF-8"),
        ("agent.yaml", "YAML"),
        ("", "There is no agent"),
    ],
)
def test_spec_that_means_no_agent_is_explained(spec, message):
    write("good.py", "agent = Agent('a')")
    write("wide.py", "agent = Agent('a')", "utf-16")
    with pytest.raises(DefinitionError, match=message):
        load_agent(spec)


def test_names_are_told_from_places():
    assert [spec for spec in ("refund", "crm.v2", "a.py", "a.yaml", "m:a", "./a") if is_name(spec)] == [
        "refund",
        "crm.v2",
    ]


@pytest.mark.parametrize("words", [["pending"], ["list"], ["audit"], ["memory", "list"]])
def test_file_in_the_place_of_an_agents_name_is_refused(cli, words):
    assert "name, and not its file" in cli(*words, "--agent", "shop.py", code=2).err
