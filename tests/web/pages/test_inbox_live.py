"""The inbox while asks come and go, in bulk, and beside another site's page."""

import asyncio
import re

from playwright.async_api import expect

from tests.browser import page_in
from tests.engine.support import Bank
from tests.web.inbox import ON_THE_BROWSERS_LOOP, button, card_of, fits, payments, signed_in

pytestmark = ON_THE_BROWSERS_LOOP


async def test_news_moves_no_card_loses_no_typing_and_selects_nothing(site):
    bank, client = Bank(), site.harness.client
    agent = bank.agent()
    first, second = await payments(site, agent, 10, 20)
    async with signed_in(site) as page:
        card = card_of(page, second)
        await expect(page.get_by_role("article")).to_have_count(2)
        await page.get_by_label("Select all").check()
        await button(card, "Edit…").click()
        await card.get_by_label("Amount").fill("1e")
        place = await card.bounding_box()

        await client.reject(first, first.pending[0], by="on-call")
        (third,) = await payments(site, agent, 30)
        await expect(card_of(page, first)).to_contain_text("Rejected by on-call")
        await expect(card_of(page, third).get_by_role("checkbox")).not_to_be_checked()
        await expect(page.get_by_role("region", name="Selection")).to_contain_text("1 selected")

        await page.context.set_offline(True)
        await expect(page.locator("#trouble")).to_contain_text("The connection is lost")
        await client.reject(third, third.pending[0])
        await page.context.set_offline(False)
        await expect(card_of(page, third)).to_contain_text("Rejected")
        await expect(page.locator("#trouble")).to_be_empty()
        await expect(card.get_by_label("Amount")).to_be_focused()
        await expect(card.get_by_label("Amount")).to_have_value("1e")
        assert await card.bounding_box() == place

        await button(page, "Clear answered").click()
        await expect(page.get_by_role("article")).to_have_count(1)
        await expect(card.get_by_label("Amount")).to_have_value("1e")


async def test_open_card_shows_a_new_message_and_an_approval_that_missed_one_does_not_count(site):
    bank, client = Bank(), site.harness.client
    (run,) = await payments(site, bank.agent(), 10)
    async with signed_in(site) as page:
        card = card_of(page, run)
        await expect(button(card, "Approve")).to_be_visible()
        await client.send(run, "<b>Hello?</b>", by="eve")
        await expect(card.locator(".messages")).to_contain_text("<b>Hello?</b>")

        async def write_first(route):
            await client.send(run, "Cancel that, I found the parcel")
            await route.continue_()

        await page.route("**/approve", write_first, times=1)
        await button(card, "Approve").click()
        await expect(card.get_by_role("alert")).to_contain_text("a message that you were not shown")
        await expect(card.locator(".messages")).to_contain_text("I found the parcel")
        await page.get_by_label("Select all").check()
        await button(page, "Approve selected").click()
        await expect(page.get_by_role("dialog", name="Nothing to approve")).to_contain_text("The user has written")
        await page.keyboard.press("Escape")
        assert bank.paid == []

        await button(card, "Approve").click()
        await expect(card).to_contain_text("Approved by you. Carried out")
        await expect(card.locator(".messages")).to_contain_text("I found the parcel")


async def test_bulk_answers_just_what_it_listed_a_few_at_a_time_and_tells_each_result(site):
    bank, client = Bank(), site.harness.client
    agent = bank.agent()
    taken, *chosen = await payments(site, agent, *(f"{number}.25" for number in range(1, 7)))
    others = await payments(site, agent, *[0.5] * 15)
    async with signed_in(site, viewport={"width": 360, "height": 740}) as page:
        # Shorter pages than it asks for, so that it must follow the server's links.
        await page.route("**/api/asks?limit=500", lambda route: route.continue_(url=f"{site.url}/api/asks?limit=8"))
        await page.reload()
        flying, most = set(), []
        page.on("request", lambda each: each.method == "POST" and (flying.add(each), most.append(len(flying))))
        page.on("response", lambda response: flying.discard(response.request))
        await expect(page.get_by_role("article")).to_have_count(20)
        await button(page, "Show more (1 left)").click()
        await expect(page.get_by_role("article")).to_have_count(21)

        await page.get_by_label("Select all 21").check()
        await page.get_by_label("Search").fill(".25")
        await button(page, "Approve selected").click()
        dialog = page.get_by_role("dialog", name="Approve 6 asks?")
        await expect(dialog).to_contain_text("6 that cannot be undone")
        await expect(dialog.get_by_role("row", name="Amount")).to_have_count(6)
        assert await fits(page)
        await page.keyboard.press("Enter")
        await client.reject(taken, taken.pending[0], by="on-call")
        (late,) = await payments(site, agent, "9.25")
        await expect(page.locator("article")).to_have_count(7)
        assert most == []

        await button(dialog, "Approve 6 asks").click()
        # A worker that is slow to read an answer leaves it queued.
        await expect(dialog.get_by_role("status")).to_have_text(re.compile(r"Finished: (\d (done|queued), )+1 failed"))
        await expect(dialog.locator(".result").first).to_contain_text("rejected, by on-call")
        assert (len(most), max(most)) == (6, 4)
        await button(dialog, "Close").click()

        await page.get_by_label("Select all 1", exact=True).check()
        await button(page, "Reject selected").click()
        await page.get_by_role("dialog").get_by_label("Reason").fill("Too late")
        await button(page, "Reject 1 ask").click()
        await expect(page.get_by_role("dialog").get_by_role("status")).to_have_text(
            re.compile("Finished: 1 (done|queued)")
        )

    ended = await asyncio.gather(*(client.wait(run, asks=False, timeout=60) for run in (late, *chosen)))
    assert "Too late" in ended[0].calls[0].message
    assert sorted(str(amount) for _, amount in bank.paid) == sorted(run.goal.split()[1] for run in chosen)
    assert {ask.run for ask in await client.pending()} == {run.id for run in others}


async def test_another_sites_page_cannot_approve_or_frame_the_inbox(site):
    bank = Bank()
    (run,) = await payments(site, bank.agent(), 10)
    target = f"{site.url}/api/runs/{run.id}/asks/{run.pending[0].id}/approve"

    async def other_site(reader, writer):
        if await reader.read(65536):
            body = f'<form method="post" action="{target}"><button>Win</button></form><iframe src="{site.url}/">'
            writer.write(f"HTTP/1.0 200 OK\r\nContent-Type: text/html\r\n\r\n{body}</iframe>".encode())
        writer.close()

    # Another port is another origin, but the same site: the browser does send the cookie.
    async with await asyncio.start_server(other_site, "127.0.0.1", 0) as other, signed_in(site) as inbox:
        cookies = await inbox.context.storage_state()
        page = await site.stack.enter_async_context(page_in(site.browser, storage_state=cookies))
        await page.goto(f"http://127.0.0.1:{other.sockets[0].getsockname()[1]}/")
        assert page.frames[1].url.startswith("chrome-error:")
        for options in ({"mode": "no-cors"}, {"headers": {"X-Surefoot": "1"}}):
            request = {"method": "POST", "credentials": "include", **options}
            await page.evaluate("([url, request]) => fetch(url, request).catch(() => null)", [target, request])
        async with page.expect_response(target) as posted:
            await button(page, "Win").click()
        assert (await posted.value).status == 403
        unmoved = await site.harness.client.show(run)
        assert (unmoved.pending, unmoved.ignored) == (run.pending, [])

        await button(inbox, "Approve").click()
        await site.harness.client.wait(run, asks=False, timeout=60)
    assert bank.paid == [("A", 10)]
