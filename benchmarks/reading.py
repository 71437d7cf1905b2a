"""How long the API takes to answer from a large record, on SQLite and on PostgreSQL.

The waiting runs and one long run are real, so that each answer also pays for its check against Temporal. The closed
runs are copies of a real run's journal, written by the recorder's own code, as if Temporal had deleted their histories.
"""

import argparse
import asyncio
import contextlib
import logging
import os
import random
import signal
import statistics
import sys
import tempfile
import time
from collections.abc import AsyncIterator
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path
from typing import Any

import httpx
import structlog
from pydantic import TypeAdapter
from sqlalchemy import Connection, event

from surefoot import Agent, Budget, Client, tool
from surefoot.client.client import internals
from surefoot.client.record import writing
from surefoot.client.record.space import Space
from surefoot.core.entries import Entry
from surefoot.core.executions import Execution
from surefoot.core.model import Reply, Usage
from surefoot.server import embedded
from surefoot.server.connection import connect_to
from surefoot.testing import ScriptedModel, call
from surefoot.web import app, server
from surefoot.web.access import Access
from tests import postgres

PAGE_TARGET, FIRST_READ_TARGET = 0.2, 0.5
DAYS = 30
TOKEN = "a-token-for-this-benchmark-only"
_ENTRIES = TypeAdapter(list[Entry])
_THINGS = ("kettle", "lamp", "chair", "boots", "printer", "水壶", "台灯")


@tool(effect="read")
def look_up(order: str) -> dict[str, str]:
    """Look up an order."""
    return {"order": order, "state": "delivered"}


@tool(risk="low")
def refund(order: str) -> str:
    """Refund an order."""
    return "refunded"


@tool(approval=True)
def replace(order: str) -> str:
    """Send a replacement."""
    return "sent"


def _agent(name: str, *calls: Any) -> Agent:
    usage = Usage(input_tokens=900, output_tokens=100, usd=0.004)
    model = ScriptedModel(*(Reply(calls=[each], usage=usage) for each in calls), Reply(text="Done.", usage=usage))
    return Agent(name, tools=[look_up, refund, replace], model=model, budget=Budget(steps=1000), version="@VERSION")


async def _real_runs(client: Client, options: argparse.Namespace) -> tuple[bytes, str]:
    """The journal that the closed runs copy, and the id of the long run."""
    short = _agent("desk", call(look_up, order="@ORDER"), call(refund, order="@ORDER"))
    long = _agent("long", *(call(look_up, order=str(step)) for step in range(options.steps - 1)))
    async with client.serving(short, long, _agent("careful", call(replace, order="7"))):
        template = await client.wait(await client.start(short, "@GOAL", id="@RUN", user="@USER", tenant="@TENANT"))
        finished = await client.wait(await client.start(long, "Look at every order"))
        assert (template.status, finished.status) == ("ok", "ok"), (template.stop_detail, finished.stop_detail)
        for _ in range(options.waiting):
            await client.wait(await client.start("careful", "Replace order 7", tenant="tenant-1"))
    return _ENTRIES.dump_json((await internals(client).read(template.id)).entries), finished.id


def _write_copies(space: Space, template: bytes, numbers: range, total: int, connection: Connection) -> None:
    for number in numbers:
        chance, text = random.Random(number), template.decode()
        for mark, value in {
            "@RUN": f"copy-{number}",
            "@GOAL": f"Please refund my broken {chance.choice(_THINGS)} from order A-{number}",
            "@ORDER": f"A-{number}",
            "@USER": f"user-{chance.randrange(total // 10 + 1)}",
            "@TENANT": f"tenant-{chance.randrange(20)}",
            "@VERSION": f"v{number * DAYS // total}",
        }.items():
            text = text.replace(mark, value)
        ago = DAYS * 86_400 * (1 - number / total) + 60
        entries = [entry.model_copy(update={"at": entry.at - ago}) for entry in _ENTRIES.validate_json(text)]
        name, ended = f"copy-{number}", {"ended_at": entries[-1].at, "ending": "closed"}
        execution = Execution(id=name, workflow=name, queue="surefoot.desk", length=len(entries), **ended)
        writing.add(connection, space, execution, entries)


