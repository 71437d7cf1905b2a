"""An operator's work in a browser: search, costs, caps, a pause and an undo by filter."""

import re

from playwright.async_api import expect

from surefoot import Cap
from surefoot.models import Reply, Usage
from surefoot.testing import ScriptedModel, call
from tests.engine.support import Bank
from tests.web.inbox import ON_THE_BROWSERS_LOOP, PHONE, button, fits, signed_in

pytestmark = ON_THE_BROWSERS_LOOP


async def test_an_operator_pauses_finds_the_bad_runs_sees_their_cost_and_undoes_only_their_writes(site):
    harness, undone = site.harness, []
    bank = Bank(risk="low", cap=Cap(100, of="amount", per="1d", by="user"))
    bank.pay.undo(lambda amount: undone.append(int(amount)))
    paid = Reply(text="Paid.", usage=Usage(input_tokens=1000, usd=0.25))
    model = ScriptedModel(lambda packet: call("pay", amount=packet.goal.split()[1], to=packet.goal), paid)
    agent = bank.agent()
    for goal, user in (("Pay 40 退款", "ana"), ("Pay 45", "ana"), ("Pay 7", "<b>bo</b>")):
        await harness.run(agent, goal, model=model, user=user)
    async with signed_in(site, viewport=PHONE, timezone_id="Asia/Tokyo") as page:
        banner, dialog, rows = page.locator("#paused"), page.get_by_role("dialog"), page.locator(".runs li")
        await page.get_by_role("link", name="Controls").click()
        await expect(page.locator(".measure")).to_contain_text(["85 of 100", "7 of 100"])
        await button(page, "Pause writes…").click()
        await dialog.get_by_label("Tool").fill("pay")
        await dialog.get_by_label("Reason").fill("<i>Bad</i> prompt")
        await button(dialog, "Pause").click()
        await expect(dialog).to_be_hidden()
        held = await harness.client.start(agent, "Pay 3", user="cy")
        for name in ("Controls", "Inbox", "Runs"):
            await page.get_by_role("link", name=name, exact=True).click()
            await expect(banner).to_have_text("Writes of the tool “pay” are paused: <i>Bad</i> prompt")
            assert await fits(page)
        await expect(rows.filter(has_text=held.id)).to_contain_text("Held")

        await page.get_by_text("Costs", exact=True).click()
        await page.get_by_label("Costs by").select_option("user")
        await expect(page.locator(".costs .measure")).to_contain_text([re.compile(r"ana.*\$0.50"), "<b>bo</b>"])
        await page.get_by_label("Search").fill("退款")
        await expect(rows).to_have_count(1)
        await button(page, "Undo writes…").click()
        await expect(dialog).to_contain_text("An undo cannot select by a search")
        await button(dialog, "Back").click()
        await page.get_by_label("Search").fill("")
        await page.get_by_text("More filters").click()
        await page.get_by_label("User", exact=True).fill("ana")
        await page.get_by_label("Since").fill("2020-01-01T09:00")
        await expect(rows).to_have_count(2)
        await expect(page.locator(".costs")).to_contain_text("In all: $0.50")
        assert await fits(page)

        await page.reload()
        async with page.expect_request(re.compile("plan.*since=2020-01-01T00%3A00")):
            await button(page, "Undo writes…").click()
        await expect(dialog).to_contain_text("2 writes will be undone.")
        await button(dialog, "Undo").click()
        await expect(dialog).to_be_hidden()
        await page.reload()
        await expect(page.locator(".undo")).to_contain_text(re.compile("Ended.*2 of 2 writes undone"))
        assert (sorted(undone), len(bank.paid)) == ([40, 45], 3)

        await banner.get_by_role("link").click()
        await button(page, "End the pause…").click()
        await button(dialog, "End the pause").click()
        await expect(banner).to_be_empty()
    assert (await harness.wait(held)).status == "ok"
