"""Approvers, previews, sources and untrusted text, in an agent file."""

from pathlib import Path

import jsonschema
import pytest
import yaml

from surefoot import DefinitionError
from surefoot.authoring.agent import spec_of
from surefoot.runtime.agent_files import mistyped
from surefoot.runtime.agent_files.form import published_schema
from surefoot.runtime.loading import load_agent
from surefoot.testing import ScriptedModel, call
from tests.mcp_tools.support import WIRE, ledger

pytestmark = pytest.mark.usefixtures("own_imports")

HOOKS = """
def get_order() -> dict[str, str]:
    return {"id": "7"}

def tidy() -> None: ...

def what_is_paid(order: str) -> str:
    return f"Pays order {order}"
"""
DESK = f"""
name: desk
approve: together
tools:
  - {{use: hooks:get_order, effect: read}}
  - {{use: hooks:tidy, risk: low, sources: {{}}}}
mcp:
  shop:
    command: [python, -S, '{WIRE}']
    tools:
      find: {{effect: read, untrusted: true, needed: false}}
      pay:
        approver: [hr, security]
        escalate: {{1h: director, 90s: manager}}
        sources: {{order: get_order.id}}
        preview: hooks:what_is_paid
"""


def load(text):
    Path("hooks.py").write_text(HOOKS)
    Path("desk.yaml").write_text(text)
    return load_agent("desk.yaml")


async def test_keys_reach_the_ask(harness, tmp_path):
    jsonschema.validate(yaml.safe_load(DESK), published_schema())
    reads = [call("get_order"), call("find", reference="r")]
    model = ScriptedModel(reads, call("tidy"), [call("pay", order="7"), call("pay", order="8")], "Paid.")
    run = await harness.run(load(DESK), "Pay", model=model)
    [ask] = run.pending
    assert (ask.approvers, [each.role for each in ask.escalation]) == (["hr", "security"], ["manager", "director"])
    assert [each.preview.text for each in ask.calls] == ["Pays order 7", "Pays order 8"]
    assert [each.note for each in ask.calls] == ["", "order did not come from get_order.id."]
    for name in ("hr-lead", "security-lead"):
        assert ledger(tmp_path) == []
        await harness.client.approve(run, ask, by=name)
    assert ((await harness.wait(run)).status, len(ledger(tmp_path))) == ("ok", 2)


async def test_a_source_for_an_argument_that_the_server_lacks_stops_the_worker(harness):
    with pytest.raises(DefinitionError, match=r"desk\.yaml:\d+.*'ordr'"):
        await harness.serve(load(DESK.replace("{order:", "{ordr:")), ScriptedModel())


@pytest.mark.parametrize(
    ("old", "new", "problem"),
    [
        ("[hr, security]", "[]", "approver"),
        ("[hr, security]", "[hr\uff0csecurity]", "U\\+FF0C"),
        ("1h:", "1 hour:", "escalate"),
        ("director,", "director\uff0cchief,", "U\\+FF0C"),
        ("together", "all", "together"),
        ("hooks:what_is_paid", "find", "function"),
    ],
)
def test_a_mistake_is_refused_with_its_line(old, new, problem):
    with pytest.raises(DefinitionError, match=rf"desk\.yaml:\d+.*{problem}"):
        load(DESK.replace(old, new))


def test_roles_without_brackets_get_a_warning():
    text = DESK.replace("[hr, security]", "hr, security")
    [(line, warning)] = mistyped.warnings(yaml.compose(text), text)
    assert (line, "one role" in warning) == (13, True)


@pytest.mark.parametrize("option", ["", ", untrusted: true"])
def test_a_toolkit_is_untrusted_only_if_it_is_marked(option):
    Path("shop.db").touch()
    kits = {
        "files": "folders: [.], writable: [.]",
        "http": "hosts: [api.example.com], methods: [GET, POST]",
        "sql": "url: shop.db",
        "commands": "programs: [ls]",
    }
    agent = load("name: desk\ntoolkits:\n" + "".join(f"  {name}: {{{keys}{option}}}\n" for name, keys in kits.items()))
    marked = {name for name, tool in spec_of(agent).tools.items() if tool.untrusted}
    names = "list_files read_file search_files read_table http_get http_post query_database run_ls"
    assert marked == set(names.split() if option else [])
