"""The agents under test: a sync and an async tool of each kind, and a model that follows the plan in its input.

This file runs under 0.1 too, which serves the agents that need nothing newer.
"""

import contextlib
import functools
import os
import time
from types import SimpleNamespace

import httpx

import surefoot
from surefoot import NOT_HAPPENED, Agent, Budget, Policy, ToolContext, tool
from surefoot.models import ModelError
from surefoot.testing.scripted import ScriptedModel, call
from tests.chaos.plans import (
    CAP,
    FOLLOW_UP,
    HANDOVERS,
    KINDS,
    ORDINARY,
    QUESTIONS,
    READ,
    SETTLE,
    STYLES,
    TIMEOUT,
    TURN,
    WITHDRAW,
)

# What is safe to repeat has attempts to spare: one run can lose many workers.
PATIENT = {"timeout": 20, "attempts": 20, "backoff": 0.05}
CHANGE = ["/begin", "/execute", "/finish"]
IS_0_1 = not hasattr(surefoot, "Guard")


class RemoteModel:
    """Each reply passes through the ledger's service, where a fault can meet it."""

    name = "scripted"

    def __init__(self, options):
        self._options = options

    @functools.cached_property
    def _http(self):
        return httpx.AsyncClient(**self._options)

    async def complete(self, packet):
        reply = await ScriptedModel(propose, repeat=True).complete(packet)
        if packet.purpose == "decide":
            run = packet.input["id"]
            ref = next((made.arguments["ref"] for made in reply.calls if "ref" in made.arguments), run)
            body = {"op": "model", "run": run, "tool": "", "ref": ref, "amount": 0, "pid": os.getpid()}
            try:
                answer = await self._http.post("/pass", json=body | {"deadline": time.time() + PATIENT["timeout"]})
                answer.raise_for_status()
            except httpx.HTTPError as error:
                raise ModelError(f"The model gave no reply: {error!r}") from None
        return reply


def agents(address, suffix="", version=""):
    options = {"base_url": address, "timeout": None, "trust_env": False, "verify": False}

    @contextlib.asynccontextmanager
    async def connections():
        with httpx.Client(**options) as blocking:
            async with httpx.AsyncClient(**options) as awaited:
                yield SimpleNamespace(blocking=blocking, awaited=awaited)

    tools = [_tool(name, style, version) for name in ORDINARY for style in STYLES]

    read = tool(look, name=READ, effect="read", **PATIENT)

    def agent(name, *more, **newer):
        return Agent(
            name + suffix,
            tools=[read, *tools, *more],
            model=RemoteModel(options),
            input=dict,
            on_failure="keep" if name == "keep" else "rollback",
            lifespan=connections,
            budget=Budget(steps=30),
            decide=Policy(**PATIENT),
            validate=Policy(**PATIENT),
            **newer,
        )

    if version == "sub-agent removed":
        return [agent("rollback")]
    keep = agent("keep")
    delegate, batch = keep.as_tool(name="delegate"), keep.for_each(items, "Follow the plan.", name="batch", at_once=2)
    in_both = [keep, agent("rollback", delegate, batch)]
    if IS_0_1:
        return in_both
    others = [_tool(name, style, version) for name in KINDS if name not in ORDINARY for style in STYLES]
    # The guard's runs close so soon that calls often race with the closing.
    how = {"lifespan": connections, "idle_timeout": 1, "validate": Policy(**PATIENT)}
    guard = surefoot.Guard("guard" + suffix, tools=[*tools, *others], **how)
    return [*in_both, agent("together", *others, approve="together"), agent("chat", while_waiting="reply"), guard]


async def look(thing: str, ctx: ToolContext) -> bool:
    body = _body(time.time(), READ, "read", thing, 0, None, ctx)
    return (await ctx.deps.awaited.post("/pass", json=body)).raise_for_status().json()


async def items(ref: str, ctx: ToolContext) -> list[dict]:
    return next(call["plans"] for step in ctx.input["steps"] for call in step if call["ref"] == ref)


