"""A run's page and its row in the list say what really happened."""

import re
import threading

from playwright.async_api import expect
from temporalio.api.sdk.v1 import WorkflowMetadata

from surefoot import Agent, Guard, ToolContext, ToolError, tool
from surefoot.testing import ScriptedModel, call
from tests.engine.support import Bank, raw
from tests.engine.test_rollback import Shelf
from tests.web.inbox import ON_THE_BROWSERS_LOOP, PHONE, button, fits, signed_in

pytestmark = ON_THE_BROWSERS_LOOP


def panel(page, heading):
    return page.locator("section.panel", has=page.get_by_role("heading", name=heading, exact=True))


async def test_parent_shows_its_childs_writes_and_a_conversation_shows_every_turn(site):
    harness, client = site.harness, site.harness.client

    @tool
    def send_email(to: str) -> None: ...

    mailer = Agent("mailer", tools=[send_email], model=ScriptedModel(call(send_email, to="kim@example.com"), "Sent."))
    model = ScriptedModel(call("mailer", goal="Tell Kim"), "Kim knows.", "An hour ago.", "You are welcome.")
    run = await harness.run(Agent("boss", tools=[mailer], model=model), "Tell Kim")
    metadata = await raw(harness, run).query("__temporal_workflow_metadata", result_type=WorkflowMetadata)
    assert run.pending[0].id in metadata.current_details
    run = await harness.approve(run)
    (effect,) = run.effects
    assert (effect.undoable, [each.tool for each in effect.child_effects]) == (False, ["send_email"])

    async with signed_in(site) as page:
        await page.goto(f"{site.url}/runs/{run.id}")
        await expect(panel(page, "Effects")).to_contain_text(re.compile("Send email.*Cannot be undone.*kim@example"))
        await expect(panel(page, "Effects")).not_to_contain_text("Can be undone")
        await button(page, "Roll back…").click()
        await expect(page.get_by_role("dialog")).to_contain_text("None of these changes can be undone")
        await expect(button(page, "Roll back")).to_be_disabled()
        await button(page, "Back").click()

        await harness.send(run, "When?")
        await expect(panel(page, "Conversation")).to_contain_text("An hour ago.", timeout=12_000)
        await harness.send(run, "Thanks")
        await client.rollback(run)
        said = ["Tell Kim", "Kim knows.", "When?", "An hour ago.", "Thanks", "You are welcome."]
        await expect(panel(page, "Conversation").get_by_role("listitem")).to_contain_text(said)
        await expect(page.locator(".timeline")).to_contain_text("Thanks")


async def test_rollback_that_waits_is_stopped_and_is_tried_again_is_told_as_it_is(site):
    harness, client = site.harness, site.harness.client
    shelf = Shelf(ToolError("The shelf is locked."))
    agent, model = Agent("shelf", tools=shelf.tools), ScriptedModel([call("put", item=each) for each in "abc"], "Done.")
    run = await harness.run(agent, f"Stock {'the shelves of the north store, ' * 10}aisle 41", model=model)
    await harness.stop()
    await client.rollback(run, by="omar")
    async with signed_in(site, viewport=PHONE) as page:
        heading, row = page.locator(".run-heading"), page.get_by_role("listitem")
        await page.goto(f"{site.url}/runs/{run.id}")
        await expect(heading).to_contain_text("Waits for a worker")
        await expect(page.get_by_role("main")).to_contain_text("Rollback by omar waits for a worker")
        await expect(button(page, "Cancel run…")).to_be_in_viewport()

        await harness.serve(agent, model)
        await button(page, "Stop the rollback…").click()
        await button(page, "Stop the rollback").click()
        await expect(heading).to_contain_text("Not fully rolled back · 3 writes still stand")
        await page.get_by_role("link", name="Runs").click()
        await expect(row).to_contain_text(re.compile("aisle 41.*Not fully rolled back · 3 writes still stand"))
        assert await fits(page)

        await row.get_by_role("link").click()
        await expect(panel(page, "Effects")).to_contain_text("The shelf is locked.")
        await button(page, "Roll back…").click()
        await button(page, "Roll back").click()
        await expect(heading.locator("strong")).to_have_text("Rolled back")
        await expect(panel(page, "Effects")).not_to_contain_text("The shelf is locked.")
    (listed,), ended = await client.list(), await client.show(run)
    assert abs((listed.started_at - run.started_at).total_seconds()) < 1
    assert list(ended.links) == ([run.id, f"{run.id}~2", f"{run.id}~3"] if ended.link else [])


async def test_page_shows_input_steps_arguments_and_progress_and_a_guards_calls(site):
    harness, client, finish = site.harness, site.harness.client, threading.Event()

    @tool(effect="read")
    def check_host(host: str) -> str:
        return f"{host} is up"

    @tool(risk="low")
    def migrate(ctx: ToolContext) -> None:
        ctx.progress("3 of 7 tables")
        finish.wait(60)

    model = ScriptedModel(*(call(check_host, host=f"db-{each}") for each in range(2)), call(migrate))
    await harness.serve(Agent("ops", tools=[check_host, migrate]), model)
    run = await client.start("ops", "Migrate", input={"ticket": "OPS-12"})
    await harness.serve(Guard("bank", tools=[Bank().pay]))
    called = await client.call("bank", "pay", {"amount": 5}, reason="The invoice is due", wait=0)
    async with signed_in(site) as page:
        await page.goto(f"{site.url}/runs/{run.id}")
        try:
            await expect(panel(page, "Now")).to_contain_text("3 of 7 tables")
            await expect(panel(page, "Input")).to_contain_text("OPS-12")
            line = page.locator(".timeline > li", has_text="host: db-1")
            await expect(line).to_contain_text("Step 2")
            await line.get_by_text("Arguments and result").click()
            await expect(line).to_contain_text("db-1 is up")
            await client.cancel(run)
            at_cancel = (await client.show(run)).usage.seconds
            await expect(page.locator(".timeline")).to_contain_text("Cancelled by")
        finally:
            finish.set()
        assert (await client.wait(run, timeout=60)).usage.seconds > at_cancel

        await page.goto(f"{site.url}/runs/{called.run}")
        await expect(page.get_by_role("article")).to_contain_text("Why, in the caller\u2019s words")
        await button(page, "Approve").click()
        await expect(page.locator(".timeline")).to_contain_text(
            re.compile("Call 1The caller asked for: Pay.*Pay: done")
        )
        await expect(page.locator(".run-heading")).to_contain_text("bank guard · 1 call")
        await expect(page.get_by_role("main")).not_to_contain_text(re.compile("model", re.IGNORECASE))


async def test_guards_run_of_many_calls_has_a_line_for_each_and_its_newest_writes(site):
    @tool(risk="low")
    def note(number: int) -> None: ...

    await site.harness.serve(Guard("desk", tools=[note]))
    for number in range(22):
        await site.harness.client.call("desk", "note", {"number": number}, run="notes-chat", wait=None)
    async with signed_in(site, viewport=PHONE) as page:
        await page.goto(f"{site.url}/runs/notes-chat")
        lines, writes = page.locator(".timeline > li"), panel(page, "Effects").get_by_role("listitem")
        await expect(lines).to_contain_text([f"Call {number + 1}Note: done" for number in range(22)])
        assert (await lines.count(), await writes.count(), await fits(page)) == (23, 20, True)
        await button(page, "Show 2 earlier writes").click()
        await expect(writes).to_have_count(22)
        await button(page, "Cancel run…").click()
        await expect(page.get_by_role("dialog")).to_contain_text("A later call opens the run again")
