"""What a person can read and do in Temporal's Web UI, in a real browser."""

from surefoot.testing import ScriptedModel, call
from tests.browser import open_page
from tests.engine.support import Bank


async def test_web_ui_tells_the_story_and_can_approve(harness):
    bank = Bank()
    model = ScriptedModel(
        call("balance", _decision={"reason": "See what is there"}),
        call("pay", amount=10, _decision={"reason": "It is owed"}),
        "Paid.",
    )
    run = await harness.run(bank.agent(), "Pay the **rent** [now](http://127.0.0.1/)", model=model)
    ask = run.pending[0].id
    async with open_page(viewport={"width": 1500, "height": 1000}) as page:
        await page.goto(run.link)
        for words in "Step 1: decide", "c1: balance", "See what is there", "Step 2: decide", f"approval {ask}":
            await page.get_by_text(words).first.wait_for()

        await page.get_by_text("User Metadata").first.click()
        await page.frame_locator("iframe").first.get_by_text(run.goal).wait_for()
        await page.frame_locator("iframe").last.get_by_text("It is owed").wait_for()

        await page.get_by_role("button", name="More Actions").click()
        await page.get_by_role("menuitem", name="Send a Signal").click()
        await page.locator("dialog[open]").get_by_test_id("signal-select-button").click()
        await page.get_by_role("option", name="approve").click()
        await page.locator("dialog[open] .cm-content").fill(f'{{"ask": "{ask}", "by": "web"}}')
        # By keyboard: the editor reformats when it loses focus, and that moves the button from under a click.
        await page.locator("dialog[open] .cm-content").blur()
        await page.locator("dialog[open]").get_by_role("button", name="Submit").press("Enter")
        run = await harness.client.wait(run, asks=False, timeout=60)
    assert (run.status, run.effects[0].approved_by) == ("ok", "web")