def propose(packet):
    """Like a real model, it proposes again what it is told has failed. So a false report becomes a duplicate."""

    def tries(ref):
        proposed = (made for made in packet.calls() if ref in (made.arguments.get("ref"), made.arguments.get("goal")))
        return [made for made in proposed if made.error != "skipped"]

    def wanted(planned):
        errors = [made.error for made in tries(planned["ref"])]
        done = errors.count(None)
        if planned["tool"] in HANDOVERS:
            return not errors
        return done < planned["times"] and len(errors) - done < 2 and not has_given_up(planned["needs"])

    def has_given_up(ref):
        return ref is not None and len(tries(ref)) >= 2 and all(made.error for made in tries(ref))

    if packet.goal.startswith(WITHDRAW):
        if packet.calls("withdraw_call", since_message=True) or all(it.name != "withdraw_call" for it in packet.tools):
            return "It will not be made."
        return call("withdraw_call", call=packet.goal.removeprefix(WITHDRAW), reason="The customer said so.")
    plan = packet.input
    steps, ending = ([plan["later"]], "answer") if packet.goal == FOLLOW_UP else (plan["steps"], plan["ending"])
    if packet.goal.startswith(TURN):
        steps = [[plan["turns"][int(packet.goal.removeprefix(TURN))]]]
    for step in steps:
        if due := list(filter(wanted, step)):
            unread = [planned["ref"] for planned in due if planned.get("reads_first") and not tries(planned["ref"])]
            return [call(READ, thing=ref) for ref in unread] + [_call(**planned) for planned in due]
    if ending in QUESTIONS:
        return call("ask_user", question=QUESTIONS[ending])
    return call("give_up", reason="As planned.") if ending == "give_up" else "Done."


def _call(tool, ref, amount=None, plans=(), **_):
    if tool == "delegate":
        return call(tool, goal=ref, input=plans[0])
    return call(tool, ref=ref) if tool == "batch" else call(tool, ref=ref, amount=amount)


def _tool(kind_name, style, version):
    kind, name = KINDS[kind_name], f"{kind_name}_{style}"
    send = _blocking if style == "sync" else _awaited
    waivers = {"flag": {"approval": False}, "hook": {"approval": lambda amount: amount > 5000}}
    made = tool(
        _with_new_argument if version == "argument added" else send(name, "write", CHANGE),
        name=name,
        risk="high" if kind.approval else "medium" if kind.waiver else "low",
        once=(lambda ref: ref) if kind.once else None,
        settle=SETTLE,
        approver=["finance"] * kind.people if kind.people > 1 else None,
        **{"cap": surefoot.Cap(CAP, of="amount", per="1d", by="tenant", over=kind.cap)} if kind.cap else {},
        **_policy(kind.do),
        **waivers.get(kind.waiver, {}),
    )
    if kind.check:
        made.check(**PATIENT)(send(name, "check", ["/pass"]))
    if kind.preview:
        made.preview(**PATIENT)(send(name, "preview", ["/preview"]))
    if kind.do == "reconcile":
        made.reconcile(**PATIENT)(send(name, "reconcile", ["/find"], nothing=NOT_HAPPENED))
    if kind.verify:
        made.verify(**PATIENT)(send(name, "verify", ["/find"], nothing=False))
    if kind.undo and (version, kind_name) != ("undo hook removed", "reconciled"):
        undo = made.undo(**_policy(kind.undo))(send(name, "undo", CHANGE))
        if kind.undo == "reconcile":
            undo.reconcile(**PATIENT)(send(name, "reconcile", ["/find"], nothing=NOT_HAPPENED))
    return made


def _with_new_argument(ref: str, amount: int, currency: str) -> dict:
    raise AssertionError("This version is deployed after the writes, so only its hooks should run.")


def _policy(safeguard):
    keyed = safeguard == "key"
    return {"idempotent": keyed, "timeout": TIMEOUT, "attempts": 10 if keyed else 3, "backoff": 0.1}


def _blocking(name, op, paths, nothing=None):
    def with_result(ref: str, amount: int, result: dict, ctx: ToolContext) -> dict:
        body = _body(time.time(), name, op, ref, amount, result, ctx)
        replies = [ctx.deps.blocking.post(path, json=body).raise_for_status().json() for path in paths]
        return next(filter(None, replies), nothing)

    def send(ref: str, amount: int, ctx: ToolContext) -> dict:
        return with_result(ref, amount, None, ctx)

    return with_result if op == "undo" else send


def _awaited(name, op, paths, nothing=None):
    async def with_result(ref: str, amount: int, result: dict, ctx: ToolContext) -> dict:
        body = _body(time.time(), name, op, ref, amount, result, ctx)
        replies = [(await ctx.deps.awaited.post(path, json=body)).raise_for_status().json() for path in paths]
        return next(filter(None, replies), nothing)

    async def send(ref: str, amount: int, ctx: ToolContext) -> dict:
        return await with_result(ref, amount, None, ctx)

    return with_result if op == "undo" else send


def _body(begun, name, op, ref, amount, result, ctx):
    what = {"op": op, "run": ctx.run, "tool": name, "ref": ref, "amount": amount, "key": ctx.idempotency_key}
    who = {"user": ctx.user, "tenant": None if IS_0_1 else ctx.tenant, "pid": os.getpid()}
    return what | who | {"result": result, "begun": begun, "deadline": ctx.deadline.timestamp()}
