"""One scene for each kind of run. Each checks that it got what it is named for, or the recording would prove less."""

import asyncio
import contextlib
from datetime import UTC, datetime, timedelta
from decimal import Decimal

from pydantic import BaseModel, SecretStr
from temporalio.worker import Worker

from surefoot import NOT_HAPPENED, Agent, Budget, NotYet, Policy, ToolContext, ToolError, tool
from surefoot.core.request import STATUS_ATTRIBUTE
from surefoot.models import ModelError, Reply
from surefoot.plugin import SurefootPlugin
from surefoot.testing import ScriptedModel, call
from tests.engine.support import states
from tests.frozen.team import Delegate

PAY = call("pay", amount=5)
GIVE_UP = call("give_up", reason="It cannot be done.")
QUICK = {"risk": "low", "backoff": 0.01, "settle": 0.1}


class Saying:
    """A model that has one answer to everything, or is down."""

    def __init__(self, name, text=None):
        self.name, self._text = name, text

    async def complete(self, packet):
        if self._text is None:
            raise ModelError("The model is down.")
        return Reply(text=self._text)


def payer(*failures, **options):
    """A write that raises these first."""
    left = list(failures)

    @tool(**options)
    def pay(amount: Decimal, to: str = "A") -> dict:
        """Send money."""
        if left:
            raise left.pop(0)
        return {"paid": str(amount)}

    return pay


def undoable(**options):
    pay = payer(**options)
    pay.undo(lambda: None)
    return pay


@tool(effect="read")
def balance(account: str = "main") -> dict:
    """Look up a balance."""
    return {"account": account, "balance": 1000}


@contextlib.asynccontextmanager
async def cast(stage, name, tools, *lines, **options):
    agent = Agent(name, "Do as asked.", tools=tools, **{"model": ScriptedModel(*lines)} | options)
    async with stage.client.serving(agent):
        yield agent


def kinds(run):
    return [ask.kind for ask in run.pending]


async def approvals(stage):
    pay = undoable(approver="finance", self_approval=False, approval=lambda amount: amount > 1)
    pay.check(lambda amount: amount < 100)
    pay.verify(lambda result: True)
    async with cast(stage, "approvals", [balance, pay], call(balance), PAY, "Done.") as agent:
        names = ("waiting-for-approval", "edited", "rejected", "cancelled", "terminated", "queued", "cancelled-outside")
        waiting, edited, rejected, cancelled, terminated, queued, outside = [await stage.run(agent, n) for n in names]
        assert kinds(waiting) == ["approval"]
        assert (await stage.client.approve(waiting, "no-such-ask")).status == "ignored"
        edited = await stage.reply(edited, "approve", arguments={"amount": 500})
        assert states(await stage.reply(edited, "approve", arguments={"amount": 3})) == ["done"]
        assert states(await stage.reply(rejected, "reject", reason="Too much")) == []
        assert (await stage.signal(cancelled, "cancel", reason="Not needed")).stop_reason == "cancelled"
        await stage.client._temporal.get_workflow_handle(outside.id).cancel()
        assert (await stage.wait(outside, asks=False)).stop_reason == "cancelled"
        await stage.client._temporal.get_workflow_handle(terminated.id).terminate()
        assert (await stage.wait(terminated, asks=False)).stop_reason == "terminated"
    await stage.client._temporal.get_workflow_handle(queued.id).signal("approve", {"ask": queued.pending[0].id})
    assert (await stage.client.show(queued)).pending[0].queued == "approve"
    totalled = payer(approval=lambda ctx: bool(ctx.effects))
    async with cast(stage, "totals", [totalled], [PAY, call("pay", amount=6)], "Done.") as agent:
        assert states(await stage.reply(await stage.run(agent, "asked-at-its-turn"), "approve")) == ["done"] * 2


async def expiry(stage):
    async with cast(stage, "expiry", [payer()], PAY, GIVE_UP, ask_timeout=1) as agent:
        run = await stage.wait(await stage.run(agent, "expired"), asks=False)
        assert "expired" in [event.get("verdict") for event in await stage.client.trace(run)]


async def conversations(stage):
    lines = call("ask_user", question="Which account?"), "Noted.", PAY, "Paid."
    async with cast(stage, "conversations", [undoable(risk="low")], *lines) as agent:
        assert kinds(await stage.run(agent, "waiting-for-answer")) == ["question"]
        run = await stage.reply(await stage.run(agent, "reopened"), "answer", "The main one")
        run = await stage.signal(run, "send", "Now pay")
        assert (run.workflow, states(run)) == ("reopened~2", ["done"])


