"""Scheduled runs, built on Temporal Schedules."""

import asyncio
import contextlib
import re
import uuid
from datetime import UTC, datetime, timedelta

import structlog
from temporalio import client as temporal_client
from temporalio.client import Client as Temporal
from temporalio.client import ScheduleActionStartWorkflow, ScheduleDescription, ScheduleOverlapPolicy
from temporalio.service import RPCError, RPCStatusCode

from surefoot.client.chain import ignore_not_found, read_memo
from surefoot.client.daylight_saving import clock_change_warnings
from surefoot.client.reader import Reader
from surefoot.client.recurrence import CRON_FORM, by_cron, by_interval, interval_of, zone_named
from surefoot.client.workers import count_workers
from surefoot.core.base import Record, digest
from surefoot.core.durations import format_duration
from surefoot.core.errors import SurefootError
from surefoot.core.memo import MEMO, markdown_literal, memo_for
from surefoot.core.names import WORKFLOW, agent_of, scope_of, task_queue
from surefoot.core.request import Request
from surefoot.core.restriction import Restriction, RunOwner
from surefoot.core.run_outcomes import Status

_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,99}")
_MAX_SHOWN = 5
_LIST_LAG_SECONDS = 5

log = structlog.get_logger("surefoot")


class When(Record):
    """The timing as the user wrote it. It is kept in the memo, because the server stores only its parsed form."""

    cron: str | None = None
    every: str | None = None
    timezone: str


class ScheduledRun(Record):
    id: str
    started_at: datetime
    status: Status


class Schedule(When):
    """A request that Temporal starts as a new run by the clock."""

    id: str
    agent: str
    goal: str
    tenant: str | None = None
    paused: bool
    next_times: list[datetime]
    """Empty while it is paused."""
    recent_runs: list[ScheduledRun]
    """The latest runs, newest first."""
    missed: int
    """How many runs were skipped because the server was down."""
    workers: int
    """How many workers serve its agent. With none, its runs start and then wait."""
    warnings: list[str] = []
    """A warning for each of its times that daylight saving time will skip or repeat."""


