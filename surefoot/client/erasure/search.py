"""Finds the workflows, schedules and memories of one user."""

import asyncio
from collections import defaultdict
from dataclasses import dataclass, field

from google.protobuf.wrappers_pb2 import BytesValue
from temporalio.api.schedule.v1 import Schedule
from temporalio.client import Client as Temporal
from temporalio.client import WorkflowExecution
from temporalio.service import RPCError

from surefoot.client.chain import ignore_not_found, number_of
from surefoot.client.owners import Owners
from surefoot.client.record import erasing
from surefoot.client.record.space import Space
from surefoot.core.base import Record
from surefoot.core.memory import Owner, agent_and_tenant
from surefoot.core.names import WORKFLOW, run_of, scope_of
from surefoot.core.restriction import Restriction, RunOwner
from surefoot.memory.store import SqlMemory

_SCHEDULERS = "TemporalNamespaceDivision = 'TemporalScheduler'"


class Execution(Record):
    workflow: str
    id: str


@dataclass
class Found:
    runs: defaultdict[str, list[Execution]] = field(default_factory=lambda: defaultdict(list))
    schedules: list[str] = field(default_factory=list)
    """Temporal's ids of the schedules."""
    schedulers: list[Execution] = field(default_factory=list)
    """Temporal runs each schedule as a workflow, whose history holds the request even after the schedule's removal."""
    tenants: set[str | None] = field(default_factory=set)
    memories: int = 0
    unreadable: int = 0

    def is_empty(self) -> bool:
        return not (self.runs or self.schedules or self.schedulers or self.memories)

    def last_workflow(self, run: str) -> str:
        return max((each.workflow for each in self.runs[run]), key=number_of, default=run)


class Search:
    def __init__(self, temporal: Temporal, scope: str, subject: Restriction, memory: SqlMemory) -> None:
        self._memory = memory
        self._temporal = temporal
        self._scope = scope
        self._subject = subject
        self._owners = Owners(temporal)

    async def find(self) -> Found:
        found = Found()
        # Start with the open workflows. One that closes between two pages changes place, and could be missed.
        for status in ("= 'Running'", "!= 'Running'"):
            async for row in self._temporal.list_workflows(f"WorkflowType = '{WORKFLOW}' AND ExecutionStatus {status}"):
                if self._in_scope(row.task_queue):
                    await self._add_run(found, row)
        await self._add_recorded(found)
        async for listed in await self._temporal.list_schedules():
            with ignore_not_found():
                described = await self._temporal.get_schedule_handle(listed.id).describe()
                if await self._is_subjects(found, described.raw_description.schedule):
                    found.schedules.append(listed.id)
        async for row in self._temporal.list_workflows(_SCHEDULERS):
            with ignore_not_found():
                if await self._is_subjects(found, await self._schedule_of(row)):
                    found.schedulers.append(Execution(workflow=row.id, id=row.run_id))
        for owner in await asyncio.to_thread(self.memory_owners):
            found.memories += await asyncio.to_thread(self._memory.count, owner)
            found.tenants.add(agent_and_tenant(owner)[1])
        return found

    def memory_owners(self) -> list[Owner]:
        return [
            owner
            for owner in self._memory.owners()
            if self._subject.admits(RunOwner(tenant=agent_and_tenant(owner)[1], user=owner.user))
        ]

    def _in_scope(self, queue: str) -> bool:
        """A fork with stubs has a scope of its own, so a client with no scope covers every scope."""
        return self._scope in ("", scope_of(queue))

    async def _add_recorded(self, found: Found) -> None:
        """The record also has the runs that Temporal's retention has deleted."""
        space = await Space.of(self._temporal, self._scope)
        tenants, unreadable = await space.read(lambda connection: erasing.runs_of(connection, space, self._subject))
        found.unreadable += unreadable
        for run, tenant in tenants.items():
            found.runs.setdefault(run, [])
            found.tenants.add(tenant)

    async def _add_run(self, found: Found, row: WorkflowExecution) -> None:
        try:
            owner = await self._owners.read(row)
        except RPCError:
            raise
        except Exception:  # A missing key, or another team's codec. The SDK raises several types.
            found.unreadable += 1
            return
        if self._subject.admits(owner):
            found.runs[run_of(row.id)].append(Execution(workflow=row.id, id=row.run_id))
            found.tenants.add(owner.tenant)

    async def _is_subjects(self, found: Found, schedule: Schedule) -> bool:
        action = schedule.action.start_workflow
        if action.workflow_type.name != WORKFLOW or not self._in_scope(action.task_queue.name):
            return False
        try:
            (request,) = await self._temporal.data_converter.decode(action.input.payloads)
        except Exception:
            found.unreadable += 1
            return False
        if admitted := self._subject.admits(owner := RunOwner.of_input(request)):
            found.tenants.add(owner.tenant)
        return admitted

    async def _schedule_of(self, row: WorkflowExecution) -> Schedule:
        """The SDK lacks the type of a scheduler's input. Its first field is the schedule, which `BytesValue` reads."""
        events = self._temporal.get_workflow_handle(row.id, run_id=row.run_id).fetch_history_events(page_size=1)
        started = (await anext(events)).workflow_execution_started_event_attributes
        return Schedule.FromString(BytesValue.FromString(started.input.payloads[0].data).value)
