"""The example shop, in a browser, with its worker and its application as real processes."""

import asyncio
import contextlib
import re
import shutil
import sqlite3
import sys

from playwright.async_api import expect

from surefoot import Client
from surefoot.server.connection import connect_to
from tests.browser import open_page
from tests.cli.conftest import own_server  # noqa: F401
from tests.files.samples import image
from tests.processes import CHECKOUT, ENGINE, Commands

SHOP = CHECKOUT / "examples/shop"
STALLING = """
import asyncio
from imitation import Imitation
from support import agent

whole = Imitation.complete_streaming

async def stall(self, packet):
    async for piece in whole(self, packet):
        if piece == "about ":
            yield "to say "
            await asyncio.Event().wait()
        yield piece

Imitation.complete_streaming = stall
"""


async def say(page, text):
    await page.get_by_label("Message").fill(text)
    await page.get_by_role("button", name="Send").click()


def refunds(folder):
    with contextlib.closing(sqlite3.connect(folder / "shop.db")) as db:
        return db.execute("SELECT tenant, order_id FROM refunds").fetchall()


async def test_customers_of_two_tenants_chat_through_a_killed_worker(own_server, tmp_path):  # noqa: F811
    expect.set_options(timeout=60_000)
    shutil.copytree(SHOP, tmp_path, dirs_exist_ok=True)
    (tmp_path / "stalling.py").write_text(STALLING)
    with Commands(own_server, tmp_path, ENGINE) as surefoot:
        shop = surefoot.spawn("-m", "uvicorn", "--app-dir", SHOP, "app:app", "--port", 0, program=(sys.executable,))
        doomed = await asyncio.to_thread(surefoot.worker, "stalling.py")
        await asyncio.to_thread(shop.says, "CTRL+C to quit")
        [url] = re.findall(r"running on (http\S+)", shop.err)
        staff = Client(await connect_to(own_server, tmp_path / "home"))
        async with open_page() as page:
            replies, status = page.locator(".agent:not(:empty)"), page.get_by_role("status")
            await page.goto(f"{url}/?customer=ann")
            photo = {"name": "kettle.png", "mimeType": "image/png", "buffer": image()}
            await page.get_by_label("Photos or PDFs").set_input_files(photo)
            await say(page, "Order 1001 is <b>broken</b>")
            await expect(replies).to_have_text(["I am sorry to say"])
            doomed.kill()
            await asyncio.to_thread(surefoot.worker, SHOP / "support.py")
            sorry = "I am sorry about a steel kettle. I will ask for a refund."
            await expect(replies).to_have_text([sorry])
            await expect(status).to_have_text(re.compile("Waiting"))

            await page.reload()
            await expect(page.locator(".user")).to_have_text(["Order 1001 is <b>broken</b> (kettle.png)"])
            await expect(status).to_have_text(re.compile("Waiting"))
            [ask] = await staff.pending(tenant="kettles")
            assert ([file.name for file in ask.files], refunds(tmp_path)) == (["kettle.png"], [])
            await staff.approve(ask.run, ask)
            await expect(replies).to_have_text([sorry, "Your money is on its way back."])

            await page.get_by_role("link", name="Bo").click()
            anns_chat = await page.request.post(
                f"{url}/chats/{ask.run}?customer=bo",
                data="{}",
                headers={"Content-Type": "application/json"},
            )
            assert (await anns_chat.text()).strip() == 'data: {"type":"problem","text":""}'
            await say(page, "Refund 1001")
            await expect(replies).to_have_text(["Sorry, I cannot help with that."])
            await say(page, "Refund 2001")
            await expect(status).to_have_text(re.compile("Waiting"))
            await say(page, "Cancel that, I found the parcel")
            await expect(replies.last).to_have_text("I have withdrawn the refund.")
            await page.reload()
            await expect(page.locator(".user")).to_have_count(3)
            await expect(replies.last).to_have_text("I have withdrawn the refund.")
        assert (await staff.pending(), refunds(tmp_path)) == ([], [("kettles", "1001")])