async def blocks(stage):
    denied = ToolError("The key was refused.", kind="permission")
    async with cast(stage, "blocks", [payer(denied, denied, **QUICK)], PAY, "Paid.") as agent:
        assert kinds(await stage.run(agent, "waiting-while-blocked")) == ["blocked"]
        assert (await stage.reply(await stage.run(agent, "unblocked"), "approve")).status == "ok"


async def doubts_for_a_person(stage):
    pay = payer(*[ToolError("No reply.", kind="timeout")] * 3, **QUICK)
    async with cast(stage, "doubts", [pay], PAY, "Paid.") as agent:
        names = ("waiting-for-resolution", "resolved-as-happened", "resolved-as-not-happened")
        waiting, happened, missed = [await stage.run(agent, name) for name in names]
        assert kinds(waiting) == ["resolution"]
        assert states(await stage.reply(happened, "resolve", happened=True, result={"paid": "5"})) == ["done"]
        await stage.reply(missed, "resolve", happened=False)


async def doubts_for_a_hook(stage):
    pay = payer(*[ToolError("No reply.", kind="timeout")] * 2, timeout=15, **QUICK)
    findings = [NotYet("Still posting.", after=0.1), NOT_HAPPENED, {"paid": "5"}]

    @pay.reconcile
    def look():
        if isinstance(found := findings.pop(0) if findings[1:] else findings[0], NotYet):
            raise found
        return found

    async with cast(stage, "reconciling", [pay], PAY, "Paid.") as agent:
        assert states(await stage.run(agent, "reconciled")) == ["done"]


async def rollbacks(stage):
    lines = PAY, call("pay", amount=6), GIVE_UP
    async with cast(stage, "rollbacks", [undoable(risk="low")], *lines, on_failure="ask") as agent:
        assert kinds(await stage.run(agent, "waiting-to-roll-back")) == ["approval"]
        assert states(await stage.reply(await stage.run(agent, "rolled-back"), "approve")) == ["undone"] * 2
        run = await stage.reply(await stage.run(agent, "rolled-back-in-part"), "reject")
        assert states(await stage.signal(run, "rollback", to="c1")) == ["done", "undone"]


async def failed_undos(stage):
    pay = payer(**QUICK)
    failures = [ToolError("It is settled."), ToolError("It is settled."), ToolError("No reply.", kind="timeout")]

    @pay.undo
    def take_back() -> None:
        raise failures.pop(0)

    take_back.reconcile(lambda: True)
    async with cast(stage, "undos", [pay], PAY, GIVE_UP, on_failure="rollback") as agent:
        assert states(await stage.reply(await stage.run(agent, "undo-failed"), "reject")) == ["undo_failed"]
        assert states(await stage.reply(await stage.run(agent, "undo-tried-again"), "approve")) == ["undone"]


async def failed_verification(stage):
    pay = undoable(risk="low")
    pay.verify(attempts=1)(lambda: False)
    async with cast(stage, "verifying", [pay], PAY, "Paid.") as agent:
        run = await stage.reply(await stage.run(agent, "unverified"), "reject")
        assert run.stop_reason == "verification_failed"


async def claims(stage):
    pay = undoable(risk="low", once=lambda to: to)
    async with cast(stage, "claims", [pay], PAY, "Done.") as agent:
        first = await stage.run(agent, "once-released")
        assert (await stage.run(agent, "once-refused")).calls[0].error == "already_done"
        await stage.signal(first, "rollback")
        assert states(await stage.run(agent, "once-held")) == ["done"]


async def fallbacks(stage):
    down = [ToolError("It is down.", kind="unavailable")] * 2
    pay = payer(*down, attempts=2, fallback=payer(name="pay_slowly", risk="low"), **QUICK)
    async with cast(stage, "fallbacks", [pay], PAY, "Paid.") as agent:
        assert states(await stage.run(agent, "fell-back")) == ["failed", "done"]


async def models(stage):
    tiers = {"model": Saying("main"), "small_model": Saying("small", "HARD"), "fallback_model": Saying("spare", "Hi.")}
    async with cast(stage, "tiers", [], route=True, decide=Policy(attempts=2, backoff=0.01), **tiers) as agent:
        assert (await stage.run(agent, "routed")).answer == "Hi."
    async with cast(stage, "speechless", []) as agent:
        assert (await stage.run(agent, "failed")).stop_reason == "model_error"
        assert (await stage.run(agent.name, "invalid", forbid=["no_such_tool"])).stop_reason == "invalid_request"


