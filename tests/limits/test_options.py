import subprocess
import sys

import pytest

from surefoot import Agent, DefinitionError, tool
from surefoot.authoring.tools import implementation_of
from surefoot.models import Anthropic
from surefoot.runtime.loading import load_agent
from surefoot.storage.rate_limits.limit import Limit


def nothing() -> None: ...


@pytest.mark.parametrize(
    ("rate", "starts", "period"),
    [("10/s", 10, 1), (" 500 / Minute ", 500, 60), ("1/5s", 1, 5), ("9/2 days", 9, 172800)],
)
def test_rate_is_read_as_people_write_it(rate, starts, period):
    assert implementation_of(tool(nothing, rate=rate)).limit == Limit(starts, period)


@pytest.mark.parametrize(
    "options",
    [{"rate": rate} for rate in (10, "", "0/s", "1/0s", "0.5/s", "10/ms", "100001/s", "1/32d")]
    + [{"concurrency": count} for count in (0, True, "2", 1.5)],
)
def test_bad_limit_is_refused_where_it_is_written(options):
    for define in (lambda: tool(nothing, **options), lambda: Anthropic("claude", **options)):
        with pytest.raises(DefinitionError, match=f"has {next(iter(options))}="):
            define()


@pytest.mark.parametrize("variable", ["SUREFOOT_MODEL_RATE", "SUREFOOT_MODEL_CONCURRENCY"])
async def test_bad_variable_stops_the_worker_at_its_start(harness, monkeypatch, variable):
    monkeypatch.setenv(variable, "0")
    with pytest.raises(DefinitionError, match=variable):
        await harness.serve(Agent("any"))


def test_agent_file_takes_limits(tmp_path):
    (tmp_path / "limited_tools.py").write_text("def ping() -> None: ...\n")
    (tmp_path / "agent.yaml").write_text("name: a\ntools:\n- {use: 'limited_tools:ping', rate: 3/s, concurrency: 2}\n")
    agent = load_agent(str(tmp_path / "agent.yaml"))
    assert implementation_of(agent.tools[0]).limit == Limit(3, 1, 2)


def test_with_no_limit_none_of_this_is_imported():
    program = (
        "import sys, surefoot.runtime.worker, surefoot.agents.refund as refund;"
        "assert not surefoot.runtime.worker.Host(refund.agent, None, None, '').has_limits();"
        "assert not [name for name in sys.modules if name.startswith('surefoot.storage.rate_limits')]"
    )
    subprocess.run([sys.executable, "-c", program], check=True)
