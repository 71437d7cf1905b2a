"""These tests share a browser, and each has a context of its own in it.

Playwright is bound to the event loop that started it. So each module here has `pytestmark = ON_THE_BROWSERS_LOOP`.
"""

import asyncio
import contextlib

import pytest_asyncio

from surefoot.testing import fixtures
from tests.browser import open_browser
from tests.web.conftest import open_site

_open_harness = contextlib.asynccontextmanager(fixtures.harness.__wrapped__)


@pytest_asyncio.fixture(scope="session", loop_scope="session")
async def browser():
    async with open_browser() as opened:
        yield opened


@pytest_asyncio.fixture(loop_scope="session")
async def site(browser, surefoot_server, tmp_path):
    earlier = asyncio.all_tasks()
    async with _open_harness(surefoot_server, tmp_path) as harness, open_site(harness, tmp_path) as made:
        made.browser = browser
        yield made
    # The loop outlives the test, so it does not cancel what the test has left running.
    for task in asyncio.all_tasks() - earlier - {asyncio.current_task()}:
        task.cancel()
