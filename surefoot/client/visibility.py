"""Pages through Temporal's list of Surefoot workflows, filtered by the status attribute if the namespace has it."""

import base64
import contextlib
from collections.abc import AsyncGenerator
from dataclasses import dataclass

from temporalio.client import Client as Temporal
from temporalio.client import WorkflowExecution
from temporalio.service import RPCError, RPCStatusCode

from surefoot.core.base import Record, digest
from surefoot.core.errors import SurefootError
from surefoot.core.names import AGENT_NAME, STATUS_ATTRIBUTE, WORKFLOW, id_problem, run_of, scope_of, task_queue

_OPEN = 2.0**62


async def indexed(temporal: Temporal) -> bool:
    """Whether the namespace has the status attribute. A query can tell, even with no access to the operator API."""
    try:
        await temporal.count_workflows(f"{STATUS_ATTRIBUTE} = 'none'")
    except RPCError as error:
        if error.status in (RPCStatusCode.UNAVAILABLE, RPCStatusCode.DEADLINE_EXCEEDED):
            raise
        return False
    return True


class Cursor(Record):
    """Temporal's page token, and the sort key of the last row returned, since that row may leave the page."""

    token: str = ""
    after: tuple[float, float, str] | None = None

    def text(self) -> str:
        body = base64.urlsafe_b64encode(self.model_dump_json().encode()).decode()
        # Add a checksum: Temporal reports a damaged token as a server error, which the SDK retries for ten seconds.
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
    """The cursor for the rows after this one."""


class Visibility:
    def __init__(self, temporal: Temporal, scope: str) -> None:
        self._temporal = temporal
        self._scope = scope
        self._indexed = False

    async def indexed(self) -> bool:
        self._indexed = self._indexed or await indexed(self._temporal)
        return self._indexed

    async def may_have_status(self, status: str) -> str:
        """A query for workflows that may have this status. Those older than the attribute have no value for it."""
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
