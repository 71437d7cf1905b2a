"""Temporal's list of our workflows, narrowed by the search attribute where the namespace has it, and in pages."""

import base64
import contextlib
from collections.abc import AsyncGenerator
from dataclasses import dataclass

from temporalio.client import Client as Temporal
from temporalio.client import WorkflowExecution
from temporalio.service import RPCError, RPCStatusCode

from surefoot.core.base import Record, digest
from surefoot.core.errors import SurefootError
from surefoot.core.request import AGENT_NAME, STATUS_ATTRIBUTE, WORKFLOW, id_problem, run_of, scope_of, task_queue

_OPEN = 2.0**62


async def indexed(temporal: Temporal) -> bool:
    """Whether the namespace has the attribute. A query can tell even where the operator's API is closed to us."""
    try:
        await temporal.count_workflows(f"{STATUS_ATTRIBUTE} = 'none'")
    except RPCError as error:
        if error.status in (RPCStatusCode.UNAVAILABLE, RPCStatusCode.DEADLINE_EXCEEDED):
            raise
        return False
    return True


class Cursor(Record):
    """Temporal's token for a page, and the place of the last row taken from it, which may since have gone."""

    token: str = ""
    after: tuple[float, float, str] | None = None

    def text(self) -> str:
        body = base64.urlsafe_b64encode(self.model_dump_json().encode()).decode()
        # Temporal takes a damaged token for a fault of its own, and the SDK then retries for ten seconds.
        return digest(body)[:8] + body

    @classmethod
    def read(cls, text: str | None) -> "Cursor":
        if not text:
            return cls()
        with contextlib.suppress(ValueError):
            if text[:8] == digest(text[8:])[:8]:
                return cls.model_validate_json(base64.urlsafe_b64decode(text[8:]))
        raise SurefootError("That cursor is not one that this list gave. Start again with none.")


@dataclass(frozen=True)
class Row:
    workflow: WorkflowExecution
    cursor: Cursor
    """Leads to the rows after this one."""


class Visibility:
    def __init__(self, temporal: Temporal, scope: str) -> None:
        self._temporal = temporal
        self._scope = scope
        self._indexed = False

    async def indexed(self) -> bool:
        self._indexed = self._indexed or await indexed(self._temporal)
        return self._indexed

    async def maybe(self, status: str) -> str:
        """A condition that every workflow with this status meets. One from before the attribute has no value for it."""
        return f"({STATUS_ATTRIBUTE} = '{status}' OR {STATUS_ATTRIBUTE} IS NULL)" if await self.indexed() else ""

    async def count(self, agent: str, *conditions: str) -> int:
        return (await self._temporal.count_workflows(self._query(agent, conditions))).count

    async def rows(self, agent: str | None, *conditions: str, start: Cursor, size: int) -> AsyncGenerator[Row]:
        """Open workflows first, newest first, and then the most recently closed."""
        if agent is not None and not AGENT_NAME.fullmatch(agent):
            return
        token = base64.b64decode(start.token)
        pages = self._temporal.list_workflows(self._query(agent, conditions), next_page_token=token or None)
        while True:
            await pages.fetch_next_page(page_size=size)
            for row in pages.current_page or ():
                place = (
                    -row.close_time.timestamp() if row.close_time else -_OPEN,
                    -row.start_time.timestamp(),
                    row.run_id,
                )
                ours = scope_of(row.task_queue) == self._scope and not id_problem(run_of(row.id))
                if ours and (start.after is None or place > start.after):
                    yield Row(row, Cursor(token=base64.b64encode(token).decode(), after=place))
            if not (token := pages.next_page_token or b""):
                return
            size = min(size * 4, 1000)

    def _query(self, agent: str | None, conditions: tuple[str, ...]) -> str:
        queue = f"TaskQueue = '{task_queue(agent, self._scope)}'" if agent else ""
        return " AND ".join(filter(None, [f"WorkflowType = '{WORKFLOW}'", queue, *conditions]))
