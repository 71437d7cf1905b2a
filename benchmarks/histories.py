"""What a run has stored: its events in Temporal, across continue-as-new, or its checkpoints in LangGraph's file."""

import sqlite3
from collections.abc import AsyncGenerator
from contextlib import aclosing, closing
from pathlib import Path

from temporalio.api.history.v1 import HistoryEvent
from temporalio.client import Client

_CHECKPOINTS = """
    SELECT count(*), sum(length(checkpoint) + length(metadata) + (
        SELECT coalesce(sum(length(value)), 0) FROM writes AS w
        WHERE (w.thread_id, w.checkpoint_ns, w.checkpoint_id) = (c.thread_id, c.checkpoint_ns, c.checkpoint_id)))
    FROM (SELECT * FROM checkpoints WHERE thread_id = ? ORDER BY checkpoint_id LIMIT ?) AS c
"""


async def events(temporal: Client, run: str) -> AsyncGenerator[HistoryEvent]:
    latest = await temporal.get_workflow_handle(run).describe()
    execution = latest.raw_description.workflow_execution_info.first_run_id
    while execution:
        async for event in temporal.get_workflow_handle(run, run_id=execution).fetch_history_events():
            yield event
        execution = event.workflow_execution_continued_as_new_event_attributes.new_execution_run_id


async def bytes_until(temporal: Client, run: str, moments: list[float]) -> list[int]:
    totals = [0] * len(moments)
    async with aclosing(events(temporal, run)) as history:
        async for event in history:
            at, size = event.event_time.ToNanoseconds() / 1e9, event.ByteSize()
            if at > max(moments, default=0):
                break
            totals = [total + size * (at <= moment) for total, moment in zip(totals, moments, strict=True)]
    return totals


def checkpoint_bytes(home: Path, run: str, steps: int) -> int | None:
    """LangGraph makes two checkpoints to begin with, and two for each step. None if its file lacks any of them."""
    with closing(sqlite3.connect(home / "langgraph.db")) as database:
        count, size = database.execute(_CHECKPOINTS, (run, 2 + 2 * steps)).fetchone()
    return int(size) if count == 2 + 2 * steps else None
