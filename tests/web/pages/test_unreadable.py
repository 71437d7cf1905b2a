"""The API and the inbox name a run that they cannot decrypt, and show the others."""

from playwright.async_api import expect

from surefoot import Client
from tests.engine.support import Bank, until
from tests.storage.support import KEYS, OLD, connected
from tests.web.api import waiting
from tests.web.inbox import ON_THE_BROWSERS_LOOP, card_of, signed_in

pytestmark = ON_THE_BROWSERS_LOOP


async def test_api_and_inbox_name_a_run_that_cannot_be_decrypted(site, surefoot_server):
    keyed = Client(await connected(surefoot_server, **{KEYS: OLD}), site.harness._scope)
    secret, run = await keyed.start("other", "Pay"), await waiting(site, Bank())
    http = site.http(site.token)
    await until(site.harness.client.pending)
    for path, field, shown in (("runs", "id", {run.id, secret.id}), ("asks", "run", {run.id})):
        response = await http.get(f"/api/{path}")
        assert ({each[field] for each in response.json()}, response.headers["Surefoot-Unreadable"]) == (
            shown,
            secret.id,
        )
    async with signed_in(site) as page:
        await expect(card_of(page, run)).to_be_visible()
        await expect(page.get_by_role("link", name=secret.id)).to_be_visible()
