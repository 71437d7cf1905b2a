"""Answering asks, in a real browser, on the real server and engine."""

from playwright.async_api import expect
from pydantic import BaseModel, SecretStr

from surefoot import Agent, ToolError, tool
from surefoot.agents import refund
from surefoot.testing import ScriptedModel, call
from tests.engine.support import QUICKLY_SETTLED, Bank, shown
from tests.web.inbox import ON_THE_BROWSERS_LOOP, PHONE, button, card_of, fits, payments, signed_in

pytestmark = ON_THE_BROWSERS_LOOP


async def test_person_signs_in_edits_a_refund_approves_it_sees_it_finish_and_rolls_it_back(site, monkeypatch, tmp_path):
    monkeypatch.setenv("SUREFOOT_HOME", str(tmp_path / "home"))
    monkeypatch.delenv("SUREFOOT_REFUND_URL", raising=False)
    monkeypatch.delenv("SUREFOOT_MODEL", raising=False)
    run = await site.harness.run(refund.agent, "Refund order 1001, it arrived broken")
    token = site.grant("finance-lead", ["view", "approve"])
    async with signed_in(site, "not-a-token") as page:
        await page.goto(f"{site.url}/runs/{run.id}")
        await page.get_by_label("Token").fill(token)
        await button(page, "Sign in").click()
        card = page.get_by_role("article", name="Refund order")
        await expect(card.get_by_role("row", name="Amount")).to_contain_text("49.90")
        for words in (run.pending[0].reason, "in the model\u2019s words", "Can be undone", "High risk", "fresh for"):
            await expect(card).to_contain_text(words)
        await card.get_by_text("Get order").click()
        await expect(card.get_by_role("row", name="Status delivered", exact=True)).to_be_visible()

        await button(card, "Edit…").click()
        await card.get_by_label("Amount").fill("999")
        await button(card, "Approve with changes").click()
        (refusal,) = (await shown(site.harness, run, lambda view: view.ignored)).ignored
        await expect(card.get_by_role("alert")).to_have_text(refusal.reason)
        await expect(card.get_by_label("Amount")).to_have_value("999")

        await card.get_by_label("Amount").fill("20.10")
        async with page.expect_request("**/approve") as sent:
            await button(card, "Approve with changes").click()
        assert (await sent.value).post_data == '{"arguments":{"amount":"20.10"},"seen":0}'
        await expect(page.locator(".run-heading")).to_contain_text("Finished")
        await expect(page.locator(".timeline")).to_contain_text("Approved with changes by finance-lead")
        await expect(page.get_by_role("row", name="Outcome")).to_contain_text("refunded")
        (effect,) = (await site.harness.client.show(run)).effects
        assert (effect.state, effect.arguments["amount"], effect.approved_by) == ("done", "20.10", "finance-lead")

        await button(page, "Roll back…").click()
        await expect(page.get_by_role("dialog").get_by_role("listitem")).to_contain_text(["Will be undone"])
        assert (await site.harness.client.show(run)).effects[0].state == "done"
        await button(page, "Roll back").click()
        await expect(page.locator(".timeline")).to_contain_text("Rollback complete")
        assert (await site.harness.client.show(run)).effects[0].state == "undone"


class Login(BaseModel):
    user: str
    password: SecretStr


async def test_values_are_shown_undisguised_and_edited_exactly_on_a_phone(site):
    made = []
    markup = "<img src=x onerror=alert(1)><b>bold</b>"

    @tool
    def wire(to: str, account: int, lines: list[dict], memo: str, login: Login, urgent: bool) -> str:
        """Send money."""
        made.append((account, lines, memo, login.password.get_secret_value(), urgent))
        return markup

    memo = "a\r\n" + "x" * 2000 + "the end"
    lines = [{"id": 2**53 + 1, "price": 1.0, "count": 1, markup: markup}]
    login = {"user": "clerk", "password": "swordfish"}
    to = "p\u0430y\u202etxt.exe "
    proposed = call(wire, to=to, account=2**63 + 1, lines=lines, memo=memo, login=login, urgent=False)
    run = await site.harness.run(
        Agent("wires", tools=[wire]), markup + "y" * 300, model=ScriptedModel(proposed, markup), id="a/b?#<i>"
    )
    async with signed_in(site, viewport=PHONE, color_scheme="dark") as page:
        card = page.get_by_role("article")
        await expect(card.get_by_role("link")).to_contain_text(markup)
        await expect(card.locator("mark")).to_have_text(["\u0430 U+0430", "U+202E", "space"], use_inner_text=True)
        await card.get_by_role("button", name="Show all 2,010 characters").click()
        text = await card.inner_text()
        assert all(part in text for part in (str(2**63 + 1), str(2**53 + 1), "1.0", "the end", "Hidden: a secret"))
        assert not any(part in text for part in ("swordfish", "\u202e"))

        await button(card, "Edit…").click()
        await expect(card).to_contain_text("Login holds a secret")
        await card.get_by_label("Account").fill("1,000")
        await button(card, "Approve with changes").click()
        await expect(card.get_by_role("alert")).to_contain_text("no commas")
        await card.get_by_label("Account").fill(str(2**63 + 3))
        await card.get_by_label("Count", exact=True).fill("2")
        await card.get_by_label("Urgent").select_option("Yes")
        assert await fits(page)
        async with page.expect_request("**/approve") as sent:
            await button(card, "Approve with changes").click()
        assert list((await sent.value).post_data_json["arguments"]) == ["account", "lines", "urgent"]

        await card.get_by_role("link", name="View run").click()
        await expect(page.get_by_role("heading", level=1)).to_contain_text(markup)
        await expect(page.locator("section", has=page.get_by_role("heading", name="Answer"))).to_contain_text(markup)
        await page.locator(".items summary").click()
        await expect(page.locator(".items details")).to_contain_text(markup)
        assert made == [(2**63 + 3, [lines[0] | {"count": 2}], memo, "swordfish", True)]
        assert repr(made[0][1][0]["price"]) == "1.0"
        assert (await page.locator("main :is(img, b, i)").count(), await fits(page)) == (0, True)

        await page.get_by_role("link", name="Runs").click()
        await expect(page.get_by_role("listitem")).to_contain_text([run.id])
        assert (await page.locator("main :is(img, b, i)").count(), await fits(page)) == (0, True)


