"""A customer's files, from an upload over HTTP to the approver's card."""

import asyncio
import base64

from playwright.async_api import expect

from surefoot.testing import ScriptedModel, call
from tests.engine.support import Bank
from tests.files.samples import image, pdf
from tests.web.api import path_of, refused
from tests.web.inbox import ON_THE_BROWSERS_LOOP, PHONE, card_of, fits, signed_in

pytestmark = ON_THE_BROWSERS_LOOP

NAME = '"><img src=x onerror=alert(1)>收据.html'


def upload(name, data):
    return {"name": name, "data": base64.b64encode(data).decode()}


async def test_uploads_are_shown_to_the_approver_and_to_nobody_else(site):
    harness, photo = site.harness, image() + bytes(12_000_000)
    await harness.serve(Bank().agent(), ScriptedModel(call("pay", amount=10), "Paid."))
    http = site.http(site.grant("shop", ["view", "start"], tenants=["acme"]))
    started = await http.post("/api/runs", json={"agent": "bank", "files": [upload("parcel.png", photo)]})
    run = await harness.client.wait(started.json()["id"])
    address = f"{path_of(run)}/files/{run.files[0].id}"
    served = await http.get(address)
    assert served.content == photo
    assert (served.headers["content-type"], served.headers["x-content-type-options"]) == ("image/png", "nosniff")
    assert "sandbox" in served.headers["content-security-policy"]
    refused(await site.http(site.grant("rival", ["view"], tenants=["globex"])).get(address), 404, "no run")
    refused(await site.http().get(address), 401, "token")

    for body, words in [
        ({}, "text: it is empty, and there are no files"),
        ({"files": [upload("a.png", b"<svg/>")]}, "a.png is not a JPEG"),
        ({"files": [{"name": "a.png", "data": "/etc/hosts."}]}, "base64"),
        ({"files": [upload("a.png", image()) | {"stored": "0" * 64}]}, "no such field"),
    ]:
        refused(await http.post(f"{path_of(run)}/messages", json=body), 422, words)
    reader, writer = await asyncio.open_connection(http.base_url.host, http.base_url.port)
    head = f"POST /api/runs HTTP/1.1\r\nHost: a\r\nAuthorization: Bearer {site.token}\r\nContent-Length: 99000000"
    writer.write(f"{head}\r\n\r\n".encode())
    assert b" 413 " in await reader.readline(), "It is refused before any of the body is sent."
    writer.close()

    async with signed_in(site, viewport=PHONE) as page:
        card = card_of(page, run)
        await card.locator("img").scroll_into_view_if_needed()
        await expect(card.locator("img")).to_have_js_property("naturalWidth", 40)
        assert (await http.post(f"{path_of(run)}/messages", json={"files": [upload(NAME, pdf())]})).status_code == 200
        async with page.expect_download() as download:
            await card.get_by_role("link", name=NAME).click()
        assert (await download.value).suggested_filename.endswith("收据.html.pdf")
        assert await fits(page)
        await page.goto(f"{site.url}/runs/{run.id}")
        files = page.locator("section.panel", has=page.get_by_role("heading", name="Files", exact=True))
        await expect(files.get_by_role("link")).to_have_text(["parcel.png", f"PDF{NAME}"])
