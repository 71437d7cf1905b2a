"""A real browser for tests. `python -m tests.browser` installs one if there is none."""

import contextlib
import os
import shutil
import subprocess
import sys

from playwright.async_api import async_playwright

# The headless shell is the build that Playwright itself downloads. It takes a third less CPU than the whole browser.
_SHELL = "chromium-headless-shell"
_NAMES = (_SHELL, "chromium", "chromium-browser", "google-chrome")


def _on_path():
    return next(filter(None, map(shutil.which, _NAMES)), None)


@contextlib.asynccontextmanager
async def open_browser():
    async with async_playwright() as playwright:
        only_loopback = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        browser = await playwright.chromium.launch(executable_path=_on_path(), args=[only_loopback])
        try:
            yield browser
        finally:
            await browser.close()


@contextlib.asynccontextmanager
async def page_in(browser, **options):
    """A page with its own cookies and storage."""
    async with await browser.new_context(**options) as context:
        page = await context.new_page()
        page.set_default_timeout(120_000)
        yield page


@contextlib.asynccontextmanager
async def open_page(**options):
    async with open_browser() as browser, page_in(browser, **options) as page:
        yield page


if __name__ == "__main__" and not shutil.which(_SHELL):
    if os.geteuid() == 0 and shutil.which("apt-get"):
        subprocess.run(["apt-get", "update", "-q"], check=False)
        subprocess.run(["apt-get", "install", "-q", "-y", "--no-install-recommends", _SHELL], check=False)
    if not _on_path():
        subprocess.run([sys.executable, "-m", "playwright", "install", "chromium"], check=True)