async def test_each_kind_of_ask_is_answered_by_keyboard_alone_and_no_shortcut_approves(site):
    bank, harness, denials = Bank(), site.harness, ["The key has expired."]

    @tool(risk="low", **QUICKLY_SETTLED)
    def book() -> str:
        """Book a room."""
        raise ConnectionResetError

    @tool(effect="read")
    def look() -> str:
        """Look at a room."""
        if denials:
            raise ToolError(denials.pop(), "permission")
        return "free"

    edited, rejected = await payments(site, bank.agent(), 10, 20)
    model = ScriptedModel(call("ask_user", question="Which room?"), call(look), call(book), "Booked.")
    rooms = await harness.run(Agent("rooms", tools=[book, look]), "Book a room", model=model)
    async with signed_in(site) as page:
        cards = page.get_by_role("article")

        async def press(*keys):
            for key in keys:
                await page.keyboard.press(key)

        await expect(cards).to_have_count(3)
        await press("j", "Enter", "a", "a")
        await expect(button(cards.first, "Approve")).to_be_focused()
        await press("e", "Control+a", "7", "Enter", "Escape", "Enter")
        await expect(cards.first.get_by_label("Amount")).to_have_value("7")
        assert (await harness.client.show(edited)).pending == edited.pending
        await press("Tab", "Tab", "Enter")
        await expect(cards.first.locator(".outcome")).to_be_focused()

        await press("j", "r")
        await page.keyboard.type("Ask jake")
        await press("Tab", "Enter")
        await expect(cards.nth(1).locator(".outcome")).to_be_focused()

        await expect(cards.nth(2)).to_contain_text("Which room?")
        await press("j", "a", "7", "Tab", "Enter")
        await expect(cards.nth(3)).to_contain_text("The key has expired.")
        await press("j", "a")
        await expect(button(cards.nth(3), "Try again")).to_be_focused()
        await press("Enter")
        await expect(cards.nth(4)).to_contain_text("Did “Book” happen?")
        await press("j", "Tab", "Tab", "Tab", "Enter")
        await page.keyboard.type("room 7")
        await press("Tab", "Tab", "Enter")
        await expect(cards.nth(4).locator(".outcome")).to_be_focused()

    ended = [await harness.client.wait(run, asks=False, timeout=60) for run in (edited, rejected, rooms)]
    assert bank.paid == [("A", 7)]
    assert "Ask jake" in ended[1].calls[0].message
    assert [each.result for each in ended[2].calls] == ["7", "free", "room 7"]


async def test_controls_that_a_person_may_not_use_say_why_and_a_run_can_be_cancelled(site):
    bank = Bank(approver="finance", self_approval=False)
    (run,) = await payments(site, bank.agent(), 10, by="finance-lead")
    people = {
        "lacks the “approve” right": site.grant("auditor", ["view"]),
        "needs the role “finance”": site.grant("on-call", ["view", "approve"]),
        "someone else must approve": site.grant("finance-lead", ["view", "approve"], roles=["finance"]),
    }
    async with signed_in(site) as page:
        await expect(button(page, "Approve")).to_be_enabled()
        for why, token in people.items():
            await page.goto(site.link(token))
            await expect(card_of(page, run)).to_contain_text(why)
            approve = expect(button(page, "Approve"))
            await (approve.to_be_hidden() if "lacks" in why else approve.to_be_disabled())
        await expect(button(page, "Reject…")).to_be_enabled()

        await page.goto(f"{site.url}/runs/{run.id}")
        await button(page, "Cancel run…").click()
        await button(page, "Cancel the run").click()
        await expect(page.locator(".run-heading")).to_contain_text("Stopped")
        await expect(page.get_by_role("article")).to_contain_text("Withdrawn")
        await page.goto(f"{site.url}/runs/nothing")
        await expect(page.get_by_role("heading")).to_have_text("This run cannot be shown")
    assert bank.paid == []
