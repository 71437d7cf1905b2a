"""Each Python block of the manual is run, and each YAML block is loaded by what would read it."""

import contextlib
import importlib
import json
import os
import runpy
import sqlite3
import sys
import types

import pytest
import yaml
from temporalio.client import Client as Temporal
from temporalio.worker import Worker

from surefoot import Agent
from surefoot.evals import reading
from surefoot.runtime import loading
from surefoot.testing import ScriptedModel, call
from surefoot.web import access_file
from tests.docs.pages import ROOT, blocks

README = blocks("python")[0]

PREAMBLE = '''
from decimal import Decimal
from typing import Annotated

from pydantic import BaseModel, Field

from surefoot import Agent, ToolContext, tool
from surefoot.models import Anthropic


class Invoice(BaseModel):
    id: str


@tool(effect="read")
def read_rows() -> list[int]:
    """Read the rows."""


@tool(effect="read")
def find_anomalies() -> list[int]:
    """Find anomalies."""


payer = Agent("payer", input=Invoice)
'''
"""What a fragment may use without defining it."""

MODULES = {
    "mytools": 'def send_mail(to: str) -> None:\n    """Send mail."""',
    "crm": 'def find_customer(name: str) -> str:\n    """Find a customer."""',
    "billing": 'def overdue() -> list[dict]:\n    """Remind whoever is late."""',
}

NOT_RUN = {
    ("python", "docs/concepts/architecture.md"): "it is two lines from the inside of a workflow",
    ("yaml", "docs/guides/deploy.md"): "it is Compose's, and is only parsed",
    ("yaml", "docs/guides/monitoring.md"): "it is Prometheus's, and is only parsed",
}


def examples(language):
    """Each tutorial has a test of its own, which follows it from start to end."""
    found = [block for block in blocks(language) if block.page.parent.name != "tutorials"]
    return [block for block in found if (language, str(block).partition(":")[0]) not in NOT_RUN]


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """The files and variables that the examples name. What they import from it is forgotten afterwards."""
    for name in [name for name in os.environ if name.startswith("SUREFOOT_")]:
        monkeypatch.delenv(name)
    for name, value in {
        "SUREFOOT_HOME": tmp_path / "home",
        "SUREFOOT_SMTP_HOST": "127.0.0.1",
        "SUREFOOT_SMTP_FROM": "agent@example.com",
        "SHOP_TOKEN": "a-token",
        "PAYMENTS_TOKEN": "a-token",
        "SHOP_URL": "shop.db",
        "WAREHOUSE_URL": "shop.db",
    }.items():
        monkeypatch.setenv(name, str(value))
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(loading, "_folders", set())
    for name, text in (MODULES | {"agent": README.text}).items():
        monkeypatch.delitem(sys.modules, name, raising=False)
        (tmp_path / f"{name}.py").write_text(text)
    for name in ("research", "writer", "reminder"):
        (tmp_path / f"{name}.yaml").write_text(f"name: {name}\ninstructions: Help.")
    for name in ("data/out", "reports", "repo"):
        (tmp_path / name).mkdir(parents=True)
    for name in ("shop.db", "copy.db"):
        with contextlib.closing(sqlite3.connect(tmp_path / name)) as database:
            database.execute("CREATE TABLE orders (day TEXT)")
    yield tmp_path
    for name, module in list(sys.modules.items()):
        if str(getattr(module, "__dict__", {}).get("__file__")).startswith(str(tmp_path)):
            del sys.modules[name]


def execute(block, folder, preamble=PREAMBLE):
    module = sys.modules["example"] = types.ModuleType("example")
    module.__file__ = str(folder / "example.py")
    exec(preamble, vars(module))
    exec(compile("\n" * block.line + block.text, block.page, "exec"), vars(module))
    return vars(module)


def is_test(block):
    return "def test_" in block.text


@pytest.mark.parametrize(
    "block", [block for block in examples("python") if not is_test(block) and "Worker(" not in block.text], ids=str
)
def test_python_runs(block, folder):
    execute(block, folder)


