"""A tool of several requests, whose later request is refused with an HTTP status."""

import asyncio

import httpx
import pytest

from surefoot import NOT_HAPPENED, Agent, ToolError, tool
from surefoot.testing import ScriptedModel, call
from tests.engine.support import QUICKLY_SETTLED, Bank, heard, states

CHARGE = call("charge", cents=5)


def refuse(status):
    httpx.Response(status, request=httpx.Request("POST", "http://shop.invalid/receipts")).raise_for_status()


class Shop:
    """Its write charges, and then meets one status for each attempt. The last status stays."""

    def __init__(self, *statuses, how="raised", lines=(CHARGE, "Done."), **options):
        self.charges = 0

        @tool(**{"risk": "low"} | QUICKLY_SETTLED | options)
        def charge(cents: int) -> dict:
            self.charges += 1
            status = statuses[min(self.charges, len(statuses)) - 1]
            if how == "returned":
                return {"error": "No.", "status": status}
            if how == "not ok":
                return {"ok": False}
            try:
                refuse(status)
            except httpx.HTTPError as error:
                if how == "raised":
                    raise
                raise ToolError("No.", kind="unavailable" if how == "stated" else None) from error
            return {}

        self.charge, self.model = charge, ScriptedModel(*lines)
        self.agent = Agent("shop", tools=[charge], model=self.model)


async def charge_at(harness, *shops):
    """One run, whose first decision charges at each of the shops."""
    tools = [shop.charge for shop in shops]
    model = ScriptedModel([call(each, cents=5) for each in tools], "Done.")
    return await harness.run(Agent("shop", tools=tools), "Charge", model=model), model


async def test_inferred_refusal_is_not_retried_and_is_marked_unconfirmed(harness):
    cases = [(429, "raised"), (404, "raised"), (429, "returned"), (400, "wrapped"), (200, "not ok")]
    shops = [Shop(status, how=how, name=f"charge{n}") for n, (status, how) in enumerate(cases)]
    run, model = await charge_at(harness, *shops)
    assert (run.status, [shop.charges for shop in shops]) == ("ok", [1] * 5)
    assert [(each.state, each.unconfirmed) for each in run.effects] == [("failed", True)] * 5
    assert all("unconfirmed" in heard(model, n)["error"]["likely_cause"] for n in range(5))


async def test_what_the_author_states_is_believed(harness):
    ways = [{"single_request": True}, {"how": "stated"}, {"errors": {httpx.HTTPStatusError: "unavailable"}}]
    shops = [Shop(429, name=f"charge{n}", **options) for n, options in enumerate(ways)]
    run, _ = await charge_at(harness, *shops)
    assert [shop.charges for shop in shops] == [3] * 3
    assert [(each.state, each.unconfirmed) for each in run.effects] == [("failed", False)] * 3


async def test_idempotent_write_is_retried_after_an_inferred_refusal(harness):
    run = await harness.run(Shop(429, 200, idempotent=True).agent, "Charge")
    assert (states(run), run.effects[0].unconfirmed) == (["done"], False)


async def test_reconcile_decides_after_an_inferred_refusal(harness):
    found, busy, refused = shops = Shop(429, name="found"), Shop(429, name="busy"), Shop(400, name="refused")
    found.charge.reconcile(lambda: {"id": 1})
    for shop in (busy, refused):
        shop.charge.reconcile(lambda: NOT_HAPPENED)
    run, _ = await charge_at(harness, *shops)
    assert [shop.charges for shop in shops] == [1, 3, 1]
    assert [each.error for each in run.calls] == [None, "unavailable", "refused"]
    assert [each.unconfirmed for each in run.effects] == [False] * 3


@pytest.mark.parametrize("by", ["model", "fallback"])
async def test_second_attempt_at_an_unconfirmed_write_needs_one_approval(harness, by):
    backup = Shop(200, name="backup")
    second = {"lines": (CHARGE, CHARGE, "Done.")} if by == "model" else {"fallback": backup.charge}
    shop = Shop(429, 200, once=lambda: "key", **second)
    run = await harness.run(shop.agent, "Charge")
    assert (shop.charges + backup.charges, "c1, which is unconfirmed" in run.pending[0].prompt) == (1, True)
    assert states(await harness.approve(run)) == ["failed", "done"]


async def test_key_of_an_unconfirmed_write_goes_to_one_run_and_only_with_approval(harness):
    shop = Shop(429, 200, once=lambda: "key")
    first, *others = [await harness.run(shop.agent, "Charge") for _ in range(3)]
    assert (shop.charges, [first.id in run.pending[0].prompt for run in others]) == (1, [True, True])
    others = await asyncio.gather(*map(harness.approve, others))
    assert (shop.charges, sorted(run.calls[0].error or "" for run in others)) == (2, ["", "already_done"])


async def test_undo_of_several_requests_is_not_retried_without_a_person(harness):
    bank, undone = Bank(risk="low", backoff=0.01), []
    bank.pay.undo(lambda: undone.append(1) or refuse(429))
    run = await harness.run(bank.agent(), "Pay", model=ScriptedModel(call("pay", amount=1), "Done."))
    run = await harness.rollback(run)
    assert (undone, run.pending[0].kind) == ([1], "blocked")


async def test_reply_that_cannot_be_parsed_is_not_a_declared_value_error(harness):
    @tool(risk="low", errors={ValueError: "refused"})
    def charge(cents: int) -> dict:
        return httpx.Response(200, text="OK").json()

    run = await harness.run(Agent("shop", tools=[charge]), "Charge", model=ScriptedModel(CHARGE))
    assert states(run) == ["unknown"]