def _questions(total: int) -> dict[str, tuple[str, dict[str, str]]]:
    day = datetime.now(UTC) - timedelta(days=DAYS // 2)
    a_day = {"since": day.isoformat(), "until": (day + timedelta(days=1)).isoformat()}
    return {
        "list": ("runs", {}),
        "list, a user": ("runs", {"user": "user-1"}),
        "list, a tenant and a tool": ("runs", {"tenant": "tenant-3", "tool": "refund"}),
        "list, an old version": ("runs", {"version": "v1"}),
        "list, a day": ("runs", a_day),
        "pending": ("asks", {}),
        "search, a rare word": ("runs", {"search": f"refund A-{total // 3}"}),
        "search, a common word": ("runs", {"search": "broken kettle"}),
        "search, Chinese": ("runs", {"search": "水壶"}),
        "search, common words that never meet": ("runs", {"search": "kettle lamp"}),
        "audit": ("audit", {}),
        "audit, a user": ("audit", {"user": "user-1"}),
        "audit, a tenant": ("audit", {"tenant": "tenant-3"}),
        "audit, a tool and a day": ("audit", {"tool": "refund"} | a_day),
        "costs for a day": ("costs", {"by": "agent,model"} | a_day),
        "costs for a day, by tenant": ("costs", {"by": "tenant"} | a_day),
    }


@contextlib.asynccontextmanager
async def _api(client: Client) -> AsyncIterator[httpx.AsyncClient]:
    with server.listen("127.0.0.1", 0) as listener:
        async with (
            server.running(app.build(client, Access(TOKEN, None)), listener),
            httpx.AsyncClient(base_url=f"{server.url_of(listener)}/api/", trust_env=False, timeout=300) as http,
        ):
            http.headers["Authorization"] = f"Bearer {TOKEN}"
            yield http


async def _timed(http: httpx.AsyncClient, path: str, parameters: dict[str, str]) -> tuple[float, Any]:
    began = time.perf_counter()
    response = await http.get(path, params=parameters)
    return time.perf_counter() - began, response.raise_for_status().json()


def _print_plans(space: Space) -> None:
    """Print the plan of each query that sorts or groups, once."""
    seen = set()

    @event.listens_for(space.database.open(), "before_cursor_execute")
    def explain(connection: Connection, cursor: Any, statement: str, parameters: Any, *_: object) -> None:
        if ("ORDER BY" in statement or "GROUP BY" in statement) and statement not in seen:
            seen.add(statement)
            cursor.execute(f"EXPLAIN {'QUERY PLAN ' * (connection.dialect.name == 'sqlite')}{statement}", parameters)
            print(*(f"      {row[-1][:150]}" for row in cursor.fetchall()), sep="\n")


def _report(name: str, seconds: float, target: float, note: str) -> bool:
    print(f"  {name:40} {seconds * 1000:7.0f} ms  {'met   ' if seconds < target else 'MISSED'}  {note}", flush=True)
    return seconds < target


async def _measure(home: Path, options: argparse.Namespace) -> bool:
    connection = await connect_to(embedded.up(home))
    client, space = Client(connection), await Space.of(connection.temporal, "")
    template, long = await _real_runs(client, options)
    began = time.process_time()
    for start in range(0, options.runs, 500):
        numbers = range(start, min(start + 500, options.runs))
        await space.write(partial(_write_copies, space, template, numbers, options.runs))
    print(f"  Recording a run took {(time.process_time() - began) / options.runs * 1000:.1f} ms of CPU.", flush=True)
    if space.database.open().dialect.name == "postgresql":  # Autovacuum would have done this over the days.
        await space.write(lambda connection: connection.exec_driver_sql("ANALYZE"))
    if options.plans:
        _print_plans(space)
    met = []
    async with _api(Client(connection)) as http:
        for name, (path, parameters) in _questions(options.runs).items():
            tries = [await _timed(http, path, parameters) for _ in range(options.tries)]
            rows = len(tries[-1][1])
            assert bool(rows) != name.endswith("never meet"), f"{name} gave {rows} rows"
            met.append(_report(name, statistics.median(each for each, _ in tries), PAGE_TARGET, f"{rows} rows"))
        seconds, run = await _timed(http, f"runs/{long}", {})
        met.append(
            _report("the first read of a long run", seconds, FIRST_READ_TARGET, f"{run['usage']['steps']} steps")
        )
    return all(met)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=100_000, help=f"closed runs, spread over {DAYS} days")
    parser.add_argument("--waiting", type=int, default=300, help="real runs that wait for an approval")
    parser.add_argument("--steps", type=int, default=300, help="steps of the long run")
    parser.add_argument("--tries", type=int, default=7, help="each figure is the median of this many")
    parser.add_argument("--databases", default="sqlite,postgres")
    parser.add_argument("--plans", action="store_true", help="print the query plans")
    options, met = parser.parse_args(), []
    # The server is detached, so a SIGTERM must unwind as Ctrl-C does, or it would be left running.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    structlog.configure(wrapper_class=structlog.make_filtering_bound_logger(logging.ERROR))
    for name in [name for name in os.environ if name.startswith(("SUREFOOT_", "TEMPORAL_"))]:
        del os.environ[name]
    for database in options.databases.split(","):
        print(f"{database}, {options.runs:,} runs", flush=True)
        with contextlib.ExitStack() as stack:
            home = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="surefoot-bench-")))
            url = stack.enter_context(postgres.running()).create_database() if database == "postgres" else ""
            os.environ.update(SUREFOOT_HOME=str(home), SUREFOOT_DATABASE_URL=url)
            stack.callback(embedded.down, home)
            met.append(asyncio.run(_measure(home, options)))
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
