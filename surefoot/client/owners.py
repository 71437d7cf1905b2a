"""Finds whose a workflow is, without replaying it."""

import contextlib
from collections import OrderedDict

from temporalio.client import Client as Temporal
from temporalio.client import WorkflowExecution
from temporalio.service import RPCError

from surefoot.client.chain import ignore_not_found, read_memo
from surefoot.core.restriction import RunOwner

_MAX_CACHED = 20_000


class Owners:
    def __init__(self, temporal: Temporal) -> None:
        self._temporal = temporal
        self._by_execution: OrderedDict[str, RunOwner] = OrderedDict()

    async def of(self, row: WorkflowExecution) -> RunOwner:
        """A workflow that cannot be decoded has an empty owner, which no restriction admits."""
        try:
            return await self.read(row)
        except RPCError:
            raise
        except Exception:  # A missing key, or another team's codec. The SDK raises several types.
            return RunOwner()

    async def read(self, row: WorkflowExecution) -> RunOwner:
        """Like `of`, but this raises an error for a workflow that cannot be decoded."""
        if row.run_id not in self._by_execution:
            self._by_execution[row.run_id] = (await read_memo(row)).owner or await self._from_input(row)
            if len(self._by_execution) > _MAX_CACHED:
                self._by_execution.popitem(last=False)
        return self._by_execution[row.run_id]

    async def _from_input(self, row: WorkflowExecution) -> RunOwner:
        """The memo has no owner in a run from 0.1, or in a run that another program has only just started."""
        events = self._temporal.get_workflow_handle(row.id, run_id=row.run_id).fetch_history_events(page_size=1)
        with ignore_not_found(), contextlib.suppress(StopAsyncIteration):
            payloads = (await anext(events)).workflow_execution_started_event_attributes.input.payloads
            return RunOwner.of_input(next(iter(await self._temporal.data_converter.decode(payloads[:1])), None))
        return RunOwner()