@pytest.mark.parametrize("block", [block for block in examples("python") if is_test(block)], ids=str)
async def test_tests_pass(block, folder, harness):
    (test,) = (value for name, value in execute(block, folder, "").items() if name.startswith("test_"))
    await test(harness)


@pytest.mark.parametrize("block", examples("yaml"), ids=str)
def test_yaml_loads(block, folder):
    keys, path = yaml.safe_load(block.text).keys(), folder / "example.yaml"
    if keys <= {"tokens", "proxy", "require_approver_role"}:
        access_file.parse(block.text.replace("HASH", "a" * 64, 1).replace("HASH", "b" * 64).encode())
    elif "cases" in keys:
        (folder / "agent.py").write_text(SHOP)
        path.write_text(block.text)
        assert reading.load(str(path)).cases
    else:
        path.write_text(block.text if "name" in keys else f"name: example\n{block.text}")
        assert loading.load_agent(str(path)).name


SHOP = '''
from surefoot import Agent, tool

names = ("get_order", "refund", "delete_order")


def act(order_id: str) -> None:
    """Act on an order."""


agent = Agent("shop", tools=[tool(act, name=name) for name in names])
'''


def test_other_programs_settings_and_json_parse():
    for block in blocks("yaml"):
        assert isinstance(yaml.safe_load(block.text), dict), block
    for block in blocks("json"):
        for text in block.text.splitlines() if block.text.startswith('{"') else [block.text]:
            assert json.loads(text), block


def only(page, text):
    (block,) = (block for block in blocks("python", pages=[ROOT / page]) if text in block.text)
    return block


async def test_agent_in_the_readme_archives_and_restores(harness, folder):
    notes = folder / "notes.txt"
    notes.touch()
    model = ScriptedModel(call("archive", name="notes.txt"), "Archived.")
    run = await harness.approve(await harness.run(execute(README, folder, "")["agent"], "Archive", model=model))
    assert (run.status, notes.exists()) == ("ok", False)
    await harness.rollback(run)
    assert notes.exists()


@pytest.fixture
def connected(harness, monkeypatch):
    async def connect():
        return harness.client

    monkeypatch.setattr("surefoot.Client.connect", connect)
    return harness


async def test_client_on_the_page_of_agents_has_its_agent_refund(connected, folder, capsys):
    refunds = []

    class Shop(contextlib.AbstractContextManager):
        def __exit__(self, *_):
            pass

        def find(self, order_id):
            return {"cents": 4200}

        def refund(self, order_id, cents, key):
            refunds.append((order_id, cents))
            return "r-1"

    names = execute(only("docs/guides/tools.md", "def connect"), folder, "")
    names["Shop"] = Shop
    model = ScriptedModel(call("get_order", order_id="7"), call("refund", order_id="7", cents=4200), "Refunded.")
    await connected.serve(names["agent"], model)
    await execute(only("docs/guides/runs.md", "Client.connect"), folder, "")["refund_order_7"]()
    assert "Refunded." in capsys.readouterr().out.splitlines()
    assert refunds == [("7", 4200)]


async def test_worker_on_the_page_of_the_plugin_runs_its_agent_as_a_child(surefoot_server, folder):
    client = await Temporal.connect(surefoot_server.address)
    text = only("docs/guides/own-worker.md", "Worker(").text
    # The sandbox runs a workflow's file again, so the page says to keep the agent out of it.
    definition, _, last = text.rstrip().rpartition("\n")
    (folder / "returns.py").write_text(f"from temporalio import workflow\n{definition}")
    shop = Agent("shop", model=ScriptedModel("Refunded."))
    names = vars(importlib.import_module("returns")) | {"Worker": Worker, "client": client, "shop": shop}
    exec(last, names)
    async with names["worker"]:
        assert await client.execute_workflow("Return", "7", id="return-7", task_queue="returns") == "Refunded."


async def test_example_refunds_the_edited_amount(connected, monkeypatch, capsys):
    monkeypatch.setenv("SUREFOOT_MODEL", "rules")
    await runpy.run_path(str(ROOT / "examples/refunds.py"))["main"]()
    assert "ok Refunded 4000 cents." in capsys.readouterr().out
