"""One server, one mock, and a worker process for each contestant, all in a folder that is thrown away."""

import asyncio
import contextlib
import itertools
import json
import os
import shutil
import signal
import sys
import sysconfig
import tempfile
import time
from asyncio.subprocess import PIPE, Process
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from pathlib import Path
from typing import Any

import psutil

from benchmarks.job import FINISHED, Job, ask_mock
from surefoot import Client
from surefoot.client.client import internals
from surefoot.server import embedded
from surefoot.server.connection import connect_to

ROOT = Path(__file__).parent.parent
SUREFOOT = str(Path(sys.executable).with_name("surefoot"))
MODULES = {
    "surefoot": "ours",
    "floor": "floor",
    "floor-exact": "floor_exact",
    "pydantic-ai": "peer_pydantic_ai",
    "pydantic-ai-can": "peer_pydantic_ai",
    "openai-agents": "peer_openai_agents",
    "langgraph": "peer_langgraph",
}

# No setting of the user's may send a contestant to another server, or turn on its tracing.
_FOREIGN = ("TEMPORAL_", "SUREFOOT_", "OPENAI_", "OTEL_", "LANGSMITH_", "LANGCHAIN_", "LOGFIRE_")


class Broken(Exception):
    """A run did not do its job, so no figure may be taken from it."""


class Arena:
    def __init__(self, home: Path, client: Client, address: str, out: Path) -> None:
        self.home, self.client, self.out = home, client, out
        self.temporal = internals(client).temporal
        self.mock = ""
        self._processes: list[Process] = []
        self._numbers = itertools.count(1)
        self._env = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith(_FOREIGN) and not name.lower().endswith("_proxy")
        } | {"SUREFOOT_HOME": str(home), "PYTHONPATH": str(ROOT), "BENCH_TEMPORAL": address}

    async def spawn(self, name: str, *command: str, **env: str) -> Process:
        with (self.out / f"{name}.log").open("ab") as log:
            process = await asyncio.create_subprocess_exec(
                *command,
                stdin=PIPE,
                stdout=PIPE,
                stderr=log,
                cwd=self.home,
                env=self._env | {"BENCH_MOCK": self.mock} | env,
            )
        self._processes.append(process)
        return process

    async def first_line(self, name: str, process: Process) -> str:
        assert process.stdout
        if line := await asyncio.wait_for(process.stdout.readline(), 120):
            return line.decode().strip()
        raise Broken(f"{name} did not start: see {self.out / name}.log")

    async def command(self, *words: str) -> tuple[float, bytes]:
        """The seconds that a `surefoot` command takes, and what it prints."""
        began = time.perf_counter()
        process = await self.spawn("commands", SUREFOOT, *words)
        printed, _ = await process.communicate()
        if process.returncode:
            raise Broken(f"`surefoot {' '.join(words)}` failed: see {self.out}/commands.log")
        return time.perf_counter() - began, printed

    async def serve(self, agent: str, **env: str) -> Process:
        """The real `surefoot worker`, for one of the agents in desk.py, once it is ready."""
        log = self.out / f"{agent}.log"
        log.unlink(missing_ok=True)
        command = SUREFOOT, "worker", f"benchmarks.desk:{agent}"
        process = await self.spawn(agent, *command, BENCH_CONTESTANT="surefoot", **env)

        async def ready() -> bool:
            if process.returncode is not None:
                raise Broken(f"The worker did not start: {log.read_text()[-300:]}")
            return '"ready"' in log.read_text()

        await until("the worker to be ready", 120, ready)
        return process

    def job(self, contestant: str, steps: int, **rest: Any) -> Job:
        return Job(f"{contestant}-{next(self._numbers)}", steps, **rest)

    async def tally(self, run: str) -> Any:
        return await ask_mock(self.mock, f"/tally/{run}")

    async def check(self, job: Job, answer: str) -> None:
        """The model was shown the result of every step, and the ledger has each write once."""
        tally = await self.tally(job.run)
        writes = list(tally["writes"].values())
        if (answer, tally["seen"], writes) != (FINISHED, job.steps, [1] * job.writes):
            raise Broken(f"{job.goal} did {tally['seen']} steps and {sum(writes)} writes, and answered {answer!r}")

    async def close(self) -> None:
        for process in self._processes:
            await kill(process)


