"""A card says what became of each answer, and of its call."""

import itertools
import re

from playwright.async_api import expect
from temporalio.service import RPCError, RPCStatusCode

from surefoot import Agent, Guard, ToolError, tool
from surefoot.client.client import internals
from surefoot.testing import ScriptedModel, call
from tests.engine.support import Bank, expired
from tests.web.inbox import ON_THE_BROWSERS_LOOP, PAYER, PHONE, button, card_of, fits, payments, signed_in

pytestmark = ON_THE_BROWSERS_LOOP


async def edit(card, amount):
    await button(card, "Edit…").click()
    await card.get_by_label("Amount").fill(amount)
    await button(card, "Approve with changes").click()


async def test_with_no_worker_everyone_sees_the_answers_that_wait_and_each_learns_whether_theirs_counted(site):
    bank, harness, client = Bank(), site.harness, site.harness.client
    agent = bank.agent()
    edited, mistyped = await payments(site, agent, "100.00", "125.00")
    await harness.stop()
    async with signed_in(site, site.grant("dana", ["view", "approve"]), viewport=PHONE) as page:
        first, second = card_of(page, edited), card_of(page, mistyped)
        await edit(first, "80.00")
        await expect(first).to_contain_text("Sending…")
        await edit(second, "12,50")
        await expect(second.get_by_label("Amount")).to_have_attribute("inputmode", "decimal")
        await expect(second.locator(".outcome")).to_contain_text("waits for a worker")
        late = await client.reject(edited, edited.pending[0], reason="Fraud", by="omar")
        assert (late.status, "by dana" in late.reason, "only if" in late.reason) == ("queued", True, True)

        await page.reload()
        await expect(first.locator(".outcome")).to_contain_text("Edit and approval by you waits for a worker")
        await expect(first.locator(".news")).to_contain_text(re.compile("80.00.*Rejection by omar, which counts only"))
        await expect(button(first, "Approve with changes")).to_be_hidden()
        waiting = [(each.by, each.arguments) for each in (await client.pending())[0].queued_signals]
        assert (waiting, await fits(page)) == ([("dana", {"amount": "80.00"}), ("omar", None)], True)

        await page.get_by_role("link", name="Runs").click()
        await expect(page.get_by_role("listitem")).to_contain_text(["Waits for a worker"] * 2)
        await harness.serve(agent, PAYER)
        await client.wait(edited, asks=False, timeout=60)
        await page.get_by_role("link", name="Inbox").click()
        await expect(first.locator(".outcome")).to_contain_text("Approved with changes by you. Carried out")

        await page.goto(site.link(site.grant("omar", ["view", "approve"])))
        await expect(second.locator(".problem")).to_contain_text(re.compile("by dana did not count.*decimal.*12,50"))
        await expect(button(second, "Approve")).to_be_enabled()
        (ask,) = await client.pending()
        assert [each.arguments for each in ask.ignored] == [{"amount": "12,50"}]
    status = (await site.http(site.token).get(f"/api/runs/{edited.id}/asks/{edited.pending[0].id}")).json()
    assert (status["answer"]["by"], status["ask"]["ignored"][0]["by"]) == ("dana", "omar")
    assert [str(amount) for _, amount in bank.paid] == ["80.00"]


async def test_card_follows_its_call_and_keeps_its_goal_its_place_and_what_was_typed(site):
    bank, harness, closed = Bank(), site.harness, []

    @bank.pay.check
    def account_is_open(amount):
        if closed and amount == 10:
            raise ToolError("The account has been closed.")

    model = ScriptedModel(call("pay", amount=10), call("pay", amount=11), "Paid.")
    goal = f"Pay the invoice {'that the customer wrote to us about, ' * 12}and its number is 77"
    run = await harness.run(bank.agent(), goal, model=model, user="maria")
    others = [await harness.wait(await harness.client.start("bank", f"Other {each}")) for each in "ab"]
    async with signed_in(site, viewport=PHONE) as page:
        card, last = card_of(page, run).first, card_of(page, others[1])
        await expect(card).to_contain_text(re.compile("for maria.*Pay the invoice.*its number is 77"))
        await card.get_by_text("The whole goal").click()
        await expect(card).to_contain_text(goal)

        await button(last, "Edit…").click()
        await last.get_by_label("Amount").fill("1.")
        place = (await last.bounding_box())["y"]
        await last.get_by_role("link").dispatch_event("click")
        await expect(page.get_by_role("heading", level=1)).to_have_text("Other b")
        await page.go_back()
        await expect(last.get_by_label("Amount")).to_have_value("1.")
        assert abs((await last.bounding_box())["y"] - place) < 2

        closed.append(True)
        await button(card, "Approve").click()
        await expect(card.locator(".outcome")).to_contain_text(re.compile("Approved by you. Not carried out(?! yet)"))
        await expect(card).to_contain_text("The account has been closed.")
        await card.get_by_role("link", name="Go to the new ask").click()
        await expect(page.get_by_role("article")).to_be_focused()
        await expect(page.get_by_role("article").get_by_role("row", name="Amount")).to_contain_text("11")
    assert bank.paid == []


async def test_header_says_when_temporal_is_down_who_is_signed_in_and_what_they_may_not_see(site, monkeypatch):
    async def down():
        raise RPCError("connection refused", RPCStatusCode.UNAVAILABLE, b"")

    await site.harness.run(Bank().agent(ask_timeout=3600), "Pay 1", model=PAYER)
    async with signed_in(site) as page:
        await expect(page.locator("#live")).to_have_text("Live")
        with monkeypatch.context() as patch:
            patch.setattr(internals(site.harness.client).listing, "ask_ids", down)
            await expect(page.locator("#live")).to_have_text("Not updating")
            await expect(page.locator("#trouble")).to_contain_text("The Temporal server at")
        await expect(page.locator("#live")).to_have_text("Live")

        other = await page.context.new_page()
        await other.goto(site.link(site.grant("starter", ["start"])))
        await expect(page.locator("#account")).to_contain_text("starter")
        await expect(page.get_by_role("main")).to_contain_text("lacks the “view” right")
        await expect(page.locator("#live")).to_have_text("No access")


async def test_card_says_that_its_service_was_down_that_its_evidence_changed_or_that_it_expired(site):
    harness, prices = site.harness, itertools.count(10)

    @tool(attempts=1)
    def ship() -> None:
        raise ToolError("The carrier is down.", "unavailable")

    @tool(effect="read", fresh_for=1)
    def quote() -> int:
        return next(prices)

    @tool(requires=["quote"])
    def buy() -> None: ...

    await harness.serve(Guard("shop", tools=[ship]))
    shipping = await harness.client.call("shop", "ship", {}, run="shipping-chat", until_asked=True)
    model = ScriptedModel(call(quote), call(buy), "The price has changed.")
    buying = await expired(await harness.run(Agent("buyer", tools=[quote, buy]), "Buy", model=model))
    async with signed_in(site) as page:
        first, second = page.get_by_role("article").filter(has_text=shipping.run), card_of(page, buying).first
        await button(first, "Approve").click()
        await expect(first).to_contain_text(re.compile("The carrier is down.*by you. Not carried out(?! yet)"))
        await button(second, "Approve").click()
        await expect(second).to_contain_text(
            re.compile("evidence has changed.*new ask.*Not carried out: it asked again")
        )

        late = await harness.run(Bank().agent(ask_timeout=3), "Pay 1", model=PAYER)
        await expect(card_of(page, late)).to_contain_text("Expired: nobody answered in time")
    assert (await site.http(site.token).get(f"/api/runs/{late.id}/asks/c9")).status_code == 404