async def sleep(stage):
    lines = call("wait", seconds=0.2), call("wait", days=3), "Followed up."
    async with cast(stage, "sleep", [], *lines, longest_wait=timedelta(days=7)) as agent:
        for name in ("sleeping", "woken"):
            run = await stage.client.start(agent, "Follow up", id=name)

            async def asleep(run=run):
                shown = await stage.client.show(run)
                return shown.usage.steps == 2 and shown.asleep_until

            await stage.until(asleep)
        assert (await stage.signal(run, "send", "Any news?")).status == "ok"


async def forks(stage):
    async with cast(stage, "forks", [undoable(risk="low")], PAY, call("pay", amount=6), "Paid.") as agent:
        run = await stage.run(agent, "forked-from")
        for writes in ("stub", "real"):
            fork = await stage.client.fork(run, 2, writes=writes, id=f"forked-{writes}", instructions="Be brief.")
            assert (await stage.wait(fork)).forked_from == run.id


async def teams(stage):
    @tool(effect="read")
    def fetch(ctx: ToolContext) -> str:
        """Get the rows."""
        ctx.workspace.put("rows", [1, 2])
        return "Fetched."

    def unpaid() -> list[dict]:
        """Pay all invoices."""
        return [{"id": "a"}, {"id": "b"}]

    clerk = Agent("clerk", tools=[fetch, undoable()], model=ScriptedModel([call(fetch), PAY], "Paid."))
    each = Agent("each", tools=[undoable(risk="low")], model=ScriptedModel(PAY, "Paid."))
    tools = [clerk.as_tool(writes=["rows"]), each.for_each(unpaid, "Pay this invoice.")]
    async with cast(stage, "teams", tools, call("clerk", goal="Pay"), call("unpaid"), "Done.") as agent:
        assert kinds(await stage.run(agent, "waiting-in-a-child")) == ["approval"]
        run = await stage.reply(await stage.run(agent, "with-children"), "approve")
        assert (run.status, [len(each.children) for each in run.calls]) == ("ok", [1, 2])
        assert states(await stage.signal(run, "rollback")) == ["undone"] * 2


async def rate_limits(stage):
    async with cast(stage, "limited", [payer(risk="low", rate="1/h")], PAY, "Paid.") as agent:
        await stage.run(agent, "within-the-rate")
        run = await stage.client.start(agent, "Pay", id="cancelled-in-line")

        async def in_line():
            described = await stage.client._temporal.get_workflow_handle(run.id).describe()
            return any("wait_in_line" in a.activity_type.name for a in described.raw_description.pending_activities)

        await stage.until(in_line)
        assert states(await stage.signal(run, "cancel")) == []
    lines = [call("drip", amount=n) for n in range(3)], "Paid."
    async with cast(stage, "paced", [payer(name="drip", risk="low", rate="1/3s")], *lines) as agent:
        assert states(await stage.run(agent, "rate-limited")) == ["done"] * 3


async def evidence(stage):
    class Total(BaseModel):
        balance: int

    reads = []

    @tool(effect="read", fresh_for=12)
    def price() -> int:
        """Today's price."""
        reads.append(1)
        return 7

    @tool(effect="read", cache_for=3600)
    def account() -> dict:
        """The account."""
        return {"balance": 1000}

    def customer(ctx: ToolContext) -> dict:
        """Who asks."""
        return {"user": ctx.user}

    answers = [call("final_answer", answer={"balance": figure}) for figure in (4242, 1000)]
    lines = [call(price), call(account)], call(account), PAY, *answers
    options = {"output": Total, "evidence": True, "context": [customer], "validators": [lambda answer: True]}
    async with cast(stage, "evidence", [price, account, payer()], *lines, **options) as agent:
        run = await stage.run(agent, "with-evidence", user="customer-7")
        expires_at = next(each.expires_at for each in run.calls if each.tool == "price")
        await stage.until(lambda: datetime.now(UTC) > expires_at)
        run = await stage.reply(run, "approve")
        assert (run.answer, len(reads) > 1) == ({"balance": 1000}, True), run


async def built_ins(stage):
    spare = [payer(name=f"spare_{n}") for n in range(15)]
    step = {"precondition": "None", "action": "Look", "verification": {"tool": "balance"}, "fallback": "Ask"}
    lines = (
        "",
        call("update_plan", subtasks=[step | {"goal": goal} for goal in ("One", "Two", "Three")]),
        [call("search_tools", query="balance"), call("take_note", kind="assumption", text="It is the main account")],
        [call("no_such_tool"), call("pay", amount="plenty")],
        [call(balance, account=name) for name in "abc"],
        call("remember", kind="preference", key="currency", text="Pays in euros", source="in euros"),
        call("recall", query="euros"),
        "Done.",
    )
    async with cast(
        stage, "built-ins", [balance, payer(), *spare], *lines, plan=True, notes=True, memory=True
    ) as agent:
        run = await stage.run(agent, "planned", "Look up the balance in euros")
        assert run.status == "ok", run.stop_detail
    async with cast(stage, "frugal", [balance], call(balance), "Done.", budget=Budget(steps=1)) as agent:
        assert (await stage.run(agent, "out-of-budget")).stop_reason == "budget_steps"


