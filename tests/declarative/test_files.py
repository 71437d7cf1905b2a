"""Agent files as people write and save them."""

import contextlib
import json
import re
import sqlite3
from pathlib import Path

import jsonschema
import pytest
import yaml

from surefoot import DefinitionError
from surefoot.authoring.agent import config_of, spec_of
from surefoot.authoring.tools import implementation_of
from surefoot.runtime.agent_files.form import published_schema
from surefoot.runtime.loading import load_agent, load_all
from tests.processes import CHECKOUT, ENGINE, Commands

pytestmark = pytest.mark.usefixtures("own_imports")

SHOP = """\
name: shop
instructions: Help with orders.
budget: {steps: 20}
tools: [mytools:send_mail]
mcp:
  orders:
    command: [python, orders_server.py]      # or url: and headers:
    tools:
      get_order: {effect: read}
      cancel_order: {effect: write, risk: high}
"""
TOOLS = """
from surefoot.core.model import Reply
from surefoot.testing import call

def send_mail(to: str) -> None: ...

def orders() -> dict[str, str]:
    return {"1": "a"}

def rules(packet):
    calls = [call("get_order", order_id="7"), call("cancel_order", order_id="7")][packet.step - 1 : packet.step]
    return Reply(calls=calls) if calls else Reply(text="Cancelled.")
"""
SERVER = """
from pathlib import Path
from mcp.server import MCPServer

Path("started").touch()
server = MCPServer("orders")

@server.tool()
def get_order(order_id: str) -> str:
    return "open"

@server.tool()
def cancel_order(order_id: str) -> None:
    Path("cancelled").write_text(order_id)

server.run()
"""