@contextlib.asynccontextmanager
async def opened(out: Path) -> AsyncIterator[Arena]:
    out.mkdir(parents=True, exist_ok=True)
    task = asyncio.current_task()
    assert task
    # The server is detached, so a SIGTERM must unwind as Ctrl-C does, or it would be left running.
    if signal.getsignal(signal.SIGTERM) == signal.SIG_DFL:  # An arena inside another leaves that to the outer one.
        signal.signal(signal.SIGTERM, lambda *_: task.get_loop().call_soon_threadsafe(task.cancel))
    with tempfile.TemporaryDirectory(prefix="surefoot-bench-") as folder:
        home = Path(folder)
        try:
            server = embedded.up(home)
            arena = Arena(home, Client(await connect_to(server, home)), server.address, out.absolute())
            async with contextlib.AsyncExitStack() as stack:
                stack.push_async_callback(arena.close)
                mock = await arena.spawn("mock", sys.executable, "-m", "benchmarks.mock")
                arena.mock = await arena.first_line("mock", mock)
                yield arena
        finally:
            embedded.down(home)


async def kill(process: Process) -> None:
    """kill -9, and its children too: a profiler is its worker's parent."""
    if process.returncode is None:
        with contextlib.suppress(psutil.NoSuchProcess):
            parent = psutil.Process(process.pid)
            for each in (*parent.children(), parent):
                each.kill()
    await process.wait()


async def until(what: str, seconds: float, condition: Callable[[], Awaitable[object]], pause: float = 0.2) -> None:
    deadline = time.monotonic() + seconds
    while not await condition():
        if time.monotonic() > deadline:
            raise Broken(f"Waited {seconds:g} s for {what}")
        await asyncio.sleep(pause)


class Worker:
    """A contestant's process. It starts its own runs, which eager start needs."""

    def __init__(self, process: Process, pid: int) -> None:
        self.process = process
        self.usage = psutil.Process(pid)
        self._answers: dict[str, asyncio.Future[str]] = {}
        self._listening = asyncio.create_task(self._listen())

    @classmethod
    async def start(
        cls, arena: Arena, name: str, peers: Path, profiler: str | None = None, *, guarded: bool = False
    ) -> "Worker":
        python = str(peers.absolute() / "bin/python") if MODULES[name].startswith("peer_") else sys.executable
        command = [*_profiled(python, profiler, arena.out), "-m", "benchmarks.contestants", MODULES[name]]
        surefoot = {"BENCH_SUREFOOT": sysconfig.get_path("purelib")} if guarded else {}
        process = await arena.spawn(name, *command, BENCH_CONTESTANT=name, **surefoot)
        while not (pid := await arena.first_line(name, process)).isdigit():
            pass
        return cls(process, int(pid))

    def play(self, job: Job, *, resume: bool = False) -> asyncio.Future[str]:
        assert self.process.stdin
        answer = self._answers[job.run] = asyncio.get_running_loop().create_future()
        self.process.stdin.write(json.dumps([job.run, None if resume else job.goal]).encode() + b"\n")
        return answer

    def cpu(self) -> float:
        return sum(self.usage.cpu_times()[:2])

    async def stop(self) -> None:
        """In good order, so that a profiler writes its file."""
        assert self.process.stdin
        self.process.stdin.close()
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self.process.wait(), 15)
        await kill(self.process)

    async def _listen(self) -> None:
        assert self.process.stdout
        async for line in self.process.stdout:
            if line.startswith(b"["):
                run, answer = json.loads(line)
                if not (waiting := self._answers.pop(run)).done():
                    waiting.set_result(answer)
        for waiting in self._answers.values():
            if not waiting.done():
                waiting.set_result("The worker died.")


def megabytes(process: psutil.Process) -> float:
    return process.memory_info().rss / 1e6


def _profiled(python: str, profiler: str | None, out: Path) -> Sequence[str]:
    if profiler == "cprofile":
        return [python, "-m", "cProfile", "-o", str(out / "surefoot.prof")]
    if profiler == "py-spy":
        if not (spy := shutil.which("py-spy", path=Path(python).parent) or shutil.which("py-spy")):
            raise Broken("py-spy is not installed. Try: .venv/bin/pip install py-spy")
        stacks = str(out / "surefoot.stacks")
        return [spy, "record", "--gil", "--nonblocking", "--rate", "200", "--format", "raw", "-o", stacks, "--", python]
    return [python]
