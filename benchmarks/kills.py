"""kill -9 of a worker that holds runs: some in a model call, and the rest after a write that was not acknowledged."""

import asyncio
import time
from argparse import Namespace

from benchmarks import targets
from benchmarks.arena import Arena, Broken, Worker, kill, until
from benchmarks.job import FINISHED, Job
from benchmarks.results import OURS, Results

# What the tools `write` and `write_other` are, for each contestant.
_ON_TEMPORAL = {"write": "default retries", "write_other": "one attempt"}
_SETTINGS = {
    OURS: {"write": "reconcile hook", "write_other": "no hook"},
    "pydantic-ai": _ON_TEMPORAL,
    "openai-agents": _ON_TEMPORAL,
    "langgraph": {"write": "default"},
}
# Recovery counts from a call's last heartbeat. So the model calls begin at different times, and the kill falls at
# every point between two heartbeats, as a real crash would.
_THINKING, _APART_SECONDS = 16, 0.5


async def measure(arena: Arena, results: Results, options: Namespace) -> None:
    for name in (name for name in options.contestants if name in _SETTINGS):
        with results.attempting(f"killing {name}"):
            await _kill(arena, results, options, name, guarded=False)
        if name != OURS:
            with results.attempting(f"killing {name} with a guard in it"):
                await _kill(arena, results, options, name, guarded=True)


async def _kill(arena: Arena, results: Results, options: Namespace, name: str, *, guarded: bool) -> None:
    settings = {"write": "reconcile hook"} if guarded else _SETTINGS[name]
    thinking = [] if guarded else [arena.job(name, 2, hold="model") for _ in range(_THINKING)]
    writing = {
        writer: [arena.job(name, 1, writes=1, writer=writer, hold="write") for _ in range(options.kills)]
        for writer in settings
    }
    jobs = [*thinking, *(job for group in writing.values() for job in group)]

    async def held() -> bool:
        return all([(await arena.tally(job.run))["held"] for job in jobs])

    doomed = await Worker.start(arena, name, options.peers, guarded=guarded)
    for job in thinking:
        doomed.play(job)
        await asyncio.sleep(_APART_SECONDS)
    for job in jobs[len(thinking) :]:
        doomed.play(job)
    await until("each run to be held", 60, held)
    # Started only now, so that every run is the doomed worker's.
    heir = await Worker.start(arena, name, options.peers, guarded=guarded)
    try:
        early = [
            job.run for job in jobs if (t := await arena.tally(job.run))["resumed"] or sum(t["writes"].values()) > 1
        ]
        killed = time.time()
        await kill(doomed.process)
        if early:
            raise Broken(f"{early} went on before the kill. The machine is too busy")
        async with asyncio.timeout(180):
            answers = dict(zip(jobs, await asyncio.gather(*(heir.play(job, resume=True) for job in jobs)), strict=True))
    finally:
        await kill(heir.process)
    for job in thinking:
        await arena.check(job, answers[job])
        seconds = (await arena.tally(job.run))["resumed"] - killed
        if name == "langgraph":
            results.add(targets.RECOVERY, name, None, "only when a caller resumes it")
        else:
            results.add(targets.RECOVERY, name, seconds)
    for writer, group in writing.items():
        suffix = targets.GUARDED if guarded else "" if writer == "write" else targets.OTHER
        await _count(arena, results, name, suffix, settings[writer], {job: answers[job] for job in group})


async def _count(arena: Arena, results: Results, name: str, suffix: str, setting: str, answers: dict[Job, str]) -> None:
    duplicates = failed = asked = 0
    for job, answer in answers.items():
        tally = await arena.tally(job.run)
        duplicates += tally["writes"]["1"] - 1
        asked += answer == "needs_human"
        failed += tally["told_failed"] or answer not in (FINISHED, "needs_human")
    results.say(f"{name} answered {set(answers.values())}")
    note = f"of {len(answers)}, {setting}"
    results.add(targets.DUPLICATES + suffix, name, duplicates, note)
    results.add(targets.FAILED + suffix, name, failed, f"{note}; {asked} ask a person" if asked else note)