def write(name, text):
    path = Path(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return name


def test_file_runs_from_another_folder_with_no_python_on_the_path(surefoot_server, tmp_path):
    write("shop/agent.yaml", SHOP + "rules: mytools:rules\n")
    write("shop/mytools.py", TOOLS)
    write("shop/orders_server.py", SERVER)
    with Commands(surefoot_server, tmp_path, ENGINE) as surefoot:
        run = surefoot.run("start", "shop/agent.yaml", "Cancel order 7").out.strip()
        assert not Path("shop/started").exists()
        done = surefoot.run("run", "shop/agent.yaml", "--id", run, "--yes", "--json", PATH=str(tmp_path))
    assert (done.json["status"], Path("shop/cancelled").read_text()) == ("ok", "7")


def test_published_schema_is_current_and_takes_the_documented_files():
    schema = json.loads((CHECKOUT / "docs/agent.schema.json").read_text())
    assert schema == published_schema(), "Run: python -m surefoot.runtime.agent_files > docs/agent.schema.json"
    jsonschema.Draft202012Validator.check_schema(schema)
    pages = "".join((CHECKOUT / "docs/guides" / page).read_text() for page in ("yaml.md", "mcp.md"))
    for example in [SHOP, *re.findall(r"(?s)```yaml\n(.*?)```", pages)]:
        jsonschema.validate({"name": "a"} | yaml.safe_load(example), schema)
    assert not jsonschema.Draft202012Validator(schema).is_valid({"name": "a", "budget": {"step": 1}})


CLEAN = "name: shop\ninstructions: |\n  Café €5\n  Go.\nbudget:\n  steps: 20\n"


@pytest.mark.parametrize(
    "saved",
    [
        *(CLEAN.encode(name) for name in ("utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("  ", "\xa0\xa0"),
        CLEAN.replace("steps: 20", "steps:\t'20'\t# most\n\t"),
        f"# Shop\n---\n{CLEAN}tools:\n---\n",
        CLEAN.replace("steps: 20", "<<: {steps: 5}\n  steps: ${STEPS_UNSET:-20}"),
    ],
)
def test_file_reads_the_same_however_it_was_saved(saved):
    agent = load_agent(write("a.yaml", saved))
    assert (agent.name, agent.instructions, agent.budget.steps) == ("shop", "Café €5\nGo.\n", 20)


def test_scalar_means_what_its_place_wants(monkeypatch):
    monkeypatch.setenv("ODD", "a: [b} #c ${D}")
    text = """
    name: no
    instructions: Costs $${PRICE}
    plan: yes
    ask_timeout: 1.5h
    mcp:
      s:
        command: [run, 010, 1:30, on, 1.10, null, ${ODD}]
        tools: {t: {roles: admin, arguments: {a: no, b: 010, c: 1.10, d: 7, e: true, f: 2026-01-02}}, u: }
    """
    agent = load_agent(write("a.yml", text))
    agent_spec, settings = spec_of(agent, "", 0), config_of(agent).toolset.deferred[0].open.__self__._settings
    assert (agent.name, agent.instructions, agent_spec.plan, agent_spec.ask_timeout) == (
        "no",
        "Costs ${PRICE}",
        True,
        5400,
    )
    assert settings.command == ["run", "010", "1:30", "on", "1.10", "null", "a: [b} #c ${D}"]
    assert settings.tools["t"].roles == ["admin"]
    assert settings.tools["t"].arguments == {"a": "no", "b": "010", "c": "1.10", "d": 7, "e": True, "f": "2026-01-02"}


SERVED = "mcp:\n  s:\n    command: [x]\n"
BOMB = "".join(f"          a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(12))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("instrutions: x", "2: instrutions: There is no such key. Did you mean 'instructions'"),
        (SERVED + "    tools:\n      t: {efect: read}", "6: mcp.s.tools.t.efect: .* Did you mean 'effect'"),
        (SERVED + "    tools:\n      t: {risk: hihg}", "6: .*Did you mean 'high'"),
        (SERVED + "    tools:\n      t:\n        timeout: 0", "6: .*timeout=0"),
        (SERVED + "    tools:\n      t:\n        verify: {tool: x}", "7: .*'expect' is missing"),
        (SERVED + "    only:", "5: .*There is no value"),
        (SERVED + "    tools:\n      t:\n        arguments:\n          a0: &a0 x\n" + BOMB, r"\d+: .*aliases written"),
        (SERVED + "    tools: {t: {arguments: &a {b: *a}}}", "5: .*holds itself"),
        ("budget: &a {<<: *a}", "2: .*holds itself"),
        ("mcp: {s: {command: python server.py}}", "2: .*Give a list"),
        ("mcp: {s: {url: ${SHOP_TOKEN}}}", "2: mcp.s.url: Give an address"),
        ("plan: true\nplan: false", "3: The key 'plan' is also on line 2"),
        ("budget:\n\tsteps: 2", "3: .*Indent with spaces"),
        ("budget: {steps:2}", "2: .*space after the colon"),
        ("budget: {steps: 010}", "2: .*no leading zero"),
        ("ask_timeout: 1:30", "2: .*such as 90s"),
        ("instructions: Rule one: be kind", "2: .*put quotes"),
        ("instructions: !!python/name:os.getcwd x", "2: .*Tags are not supported"),
        ("instructions: ${NOT_SET_ANYWHERE}", "2: .*NOT_SET_ANYWHERE is not set"),
        ("instructions: Use ${SHOP_TOKEN}", "2: .*looks like a secret"),
        ("window: ${SHOP_TOKEN}", r"2: window: '\$\{SHOP_TOKEN\}' does not fit"),
        ("plan: true\nmodel: opnai:x", "3: model: "),
        ("requires: [absent]", "2: requires: .*'absent'"),
        ("tools:\n- mytools:send_mail\n- mytools:send_male", "4: .*Did you mean send_mail"),
        ("tools: [mytool:send_mail]", "2: .*Did you mean mytools"),
        ("agents: [a.yaml]", "2: .*its own sub-agent"),
        ("toolkits: {file: {}}", "2: .*Did you mean 'files'"),
        ("toolkits:\n  http:\n    host: [a]", "4: .*Did you mean 'hosts'"),
        ("---\nname: b", "3: A second document"),
        ("plan: \x07", "2: .*U\\+0007"),
        ("plan: " + "[" * 600, "1: .*too deeply"),
    ],
    ids=lambda value: value[-30:],
)
def test_mistake_is_named_with_its_line(text, message, monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", "sesame")
    write("mytools.py", TOOLS)
    with pytest.raises(DefinitionError, match=rf"^a\.yaml:{message}") as raised:
        load_agent(write("a.yaml", f"name: a\n{text}"))
    assert "sesame" not in str(raised.value)


def test_sub_agents_are_files_with_their_own_folders():
    write("team/mail/mytools.py", TOOLS)
    write("team/mail/agent.yaml", "name: mail\ntools: [{use: mytools:send_mail, risk: low, timeout: 2m}]")
    write("team/mytools.py", TOOLS.replace("orders", "invoices"))
    batch = "{file: mail/agent.yaml, for_each: {items: mytools:invoices, goal: Remind, at_once: 3}}"
    write("team/lead.yaml", f"name: lead\nagents: [mail/agent.yaml, {batch}]")
    lead, mail = load_all("team/lead.yaml", "team/mail/agent.yaml")
    children = [(tool.name, implementation_of(tool).sub_agent) for tool in lead.tools]
    assert children == [("mail", mail), ("invoices", mail)]
    card = implementation_of(mail.tools[0]).definition()
    assert (card.writes, card.risk, card.timing.timeout) == (True, "low", 120)


def test_toolkits_need_no_python_and_their_paths_are_relative_to_the_file():
    write("office/data/note.txt", "Hello")
    Path(write("office/greet.sh", "#!/bin/sh\necho hello")).chmod(0o755)
    with contextlib.closing(sqlite3.connect("office/shop.db")) as database:
        database.execute("create table orders (id)")
    text = """
    name: office
    toolkits:
      files: {folders: data}
      sql: [{url: shop.db}, {url: "sqlite:///shop.db", prefix: old, timeout: 1m}]
      commands: {programs: {greet: {command: [./greet.sh, 1]}, ls: }, sandbox: no, folder: data}
      http: {hosts: [api.example.com]}
      email: {recipients: [example.com], sender: shop@example.com, outbox: sent}
    """
    tools = {tool.name: tool for tool in load_agent(write("office/agent.yaml", text)).tools}
    assert {"query_database", "old_query_database", "run_greet", "run_ls", "http_get", "send_email"} <= tools.keys()
    assert "Hello" in str(tools["read_file"]("note.txt"))
