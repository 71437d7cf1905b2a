"""A plain install: a process that can import only what the project's own dependencies bring."""

import subprocess
import sys
import tomllib
from importlib import metadata

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from surefoot.environment import extras
from tests.processes import CHECKOUT

PROJECT = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["project"]
ONLY_WITH_AN_EXTRA = {
    *(
        f"surefoot.gateway.{name}"
        for name in ("calls", "client_files", "guards", "http", "protocol", "replies", "stdio")
    ),
    *(f"surefoot.web.ag_ui.{name}" for name in ("interrupts", "messages", "runs")),
    "surefoot.memory.encoder",
    "surefoot.models.pydantic_ai_messages",
    "surefoot.models.pydantic_ai_requests",
    "surefoot.integrations.langchain",
    "surefoot.integrations.openai_agents",
    "surefoot.integrations.pydantic_ai",
    "surefoot.mcp.connection",
    "surefoot.mcp.session",
    "surefoot.runtime.telemetry.ids",
    "surefoot.runtime.telemetry.spans",
    "surefoot.testing.fixtures",
    "surefoot.toolkits.sql_postgres",
}
PLAIN = """
import importlib, pathlib, pkgutil, sys

sys.modules.update(dict.fromkeys(name for name in sys.argv[1:] if name not in sys.modules))
import surefoot

for name in ("", "activities", "workflows"):
    package = importlib.import_module(f"surefoot.{name}".rstrip("."))
    for module in pkgutil.walk_packages(package.__path__[:1], f"{package.__name__}."):
        if not module.name.endswith(("__main__", "migrations.env")):
            try:
                importlib.import_module(module.name)
            except (ImportError, surefoot.SurefootError):
                print("cannot import", module.name)

from surefoot import memory
from surefoot.runtime import loading
from surefoot.agents.research.reader import text_of

pathlib.Path("plain.yaml").write_text("name: plain\\ntoolkits: {files: {folders: [.]}, sql: {url: shop.db}}")
pathlib.Path("served.yaml").write_text("name: served\\nmcp: {git: {command: [mcp-server-git]}}")
for use in (
    lambda: loading.load_agent("plain.yaml"),
    lambda: memory.open_store("sqlite:///memory.db").close(),
    lambda: loading.load_agent("served.yaml"),
    lambda: memory.open_store("postgresql:///memory"),
    lambda: text_of(b"%PDF-1.7", "pdf"),
):
    try:
        use()
    except (surefoot.SurefootError, surefoot.ToolError) as error:
        print("refused", str(error).rpartition("run: ")[2])
"""


def absent_modules():
    seen, wanted = set(), [(Requirement(line), "") for line in PROJECT["dependencies"]]
    for requirement, asked in wanted:
        if requirement.marker is None or requirement.marker.evaluate({"extra": asked}):
            for name, extra in {
                (canonicalize_name(requirement.name), each) for each in ("", *requirement.extras)
            } - seen:
                seen.add((name, extra))
                wanted += [(Requirement(line), extra) for line in metadata.requires(name) or ()]
    core = {"surefoot", *(name for name, _ in seen)}
    owners = metadata.packages_distributions()
    return {module for module, names in owners.items() if core.isdisjoint(map(canonicalize_name, names))}


def test_core_needs_no_extra_and_names_the_one_that_is_missing(tmp_path):
    absent = absent_modules() - sys.stdlib_module_names
    assert {"mcp", "pypdf", "psycopg", "numpy"} <= absent
    done = subprocess.run([sys.executable, "-c", PLAIN, *absent], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    allowed = {f"cannot import {module}" for module in ONLY_WITH_AN_EXTRA}
    assert [line for line in done.stdout.splitlines() if line not in allowed] == [
        f"refused pip install '.[{extra}]'" for extra in ("mcp", "postgres", "pdf")
    ]


def test_all_is_every_extra_that_the_code_asks_for():
    declared = PROJECT["optional-dependencies"]
    frameworks = {"langchain", "openai-agents", "pydantic-ai"}
    assert (
        Requirement(*declared["all"]).extras | frameworks == extras.MODULES.keys() == declared.keys() - {"all", "test"}
    )
