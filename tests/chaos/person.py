"""A simulated person who sees one run through: starts it, answers its asks truthfully, and rolls it back."""

import asyncio
import contextlib
import itertools
import re
import time
import traceback
from dataclasses import asdict, replace
from datetime import datetime

from temporalio.client import WorkflowFailureError
from temporalio.service import RPCError

from surefoot import RunIdTaken, SurefootError
from surefoot.core.names import WORKFLOW, task_queue
from tests.chaos import record
from tests.chaos.caller import Caller
from tests.chaos.checker import STRAY, UNREADABLE, Approval, Story
from tests.chaos.insisting import insist, insist_on_database
from tests.chaos.plans import OWNER, QUESTIONS, READ, SIGNAL_BYTES, STRANGER, TURN, WITHDRAW, Plan, Write, kind_of
from tests.chaos.retention import delete_workflow

NAME = "on-call"
_APPROVERS = (NAME, "colleague")
_GOAL = "Follow the plan."


class Person:
    def __init__(self, plan, connection, client, ledger, faults, everyone, launcher, own_fleet=None):
        """`everyone` is a barrier for the people of the scenario."""
        self._everyone = everyone
        self._caller = Caller(plan, connection.address, client, faults, launcher, self._answer)
        self._own_fleet = own_fleet
        self._agent = f"{plan.on_failure}-{plan.id}" if own_fleet else plan.driver or plan.on_failure
        self._plan = plan
        self._temporal = connection.temporal
        self._client = client
        self._ledger = ledger
        self._faults = faults
        self._approvals = []
        self._duplicated = []
        self._overdue = []
        self._hasty = []
        self._unannounced = set()
        self._trace_before_deletion = []
        self._messages = faults.messages[plan.id]

    async def see_through(self, patience):
        errors, story = [], Story(self._plan, UNREADABLE, [], self._approvals, finished=False)
        finished = await _ends_in_time(self._live(), patience, errors)

        async def read():
            nonlocal story
            story = await self._story(self._plan.id, finished)
            # Where history has been deleted, the record rightly has more than a replay.
            for member in story.family if finished and not self._trace_before_deletion else ():
                await record.compare(self._client, member)

        await _ends_in_time(read(), patience, errors)
        ignored = [event for member in story.family for event in member.trace if event["event"] == "ignored"]
        for fault, ask in self._duplicated:
            fault.landed = any((event["by"], event["ask"]) == (STRAY, ask.id) for event in ignored)
        for fault, ask in self._hasty:
            fault.landed = bool(self._ledger.find(run=ask.run, ref=fault.ref))
        if rollover := self._faults.take(self._plan.id, "run"):
            rollover.landed = any(member.rollovers for member in story.family)
        heard = {"messages": self._messages, "outcomes": self._caller.outcomes}
        return replace(story, errors=errors, unannounced=sorted(self._unannounced), **heard)

    async def _story(self, name, finished):
        run, trace = await insist(self._client.show, name), await insist(self._client.trace, name)
        plan = self._plan
        if name != plan.id:
            plan = next(child for child in plan.children if child.id == trace[0]["input"]["id"])
        elif saved := self._trace_before_deletion:
            trace = saved + [event for event in trace if event["time"] > saved[-1]["time"]]
        children = [await self._story(child, finished) for call in run.calls for child in call.children]
        return Story(replace(plan, id=name), run.model_dump(mode="json"), trace, self._approvals, finished, children)

    async def _live(self):
        plan, client = self._plan, self._client
        tools = sorted({call.tool for call in (*plan.calls, *plan.writes)} | {READ})
        if plan.driver == "guard":
            await self._caller.call_all()
        elif plan.driver == "chat":
            await self._say(_GOAL, input=asdict(plan))
        else:
            who = {"user": OWNER, "tenant": plan.tenant}
            # A start with an id asks the record whether an older run had that id.
            await insist_on_database(
                client.start, self._agent, _GOAL, id=plan.id, input=asdict(plan), allow=tools, **who
            )
        if plan.chatter:
            await asyncio.gather(self._attend(), self._chat())
        run = await self._attend()
        for number in range(len(plan.turns)):
            text = f"{TURN}{number}"
            await (self._say(text) if plan.driver == "chat" else insist(client.send, plan.id, text, by=NAME))
            if number == len(plan.turns) - 1 and (deletion := self._faults.take(plan.id, "history")):
                await self._lose_history(deletion)
            run = await self._attend()
        if deploy := self._faults.take(plan.id, "deploy"):
            await self._roll_back_across(deploy)
        elif plan.rollbacks:
            # One of them would keep the first write. The others undo everything, and so must win.
            keeping = [None] * plan.rollbacks
            if plan.rollbacks > 1 and run.effects:
                keeping[0] = run.effects[0].call
            await asyncio.gather(*(insist(client.rollback, plan.id, to=to, by=NAME) for to in keeping))
            await self._attend()
        elif plan.bulk_undo:
            await self._undo_in_bulk()
        await self._caller.call_all_again()

    async def _undo_in_bulk(self):
        await self._everyone.wait()
        # A lost undo that did not happen is reported as failed. The operator then gives the command again.
        for _ in range(3):
            matching = {"tenant": self._plan.tenant, "tool": self._plan.bulk_undo}
            job = await insist(self._client.undo, await insist_on_database(self._client.undo_plan, **matching), by=NAME)
            while (job := await insist(self._client.undo_status, job)).status != "ended":
                await self._attend()
                await asyncio.sleep(1)
            if not any(each.obstacle == "undo_failed" for each in job.left):
                break
        await self._everyone.wait()
        await self._attend()

    async def _lose_history(self, fault):
        """While the newest workflow waits for an approval, an older one is deleted and a stranger tries the id."""
        run = await insist(self._client.wait, self._plan.id)
        self._trace_before_deletion = await insist(self._client.trace, run.id)
        await delete_workflow(self._temporal, run.id if fault.harm == "first workflow deleted" else f"{run.id}~2")
        fault.landed = bool(run.pending)
        theirs = asdict(Plan(run.id, [[Write("reconciled_async", f"{STRANGER}-{run.id}")]]))
        with contextlib.suppress(RunIdTaken):
            await insist(self._client.start, self._agent, _GOAL, id=run.id, input=theirs, user=STRANGER)
            await insist(self._client.wait, run.id)
            return
        if fault.harm == "first workflow deleted":
            # A plain Temporal client makes none of the checks that `Client` makes, so a worker must refuse this.
            request = {"goal": _GOAL, "input": theirs, "user": STRANGER}
            with contextlib.suppress(WorkflowFailureError, RPCError):
                await self._temporal.execute_workflow(WORKFLOW, request, id=run.id, task_queue=task_queue(self._agent))

    async def _roll_back_across(self, deploy):
        """Roll back under another version. If it lacks something, the usual one comes back when the run says so."""
        client, name = self._client, self._plan.id
        await asyncio.to_thread(self._own_fleet.deploy, deploy.harm)
        deploy.landed = bool(self._ledger.find(run=name, op="write"))
        await insist(client.rollback, name, by=NAME)
        # With one rollback, the ask stays open over the next deploy. With two, the person stops the first.
        run = await self._attend(until=lambda ask: ask.kind == "blocked")
        if run.pending and (self._plan.rollbacks > 1 or deploy.harm == "argument added"):
            await self._send(run.pending[0], ("reject", {}), NAME)
            await self._attend()
        if deploy.harm != "argument added":
            await asyncio.to_thread(self._own_fleet.deploy, "")
            await self._attend()
            if self._plan.rollbacks > 1:
                # Only a worker can tell that a hook is back, so the command does nothing until one has started.
                while not all(effect.undoable for effect in await insist(client.rollback_plan, name)):
                    await asyncio.sleep(0.5)
                await insist(client.rollback, name, by=NAME)
                await self._attend()

    async def _say(self, text, **first):
        """One turn of a chat. The request is made twice with one key, as by a browser that has lost its connection."""

        async def turn():
            events = self._client.chat(self._agent, text, id=self._plan.id, key=text, user=OWNER, **first)
            return [event async for event in events]

        await asyncio.gather(insist_on_database(turn), insist_on_database(turn))
        self._messages += [text] * (not first)

    async def _withdraw(self, ask):
        """The approval is sent as soon as the run has the message, so that it races with the model's reply."""
        text = f"{WITHDRAW}{ask.call}"

        async def approve():
            while all(event.get("text") != text for event in await insist(self._client.trace, ask.run)):
                await asyncio.sleep(0.3)
            self._remember_approval(ask)
            await self._send(ask, ("approve", {"seen": len(ask.messages) + 1}), NAME)

        await asyncio.gather(self._say(text), approve())

    async def _chat(self):
        for number in range(self._plan.chatter):
            text = f"Message {number}."
            if (await insist(self._client.send, self._plan.id, text, by=NAME)).status != "ignored":
                self._messages.append(text)

    async def _attend(self, until=lambda ask: False):
        while True:
            run = await insist(self._client.wait, self._plan.id)
            await self._answer_late(run)
            if not run.pending or any(map(until, run.pending)):
                return run
            await asyncio.gather(*(self._answer(run, ask) for ask in run.pending))

    async def _hear_of(self, ask):
        """Wait for the ask's notice. A quick answer would prevent it, because a closed ask is not announced."""
        self._unannounced.add(ask.id)
        for tick in itertools.count(1):
            if self._ledger.announced.get(ask.id) or (tick % 20 == 0 and not await self._is_open(ask)):
                break
            await asyncio.sleep(0.25)
        self._unannounced.discard(ask.id)

    async def _is_open(self, ask):
        return any(ask.id == still.id for still in (await insist(self._client.show, ask.run)).pending)

    async def _answer(self, run, ask):
        if self._faults.is_armed(self._plan.id, op="notice") or ask.id in self._ledger.announced:
            await self._hear_of(ask)
        if ask.kind == "question":
            stop = self._client.cancel if ask.prompt == QUESTIONS["cancel"] else self._client.rollback
            await insist(stop, run.id, by=NAME)
            return
        owner = run if ask.run == run.id else await insist(self._client.show, ask.run)
        if all(ask.id != still.id for still in owner.pending):  # The parent has yet to hear that it was answered.
            return
        effect = next((effect for effect in owner.effects if effect.call == ask.call), None)
        refs = [call.arguments.get("ref") for call in ask.calls or [ask]]
        if any((write.ref, write.answer) == (refs[0], "withdraw") for write in self._plan.writes):
            await self._withdraw(ask)
            return
        fault = next(filter(None, (self._faults.take(ref, "ask") for ref in refs)), None)
        if fault and fault.harm == "kill caller":
            self._faults.kill_caller(fault)
            return
        if fault and fault.harm == "new preview":
            self._ledger.changed.add(fault.ref)
            fault.landed, fault = True, None
        if ask.calls or (ask.kind == "approval" and ask.subject == "call" and kind_of(ask.tool).people > 1):
            await self._answer_with_others(ask)
            return
        if fault and fault.harm == "hasty answer":
            await self._deny_at_once(fault, ask)
            return
        if ask.kind == "resolution":
            answer, opposite = await self._resolution(ask, effect)
        elif ask.kind == "approval" and effect is None:
            answer, opposite = self._approval(ask)
        else:
            self._remember_approval(ask)
            answer, opposite = ("approve", {}), ("reject", {})
        if fault and fault.harm == "duplicate signal":
            self._duplicated.append((fault, ask))
            await self._burst(ask, [(answer, NAME), (answer, STRAY), (opposite, STRAY)])
            return
        await self._send(ask, answer, NAME)
        if fault:
            self._overdue.append((fault, ask, opposite))

    def _approval(self, ask):
        write = next(write for write in self._plan.writes if write.ref == ask.arguments["ref"])
        answer = write.repeat_answer if _warns_of_repeat(ask) else write.answer
        if answer == "reject":
            return ("reject", {}), ("approve", {})
        edit = {"amount": write.amount + 100} if answer == "edit" else None
        self._remember_approval(ask, edit)
        return ("approve", {"arguments": edit}), ("approve" if edit else "reject", {})

    async def _answer_with_others(self, ask):
        """The last approver edits, strikes or rejects, so that the approvals before must stop counting."""
        calls, writes = ask.calls or [ask], {write.ref: write for write in self._plan.writes}
        by = next(name for name in _APPROVERS if name not in ask.approved_by)
        is_last = len(ask.approved_by) + 1 >= max(kind_of(call.tool).people for call in calls)
        kept, edits = [], {}
        for call in calls:
            write = writes[call.arguments["ref"]]
            if is_last and write.answer == "edit" and call.arguments["amount"] == write.amount:
                edits[call.call] = {"amount": write.amount + 100}
            if not (is_last and write.answer == "reject"):
                kept.append(call)
        if not kept:
            await self._send(ask, ("reject", {}), by)
            return
        together = [(call.tool, call.arguments | edits.get(call.call, {})) for call in kept if ask.calls]
        for call in kept:
            self._remember_approval(ask, edits.get(call.call), call, by=by, together=together)
        strike = [call.call for call in calls if call not in kept]
        fields = {"edits": edits, "strike": strike} if ask.calls else {"arguments": edits.get(ask.call)}
        # Twice, because one person must not count as two.
        for _ in range(2):
            await self._send(ask, ("approve", fields), by)

    def _remember_approval(self, ask, edit=None, call=None, **more):
        call, op = call or ask, "undo" if ask.subject == "undo" else "write"
        shown = {
            "warned": _warns_of_repeat(ask),
            "over_cap": ask.over_cap,
            "preview": call.preview and call.preview.text,
        }
        self._approvals.append(Approval(call.tool, call.arguments | (edit or {}), time.time(), op, **shown, **more))

    async def _deny_at_once(self, fault, ask):
        """Say that it did not happen while that is true, and could yet stop being so."""
        settles_at = await self._settles_at(ask)
        if time.time() < settles_at - 2 and not self._ledger.find(run=ask.run, ref=fault.ref):
            # Sent once: a repeat would bear a later time, at which nobody has looked.
            with contextlib.suppress(SurefootError):
                if (await self._client.resolve(ask.run, ask.id, happened=False, by=NAME)).status != "ignored":
                    self._hasty.append((fault, ask))

    async def _settles_at(self, ask):
        # The prompt rounds down to a second. Reading it saves a replay.
        if named := re.search(r"It could land as late as (.{19}) UTC", ask.prompt):
            return datetime.fromisoformat(f"{named[1]}Z").timestamp() + 1
        trace = await insist(self._client.trace, ask.run)
        doubts = [event for event in trace if event["event"] == "doubted" and event["call"] == ask.call]
        return max(datetime.fromisoformat(event["settles_at"]).timestamp() for event in doubts)

    async def _resolution(self, ask, effect):
        """To say "it did not happen" truthfully, one must look after the moment that the engine names."""
        wanted = {"run": ask.run, "ref": ask.arguments["ref"], "op": "undo" if effect.state == "undoing" else "write"}
        # Only the key tells a write from its repeats. An ask for a lost result has none.
        if key := re.search(r"idempotency key is (\S+)\.", ask.prompt):
            wanted["key"] = key[1]
        if not self._ledger.find(**wanted):
            await asyncio.sleep(await self._settles_at(ask) + 0.01 - time.time())
        made = self._ledger.find(**wanted)
        result = made.receipt if made and wanted["op"] == "write" and made.result_bytes < SIGNAL_BYTES else None
        return ("resolve", {"happened": bool(made), "result": result}), ("resolve", {"happened": not made})

    async def _burst(self, ask, signals):
        """Plain JSON, with no wait for a receipt, so that the later ones arrive while the first is being weighed."""
        handle = self._temporal.get_workflow_handle(ask.workflow)
        # If one is not known to be stored, the next must not go: it could be the first.
        with contextlib.suppress(RPCError):
            for (name, fields), by in signals:
                seen = {"seen": len(ask.messages)} if (name, self._plan.driver) == ("approve", "chat") else {}
                await handle.signal(name, {"ask": ask.id, "by": by, **seen, **fields})

    async def _answer_late(self, run):
        for fault, ask, opposite in list(self._overdue):
            if all(ask.id != still.id for still in run.pending):
                self._overdue.remove((fault, ask, opposite))
                fault.landed = (await self._send(ask, opposite, STRAY)).status == "ignored"

    async def _send(self, ask, answer, by):
        """A child's ask is answered through its parent."""
        name, fields = answer
        return await insist(getattr(self._client, name), self._plan.id, ask, by=by, **fields)


async def _ends_in_time(work, patience, errors):
    """An error in one run must not end a long play, so it is kept for the checker."""
    try:
        async with asyncio.timeout(patience):
            await work
    except TimeoutError:
        return False
    except Exception:
        errors.append(traceback.format_exc(limit=-4))
        return False
    return True


def _warns_of_repeat(ask):
    return "This repeats" in ask.prompt or "unconfirmed" in ask.prompt