class Schedules:
    def __init__(self, temporal: Temporal, reader: Reader, scope: str, restriction: Restriction) -> None:
        self._restriction = restriction
        self._temporal = temporal
        self._reader = reader
        self._scope = scope

    async def add(
        self,
        id: str | None,
        agent: str,
        request: Request,
        cron: str | None,
        every: str | float | timedelta | None,
        timezone: str,
    ) -> Schedule:
        if cron is not None and every is None:
            when = When(cron=" ".join(cron.split()), timezone=timezone)
            spec, grace = by_cron(when.cron or "", timezone)
        elif every is not None and cron is None:
            when = When(every=format_duration(interval_of(every)), timezone=timezone)
            spec, grace = by_interval(interval_of(every), timezone)
        else:
            raise SurefootError("Say when it runs, with one of cron and every.")
        body = request.model_dump(mode="json", exclude_defaults=True)
        if id is None:
            stem = agent[:40] if _NAME.fullmatch(agent) else "schedule"
            id = f"{stem}-{digest(agent, body, when.model_dump())[:8]}"
        if not _NAME.fullmatch(id):
            raise SurefootError(
                f"{id!r} cannot name a schedule. Use up to 100 ASCII letters, digits, '_', '.' and '-'."
            )
        action = ScheduleActionStartWorkflow(
            WORKFLOW,
            body,
            id=self._prefix(id),
            task_queue=task_queue(agent, self._scope),
            memo={MEMO: memo_for(request.goal, RunOwner.of(request))},
            static_summary=markdown_literal(request.goal, 180),
        )
        # With Temporal's defaults, a run that waits for a person blocks later runs, and a year of missed runs starts.
        policy = temporal_client.SchedulePolicy(overlap=ScheduleOverlapPolicy.ALLOW_ALL, catchup_window=grace)
        try:
            handle = await self._temporal.create_schedule(
                self._key(id), temporal_client.Schedule(action, spec, policy), memo={MEMO: when}
            )
        except temporal_client.ScheduleAlreadyRunningError:
            known = await self._find(id)
            if known and (await self._definition(known), await _when(known)) == ((agent, request), when):
                return await self._added(id, known)
            raise SurefootError(f"Another schedule is named {id!r}. Remove it first, or choose another id.") from None
        except RPCError as error:
            if error.status == RPCStatusCode.INVALID_ARGUMENT and cron and "spec" in error.message:
                cause = error.message.removeprefix("Invalid schedule spec: ")
                raise SurefootError(f"The cron expression {cron!r} is not valid: {cause}. {CRON_FORM}") from None
            raise
        described = await handle.describe()
        if not described.info.next_action_times:
            await handle.delete()
            raise SurefootError(f"The cron expression {cron!r} names no date that exists. Check its day and month.")
        with contextlib.suppress(TimeoutError):
            # The server's list lags. Wait for it, so that a caller who lists next sees the schedule.
            async with asyncio.timeout(_LIST_LAG_SECONDS):
                while id not in await self._ids():
                    await asyncio.sleep(0.1)
        return await self._added(id, described)

    async def all(self) -> list[Schedule]:
        return [await self._view(id, described) for id in await self._ids() if (described := await self._find(id))]

    async def set_paused(self, id: str, paused: bool) -> Schedule:
        handle = self._temporal.get_schedule_handle((await self._known(id)).id)
        await (handle.pause() if paused else handle.unpause())
        return await self._view(id, await self._known(id))

    async def remove(self, id: str) -> None:
        await self._temporal.get_schedule_handle((await self._known(id)).id).delete()

    async def extra_run(self, id: str) -> tuple[str, str, Request]:
        """The id, agent and request of a manual run. Temporal's trigger would merge two runs in the same second."""
        agent, request = await self._definition(await self._known(id))
        return f"{self._prefix(id)}-manual-{uuid.uuid4().hex[:12]}", agent, request

    def _key(self, id: str) -> str:
        return f"{id}/{self._scope}" if self._scope else id

    def _prefix(self, id: str) -> str:
        return f"{id}@{digest(self._scope)[:8]}" if self._scope else id

    async def _ids(self) -> list[str]:
        keys = [row.id async for row in await self._temporal.list_schedules()]
        return sorted({id for key in keys if self._key(id := key.partition("/")[0]) == key})

    async def _find(self, id: str) -> ScheduleDescription | None:
        """Return None also for another program's schedule, which must be left alone."""
        if not _NAME.fullmatch(id):
            return None
        with ignore_not_found():
            described = await self._temporal.get_schedule_handle(self._key(id)).describe()
            action = _action(described)
            ours = action.workflow == WORKFLOW and MEMO in described.raw_description.memo.fields
            if ours and scope_of(action.task_queue) == self._scope and await self._admits(described):
                return described
        return None

    async def _admits(self, described: ScheduleDescription) -> bool:
        return not self._restriction or self._restriction.admits(RunOwner.of((await self._definition(described))[1]))

    async def _known(self, id: str) -> ScheduleDescription:
        if described := await self._find(id):
            return described
        raise SurefootError(f"There is no schedule {id!r}. `surefoot schedule list` shows those on this server.")

    async def _definition(self, described: ScheduleDescription) -> tuple[str, Request]:
        action = _action(described)
        (request,) = await self._temporal.data_converter.decode(action.args, [Request])
        return agent_of(action.task_queue), request

    async def _added(self, id: str, described: ScheduleDescription) -> Schedule:
        schedule = await self._view(id, described)
        for warning in schedule.warnings:
            log.warning("schedule_meets_clock_change", schedule=id, cause=warning)
        return schedule

    async def _view(self, id: str, described: ScheduleDescription) -> Schedule:
        agent, request = await self._definition(described)
        paused, when = described.schedule.state.paused, await _when(described)
        calendars = described.schedule.spec.calendars
        return Schedule(
            **dict(when),
            id=id,
            agent=agent,
            goal=request.goal,
            tenant=request.tenant,
            paused=paused,
            next_times=[] if paused else list(described.info.next_action_times[:_MAX_SHOWN]),
            recent_runs=await self._recent(id, described),
            missed=described.info.num_actions_missed_catchup_window,
            workers=(await count_workers(self._temporal, self._scope, [agent]))[agent],
            warnings=clock_change_warnings(calendars, zone_named(when.timezone), datetime.now(UTC)),
        )

    async def _recent(self, id: str, described: ScheduleDescription) -> list[ScheduledRun]:
        started = {
            each.action.workflow_id: each.started_at
            for each in described.info.recent_actions
            if isinstance(each.action, temporal_client.ScheduleActionExecutionStartWorkflow)
        }
        prefix = f"{self._prefix(id)}-manual-"
        async for row in self._temporal.list_workflows(f"WorkflowId STARTS_WITH '{prefix}'", limit=1000):
            if re.fullmatch("[0-9a-f]{12}", row.id.removeprefix(prefix)) and row.start_time > described.info.created_at:
                started[row.id] = min(row.start_time, started.get(row.id, row.start_time))
        runs = []
        for run in sorted(started, key=started.__getitem__, reverse=True)[:_MAX_SHOWN]:
            with contextlib.suppress(SurefootError):  # Retention has deleted it.
                latest = await self._reader.newest(run)
                memo = await read_memo(latest)
                terminated = latest.close_time and memo.status in ("running", "needs_human")
                runs.append(
                    ScheduledRun(id=run, started_at=started[run], status="stopped" if terminated else memo.status)
                )
        return runs


def _action(described: ScheduleDescription) -> ScheduleActionStartWorkflow:
    assert isinstance(described.schedule.action, ScheduleActionStartWorkflow)
    return described.schedule.action


async def _when(described: ScheduleDescription) -> When:
    return await described.memo_value(MEMO, type_hint=When)
