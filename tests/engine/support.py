"""Small parts that the engine's tests share."""

import asyncio
import inspect
import json
import time
from decimal import Decimal

from surefoot import Agent, ToolContext, tool

FAST = {"backoff": 0.01}
QUICKLY_SETTLED = {"timeout": 2, "settle": 0.1, "backoff": 0.01}


async def until(condition, seconds=60):
    """Poll a condition, sync or async, and return its first true value."""
    pause = 0.02
    async with asyncio.timeout(seconds):
        while True:
            if inspect.isawaitable(value := condition()):
                # An async condition asks a server or replays a history, so it is asked less and less often.
                value, pause = await value, min(2 * pause, 0.3)
            if value:
                return value
            await asyncio.sleep(pause)


async def shown(harness, run, condition):
    async def look():
        view = await harness.client.show(run)
        return view if condition(view) else None

    return await until(look)


async def expired(run):
    await until(lambda: time.time() > run.pending[0].evidence[0].expires_at.timestamp())
    return run


def heard(model, index=-1):
    """What the model was last told of one of its calls."""
    return json.loads(model.packets[-1].calls()[index].content)


def states(run):
    return [effect.state for effect in run.effects]


def raw(harness, run):
    """Temporal's own handle, as any other client would have."""
    return harness.client._temporal.get_workflow_handle(run if isinstance(run, str) else run.id)


async def start(harness, agent, model=None, goal="Do it", **request):
    await harness.serve(agent, model)
    return await harness.client.start(agent, goal, **request)


class Bank:
    """A read and a write, with a count of what really ran."""

    def __init__(self, **options):
        self.reads, self.paid, self.keys = [], [], []

        @tool(effect="read")
        def balance(account: str = "main") -> dict:
            """Look up a balance."""
            self.reads.append(account)
            return {"account": account, "balance": 1000 - sum(int(amount) for _, amount in self.paid)}

        @tool(**options)
        def pay(amount: Decimal, ctx: ToolContext, to: str = "A") -> dict:
            """Send money."""
            self.paid.append((to, amount))
            self.keys.append(ctx.idempotency_key)
            return {"receipt": len(self.paid)}

        self.balance, self.pay = balance, pay

    def agent(self, **options):
        return Agent("bank", tools=[self.balance, self.pay], **options)
