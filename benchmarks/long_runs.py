"""Long runs across a kill -9 of their worker: history, worker memory, and a rollback of the write from step 1.

python -m benchmarks.long_runs [STEPSxBYTES ...]
"""

import asyncio
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

from surefoot import Agent, Budget, Client, tool
from surefoot.contracts.packet import head_bytes, turn_bytes
from surefoot.models import Packet, Reply, propose
from surefoot.server import embedded
from surefoot.server.connection import connect_to


@tool(risk="low")
def mark(path: str) -> None:
    """Make a file."""
    Path(path).touch(exist_ok=False)


@mark.undo
def unmark(path: str) -> None:
    Path(path).unlink()


@tool(effect="read")
def page(number: int, size: int) -> str:
    """Read a page."""
    return f"{number:07} " * (size // 8)


def rules(packet: Packet) -> Reply:
    job = packet.input
    with Path(job["log"]).open("a") as log:
        log.write(f"{packet.step} {head_bytes(packet) + sum(map(turn_bytes, packet.turns))}\n")
    if packet.step == 1:
        return Reply(calls=[propose("mark", "First.", path=job["mark"])])
    if packet.step < job["steps"]:
        return Reply(calls=[propose("page", "Next.", number=packet.step, size=job["size"])])
    return Reply(text="Read them all.")


agent = Agent("long", tools=[mark, page], rules=rules, budget=Budget(steps=100_000))


async def measure(client: Client, home: Path, steps: int, size: int) -> str:
    log, marked = home / f"{steps}x{size}.log", home / f"{steps}x{size}.mark"
    log.touch()
    worker, killed, peak = _worker(home), False, 0
    try:
        job = {"steps": steps, "size": size, "log": str(log), "mark": str(marked)}
        run, began = await client.start("long", "Read every page", input=job), time.monotonic()
        handle = client._temporal.get_workflow_handle(run.id)
        result = asyncio.create_task(handle.result())
        while not (await asyncio.wait([result], timeout=0.25))[0]:
            peak = max(peak, psutil.Process(worker.pid).memory_info().rss)
            if not killed and log.read_text().count("\n") >= steps // 2:
                worker.kill()
                worker.wait()
                worker, killed = _worker(home), True
        took, status = time.monotonic() - began, result.result()["status"]
        executions = [row async for row in client._temporal.list_workflows(f"WorkflowId = '{run.id}'")]
        histories = [
            await client._temporal.get_workflow_handle(run.id, run_id=row.run_id).fetch_history() for row in executions
        ]
        stood = marked.exists()
        await client.rollback(run)
        undone = [effect.state for effect in (await client.wait(run)).effects] == ["undone"] and not marked.exists()
    finally:
        worker.kill()
        worker.wait()
    if not (status == "ok" and killed and stood and undone):
        raise SystemExit(f"{steps}x{size}: status {status}, killed {killed}, written {stood}, undone {undone}")
    events = [event for history in histories for event in history.events]
    total = sum(event.ByteSize() for event in events)
    sent = sum(int(line.split()[1]) for line in log.read_text().splitlines())
    cells = [
        f"{steps:,}",
        f"{size:,}",
        f"{took:.0f}",
        len(histories) - 1,
        f"{total / 1e6:.2f}",
        f"{total / steps / 1e3:.1f}",
    ]
    cells += [f"{len(events) / steps:.1f}", f"{peak / 1e6:.0f}", f"{sent / 1e6:.1f}"]
    return f"| {' | '.join(map(str, cells))} |"


def _worker(home: Path) -> subprocess.Popen[bytes]:
    env = {name: value for name, value in os.environ.items() if not name.startswith(("TEMPORAL_", "SUREFOOT_"))}
    command = [sys.executable, "worker.py", "benchmarks.long_runs:agent"]
    with (home / "worker.log").open("ab") as output:
        return subprocess.Popen(command, env=env | {"SUREFOOT_HOME": str(home)}, stderr=output)


async def main(sizes: list[str]) -> None:
    with tempfile.TemporaryDirectory() as folder:
        home = Path(folder)
        try:
            client = Client(await connect_to(embedded.up(home), home))
            print("| Steps | Result bytes | Seconds | Rollovers | History MB |", end="")
            print(" KB a step | Events a step | Worker MB | Packets MB |")
            print("|---" * 9 + "|")
            for each in sizes:
                steps, size = map(int, each.split("x"))
                print(await measure(client, home, steps, size), flush=True)
        finally:
            embedded.down(home)


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1:] or ["50x2000", "200x2000", "500x2000", "1000x2000", "200x100000"]))
