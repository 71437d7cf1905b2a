"""The agents under test: a sync and an async tool of each kind, and a model that follows the plan in its input."""

import contextlib
import os
import time
from types import SimpleNamespace

import httpx

from surefoot import NOT_HAPPENED, Agent, Budget, Policy, ToolContext, tool
from surefoot.testing.scripted import ScriptedModel, call
from tests.chaos.plans import FOLLOW_UP, HANDOVERS, KINDS, QUESTIONS, SETTLE, STYLES, TIMEOUT

# What is safe to repeat has attempts to spare: one run can lose many workers.
PATIENT = {"timeout": 20, "attempts": 20, "backoff": 0.05}


def agents(address):
    @contextlib.asynccontextmanager
    async def connections():
        options = {"base_url": address, "timeout": None, "trust_env": False, "verify": False}
        with httpx.Client(**options) as blocking:
            async with httpx.AsyncClient(**options) as awaited:
                yield SimpleNamespace(blocking=blocking, awaited=awaited)

    tools = [_tool(name, style) for name in KINDS for style in STYLES]

    def agent(on_failure, *more):
        return Agent(
            on_failure,
            tools=[*tools, *more],
            model=ScriptedModel(propose, repeat=True),
            input=dict,
            on_failure=on_failure,
            lifespan=connections,
            budget=Budget(steps=30),
            decide=Policy(**PATIENT),
            validate=Policy(**PATIENT),
        )

    keep = agent("keep")
    delegate, batch = keep.as_tool(name="delegate"), keep.for_each(items, "Follow the plan.", name="batch", at_once=2)
    return [keep, agent("rollback", delegate, batch)]


async def items(ref: str, ctx: ToolContext) -> list[dict]:
    return next(call["plans"] for step in ctx.input["steps"] for call in step if call["ref"] == ref)


def propose(packet):
    """Like a real model, it proposes again what it is told has failed. So a false report becomes a duplicate."""

    def wanted(planned):
        ref = planned["ref"]
        tries = [made for made in packet.calls() if ref in (made.arguments.get("ref"), made.arguments.get("goal"))]
        return len(tries) < (1 if planned["tool"] in HANDOVERS else 2) and all(made.error for made in tries)

    plan = packet.input
    steps, ending = ([plan["later"]], "answer") if packet.goal == FOLLOW_UP else (plan["steps"], plan["ending"])
    for step in steps:
        if calls := [_call(**planned) for planned in step if wanted(planned)]:
            return calls
    if ending in QUESTIONS:
        return call("ask_user", question=QUESTIONS[ending])
    return call("give_up", reason="As planned.") if ending == "give_up" else "Done."


def _call(tool, ref, amount=None, plans=(), **_):
    if tool == "delegate":
        return call(tool, goal=ref, input=plans[0])
    return call(tool, ref=ref) if tool == "batch" else call(tool, ref=ref, amount=amount)


def _tool(kind_name, style):
    kind, name = KINDS[kind_name], f"{kind_name}_{style}"
    send = _blocking if style == "sync" else _awaited
    made = tool(
        send(name, "write", ["/begin", "/execute"]),
        name=name,
        risk="high" if kind.approval else "low",
        once=(lambda ref: ref) if kind.once else None,
        settle=SETTLE,
        **_policy(kind.do),
    )
    if kind.check:
        made.check(**PATIENT)(lambda amount: amount > 0)
    if kind.do == "reconcile":
        made.reconcile(**PATIENT)(send(name, "reconcile", ["/find"], nothing=NOT_HAPPENED))
    if kind.verify:
        made.verify(**PATIENT)(send(name, "verify", ["/find"], nothing=False))
    if kind.undo:
        undo = made.undo(**_policy(kind.undo))(send(name, "undo", ["/begin", "/execute"]))
        if kind.undo == "reconcile":
            undo.reconcile(**PATIENT)(send(name, "reconcile", ["/find"], nothing=NOT_HAPPENED))
    return made


def _policy(safeguard):
    keyed = safeguard == "key"
    return {"idempotent": keyed, "timeout": TIMEOUT, "attempts": 10 if keyed else 3, "backoff": 0.1}


def _blocking(name, op, paths, nothing=None):
    def send(ref: str, amount: int, ctx: ToolContext) -> dict:
        body = _body(time.time(), name, op, ref, amount, ctx)
        for path in paths:
            reply = ctx.deps.blocking.post(path, json=body)
        return reply.raise_for_status().json() or nothing

    return send


def _awaited(name, op, paths, nothing=None):
    async def send(ref: str, amount: int, ctx: ToolContext) -> dict:
        body = _body(time.time(), name, op, ref, amount, ctx)
        for path in paths:
            reply = await ctx.deps.awaited.post(path, json=body)
        return reply.raise_for_status().json() or nothing

    return send


def _body(begun, name, op, ref, amount, ctx):
    what = {"op": op, "run": ctx.run, "tool": name, "ref": ref, "amount": amount, "key": ctx.idempotency_key}
    return what | {"pid": os.getpid(), "begun": begun, "deadline": ctx.deadline.timestamp()}
