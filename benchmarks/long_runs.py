"""How far a run gets, what it has stored by then, and what it has sent the model.

Nothing here is timed, so Surefoot runs beside the peers, who go one at a time. Its runs are also made harder: the
worker is killed halfway, and at the end the write of the first step is rolled back.
"""

import asyncio
import contextlib
import time
from argparse import Namespace
from collections.abc import Sequence

from temporalio.service import RPCError

from benchmarks import histories, targets
from benchmarks.arena import Arena, Broken, Worker, kill, megabytes
from benchmarks.job import FINISHED, Job, ask_mock
from benchmarks.results import OURS, Results

_STALL = 20


async def measure(arena: Arena, results: Results, options: Namespace) -> None:
    async def lane(names: list[str]) -> None:
        for row, steps, size in (("long", options.long_steps, 2000), ("heavy", options.heavy_steps, 100_000)):
            for name in names if row in options.only else ():
                with results.attempting(f"{row} run of {name}"):
                    job = arena.job(name, steps, size=size, writes=1)
                    await _run(arena, results, options, name, job, row == "long")

    await asyncio.gather(*(lane([n for n in options.contestants if n in side]) for side in ([OURS], targets.PEERS)))


async def _run(arena: Arena, results: Results, options: Namespace, name: str, job: Job, long: bool) -> None:
    marks = [mark for mark in options.marks if long and mark <= job.steps]
    worker = await Worker.start(arena, name, options.peers)
    answer, killed, reached, peak, note = worker.play(job), False, 0, 0.0, ""
    began = moved = told = time.monotonic()
    try:
        while not note and not (await asyncio.wait([answer], timeout=0.25))[0]:
            now, seen, peak = time.monotonic(), (await arena.tally(job.run))["seen"], max(peak, megabytes(worker.usage))
            moved, reached = now if seen > reached else moved, seen
            # A peer gets longer to reach the last mark, since the comparison needs its figure.
            patience = options.patience * ((3 if reached < max(marks, default=0) else 1) if long else 0.5)
            if now - told > 20:
                told = now
                results.say(f"{name} is at step {reached} of {job.steps}")
            if name == OURS and not killed and reached >= job.steps // 2:
                await kill(worker.process)
                worker, killed = await Worker.start(arena, name, options.peers), True
                answer = worker.play(job, resume=True)
            elif now - moved > _STALL * (6 if name == OURS else 1):
                note = f"hangs{await _last_failure(arena, name, job)}"
            elif name != OURS and now - began > patience and now - moved < _STALL / 4:
                note = f"still going when stopped, after {now - began:.0f} s"
        if not note and answer.result() == FINISHED:
            await arena.check(job, FINISHED)
            note = "finishes across a kill -9" if killed else "finishes"
            if name == OURS:
                with results.attempting(f"rolling back {job.run}"):
                    await _roll_back(arena, job)
                    note += ", and rolls back"
        note = note or f"dies ({answer.result()})"
    finally:
        await kill(worker.process)
        if name != "langgraph":
            with contextlib.suppress(RPCError):
                await arena.temporal.get_workflow_handle(job.run).terminate()
    reached = (await arena.tally(job.run))["seen"]
    if name == OURS and not note.startswith("finishes"):
        results.errors.append(f"{job.goal} {note}")
        reached = min(reached, job.steps - 1)
    results.add(targets.LONGEST if long else targets.HEAVIEST, name, reached, note)
    if long:
        results.add(targets.PEAK, name, peak)
    await _record_marks(arena, results, name, job, marks)


async def _record_marks(arena: Arena, results: Results, name: str, job: Job, marks: list[int]) -> None:
    passed = {mark: seen for mark in marks if (seen := await ask_mock(arena.mock, f"/seen/{job.run}/{mark}"))}
    sizes: Sequence[int | None]
    if name == "langgraph":
        sizes = [await asyncio.to_thread(histories.checkpoint_bytes, arena.home, job.run, mark) for mark in passed]
    else:
        sizes = await histories.bytes_until(arena.temporal, job.run, [at for at, _ in passed.values()])
    stored = dict(zip(passed, sizes, strict=True))
    for measure, sized in (
        (targets.HISTORY, stored),
        (targets.SENT, {mark: sent for mark, (_, sent) in passed.items()}),
    ):
        for mark in marks:
            size, missing = sized.get(mark), "not all saved" if mark in passed else "not reached"
            results.add(measure.format(mark), name, size and size / 1e6, "" if size else missing)


async def _roll_back(arena: Arena, job: Job) -> None:
    await arena.client.rollback(job.run)
    run = await arena.client.wait(job.run, timeout=180)
    states, ledger = [effect.state for effect in run.effects], (await arena.tally(job.run))["writes"]
    if (states, ledger) != (["undone"], {"1": 0}):
        raise Broken(f"After the rollback of {job.goal}, its effects are {states} and the ledger has {ledger}")


async def _last_failure(arena: Arena, name: str, job: Job) -> str:
    if name == "langgraph":
        return ""
    handle = arena.temporal.get_workflow_handle(job.run)
    messages = [each.last_failure.message for each in (await handle.describe()).raw_description.pending_activities]
    messages += [e.workflow_task_failed_event_attributes.failure.message async for e in handle.fetch_history_events()]
    return next((f" ({message[:100]})" for message in reversed(messages) if message), "")
