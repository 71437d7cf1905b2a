"""Small parts that the inbox's tests share."""

import asyncio
import contextlib

import pytest
from playwright.async_api import expect

from surefoot.testing import ScriptedModel, call
from tests.browser import page_in

expect.set_options(timeout=60_000)
ON_THE_BROWSERS_LOOP = pytest.mark.asyncio(loop_scope="session")
PHONE = {"width": 360, "height": 740}


@contextlib.asynccontextmanager
async def signed_in(site, token=None, **options):
    """The inbox in a browser. The test fails if a script throws, or if the page breaks its own security policy."""
    faults = []
    async with page_in(site.browser, **options) as page:
        page.on("pageerror", lambda error: faults.append(error.stack))
        page.on("console", lambda said: "Content Security Policy" in said.text and faults.append(said.text))
        await page.goto(site.link(token))
        yield page
    assert faults == []


def button(within, name):
    return within.get_by_role("button", name=name, exact=True)


def card_of(page, run):
    return page.get_by_role("article").filter(has=page.locator(f'a[href="/runs/{run.id}"]'))


async def payments(site, agent, *amounts, **request):
    """For each amount, a run that waits for its payment to be approved. The oldest is first."""
    harness = site.harness
    await harness.serve(agent, PAYER)
    runs = [await harness.client.start(agent, f"Pay {amount}", **request) for amount in amounts]
    return sorted(await asyncio.gather(*map(harness.wait, runs)), key=lambda run: run.pending[0].opened_at)


async def fits(page):
    return await page.evaluate(
        "() => [document.documentElement, ...document.querySelectorAll('dialog, dialog > *')]"
        ".every((box) => box.scrollWidth <= box.clientWidth)"
    )


PAYER = ScriptedModel(lambda packet: call("pay", amount=packet.goal.split()[1]), "Over.")
