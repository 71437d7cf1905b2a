"""Makes a plan's writes through the guard, as somebody's own agent loop would, and remembers what it was told."""

import asyncio
import json
import signal

from tests.chaos.insisting import insist, insist_on_database
from tests.chaos.plans import OWNER


class Caller:
    def __init__(self, plan, address, client, faults, launcher, answer):
        """`answer(run, ask)` has the person answer an ask."""
        self._plan = plan
        self._address = address
        self._client = client
        self._faults = faults
        self._launcher = launcher
        self._answer = answer
        self._keys = {}
        self.outcomes = []

    async def call_all(self):
        """The calls of one step are concurrent."""
        for step in self._plan.steps:
            await asyncio.gather(*map(self._make, step))

    async def call_all_again(self):
        """The run has closed, and may have been rolled back. No key may lead to a write now."""
        for key, write in self._keys.items():
            await self._call(write, key)

    async def _make(self, write):
        key = write.ref
        self._keys[key] = write
        if self._faults.is_armed(write.ref, harm="kill caller") and await self._call_until_killed(write, key):
            key += "-again" * write.new_key
            self._keys[key] = write
        await self._call(write, key)

    async def _call(self, write, key):
        plan, arguments = self._plan, {"ref": write.ref, "amount": write.amount}
        how = {"run": plan.id, "key": key, "user": OWNER, "tenant": plan.tenant, "until_asked": True}
        # The first call needs the database, to check that no older run had this id. Later calls must work without it.
        send = insist if self.outcomes else insist_on_database
        while (outcome := await send(self._client.call, "guard", write.tool, arguments, **how)).status == "pending":
            if outcome.ask:
                await self._answer(await insist(self._client.show, plan.id), outcome.ask)
        self.outcomes.append((write.ref, outcome.model_dump(mode="json")))

    async def _call_until_killed(self, write, key):
        """Only a caller that is to be killed has a process of its own, because a process is costly."""
        run, arguments = self._plan.id, json.dumps({"ref": write.ref, "amount": write.amount})
        options = ["--run", run, "--key", key, "--user", OWNER, "--wait", "600"]
        command = ["command", "call", "guard", write.tool, arguments, *options]
        process = await asyncio.to_thread(self._launcher.start, *command, TEMPORAL_ADDRESS=self._address)
        self._faults.callers[write.ref] = process
        try:
            while process.poll() is None:
                await asyncio.sleep(1)
                shown = await insist(self._client.show, run)
                for ask in shown.pending:
                    await self._answer(shown, ask)
        finally:
            process.kill()
        return process.poll() == -signal.SIGKILL
