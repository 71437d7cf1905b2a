"""A simulated person who sees one run through: starts it, answers its asks truthfully, and rolls it back."""

import asyncio
import contextlib
import time
from dataclasses import asdict
from datetime import datetime

from temporalio.service import RPCError

from surefoot import SurefootError
from tests.chaos.checker import STRAY, Approval, Story

NAME = "ana"


class Person:
    def __init__(self, plan, connection, client, ledger, faults):
        self._plan = plan
        self._temporal = connection.temporal
        self._client = client
        self._ledger = ledger
        self._faults = faults
        self._approvals = []
        self._duplicated = []
        self._overdue = []

    async def see_through(self, patience):
        finished = False
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(patience):
                await self._live()
                finished = True
        async with asyncio.timeout(60):
            run = await _insist(self._client.show, self._plan.id)
            trace = await _insist(self._client.trace, self._plan.id)
        for fault, ask in self._duplicated:
            fault.landed = any(signal.by == STRAY and signal.ask == ask.id for signal in run.ignored)
        return Story(self._plan, run.model_dump(mode="json"), trace, self._approvals, finished)

    async def _live(self):
        plan, client = self._plan, self._client
        tools = sorted({write.tool for write in plan.writes})
        await _insist(client.start, plan.on_failure, "Follow the plan.", id=plan.id, input=asdict(plan), allow=tools)
        run = await self._attend()
        if plan.rollbacks:
            # One of them would keep the first write. The others undo everything, and so must win.
            keeping = [run.effects[0].call if run.effects else None] + [None] * (plan.rollbacks - 1)
            await asyncio.gather(*(_insist(client.rollback, plan.id, to=to, by=NAME) for to in keeping))
            await self._attend()

    async def _attend(self):
        while True:
            run = await _insist(self._client.wait, self._plan.id)
            await self._answer_late(run)
            if not run.pending:
                return run
            await asyncio.gather(*(self._answer(run, ask) for ask in run.pending))

    async def _answer(self, run, ask):
        if ask.kind == "question":
            await _insist(self._client.rollback, run.id, by=NAME)
            return
        effect = next((effect for effect in run.effects if effect.call == ask.call), None)
        if ask.kind == "resolution":
            answer, opposite = await self._resolution(ask, effect)
        elif ask.kind == "approval" and effect is None:
            answer, opposite = self._approval(ask)
        else:
            answer, opposite = ("approve", {}), ("reject", {})
        fault = self._faults.take(ask.arguments.get("ref"), "ask")
        if fault and fault.harm == "duplicate signal":
            self._duplicated.append((fault, ask))
            await self._burst(ask, [(answer, NAME), (answer, STRAY), (opposite, STRAY)])
            return
        await self._send(ask, answer, NAME)
        if fault:
            self._overdue.append((fault, ask, opposite))

    def _approval(self, ask):
        write = next(write for write in self._plan.writes if write.ref == ask.arguments["ref"])
        if write.answer == "reject":
            return ("reject", {}), ("approve", {})
        edit = {"amount": write.amount + 100} if write.answer == "edit" else None
        self._approvals.append(Approval(ask.tool, ask.arguments | (edit or {}), time.time()))
        return ("approve", {"arguments": edit}), ("approve" if edit else "reject", {})

    async def _resolution(self, ask, effect):
        """To say "it did not happen" truthfully, one must look after the moment that the engine names."""
        wanted = {"run": ask.run, "ref": ask.arguments["ref"], "op": "undo" if effect.state == "undoing" else "write"}
        if not self._ledger.find(**wanted):
            trace = await _insist(self._client.trace, ask.run)
            doubts = [event for event in trace if event["event"] == "doubted" and event["call"] == ask.call]
            settles_at = max(datetime.fromisoformat(event["settles_at"]).timestamp() for event in doubts)
            await asyncio.sleep(settles_at + 0.01 - time.time())
        made = self._ledger.find(**wanted)
        result = made.receipt if made and wanted["op"] == "write" else None
        return ("resolve", {"happened": bool(made), "result": result}), ("resolve", {"happened": not made})

    async def _burst(self, ask, signals):
        """Plain JSON, with no wait for a receipt, so that the later ones arrive while the first is being weighed."""
        handle = self._temporal.get_workflow_handle(ask.workflow)
        # If one is not known to be stored, the next must not go: it could be the first.
        with contextlib.suppress(RPCError):
            for (name, fields), by in signals:
                await handle.signal(name, {"ask": ask.id, "by": by, **fields})

    async def _answer_late(self, run):
        for fault, ask, opposite in list(self._overdue):
            if all(ask.id != still.id for still in run.pending):
                self._overdue.remove((fault, ask, opposite))
                fault.landed = (await self._send(ask, opposite, STRAY)).status == "ignored"

    async def _send(self, ask, answer, by):
        name, fields = answer
        return await _insist(getattr(self._client, name), ask.run, ask.id, by=by, **fields)


async def _insist(command, *arguments, **keywords):
    """Repeat a command for as long as the server is away. Any other error is the client's fault, and is raised."""
    while True:
        try:
            return await command(*arguments, **keywords)
        except SurefootError as error:
            if not isinstance(error.__cause__, RPCError):
                raise
            await asyncio.sleep(0.5)