async def deploys(stage):
    async with cast(stage, "deploys", [payer()], PAY, "Paid.") as agent:
        run = await stage.run(agent, "redeployed")
    async with cast(stage, "deploys", [payer(timeout=45)], PAY, "Paid."):
        assert states(await stage.reply(run, "approve")) == ["done"]


async def plugin(stage):
    temporal = stage.client._temporal
    theirs = type(temporal)(temporal.service_client)
    worker = Worker(theirs, task_queue="team", workflows=[Delegate], plugins=[SurefootPlugin()])
    async with cast(stage, "delegated", [payer()], PAY, "Paid.") as agent, worker:

        async def asking(name, run):
            parent = await theirs.start_workflow(Delegate.run, args=[agent.name, run], id=name, task_queue="team")
            (ask,) = await stage.until(lambda: stage.client.pending(agent=agent.name))
            return parent, await stage.wait(ask.run)

        async def answered():
            return not await stage.client.pending(agent=agent.name)

        parent, run = await asking("team-finished", None)
        await stage.reply(run, "approve")
        assert (await parent.result()).status == "ok"
        await stage.until(answered)
        parent, run = await asking("team-cancelled", "cancelled-by-a-team")
        await parent.cancel()
        assert isinstance((await asyncio.gather(parent.result(), return_exceptions=True))[0], Exception)
        await stage.until(answered)
        await asking("team-waiting", "waiting-for-a-team")


async def rollover(stage):
    lines = PAY, *(call(balance, account=str(n) * 700) for n in range(5)), call("pay", amount=6), "Paid."
    options = {"window": 3000, "small_model": Saying("small", "Five was paid.")}
    async with cast(stage, "rollover", [balance, undoable()], *lines, **options) as agent:
        run = await stage.reply(await stage.run(agent, "rolled-over"), "approve")
        run = await stage.reply(run, "approve")
        assert {"resumed", "compacted"} <= {event["event"] for event in await stage.client.trace(run)}
        assert states(await stage.signal(run, "rollback")) == ["undone"] * 2
    async with cast(stage, "above", [agent], call("rollover", goal="Pay"), "Paid.") as above:
        run = await stage.reply(await stage.run(above, "above-a-rollover"), "approve")
        assert (await stage.reply(run, "approve")).status == "ok"


async def stored(stage, name="stored"):
    @tool(effect="read")
    def invoices() -> list[str]:
        """List the invoices."""
        return [f"invoice-{n}" for n in range(3000)]

    @tool
    def sign(pin: SecretStr) -> None:
        """Sign for them."""

    sign.undo(lambda: None)
    lines = call(invoices), call("read_more", id="c1", find="invoice-2345"), call(sign, pin="8361-pin"), "Signed."
    async with cast(stage, name, [invoices, sign], *lines, window=8000) as agent:
        run = await stage.run(agent, name)
        assert run.pending[0].arguments == {"pin": "[hidden]"}
        assert states(await stage.signal(await stage.reply(run, "approve"), "rollback")) == ["undone"]


async def notices(stage, receiver):
    def heard(kind):
        return stage.until(lambda: kind in [event["type"] for event in receiver.events])

    receiver.replies["/hook"].append(503)
    async with cast(stage, "notices", [payer()], PAY, GIVE_UP) as agent:
        run = await stage.run(agent, "notified")
        await heard("ask.reminder")
        await stage.reply(run, "approve")
        await heard("run.halted")


async def unindexed(stage):
    async with cast(stage, "unindexed", [undoable()], PAY, "Paid.") as agent:
        run = await stage.reply(await stage.run(agent, "without-the-search-attribute"), "approve")
        described = await stage.client._temporal.get_workflow_handle(run.id).describe()
        assert STATUS_ATTRIBUTE not in described.raw_info.search_attributes.indexed_fields


ORDINARY = (
    evidence,
    doubts_for_a_hook,
    approvals,
    expiry,
    conversations,
    blocks,
    doubts_for_a_person,
    rollbacks,
    failed_undos,
    failed_verification,
    claims,
    fallbacks,
    models,
    sleep,
    forks,
    teams,
    rate_limits,
    built_ins,
    deploys,
    plugin,
)
