"""Calling a guard over HTTP."""

from surefoot import Guard
from tests.engine.support import Bank
from tests.web.api import refused


async def test_http_answers_202_until_the_call_ends_and_only_to_the_token_that_began_the_run(site):
    bank, harness = Bank(), site.harness
    await harness.serve(Guard("bank", tools=[bank.pay]))
    shop, path = site.http(site.grant("shop", ["start"])), f"/api/runs/{harness._scope}/calls"
    body, key = {"guard": "bank", "tool": "pay", "arguments": {"amount": 5}}, {"Idempotency-Key": "k"}
    refused(await shop.post(path, json=body), 422, "dempotency")
    pending = await shop.post(path, json=body, headers=key)
    assert (pending.status_code, pending.json()["status"]) == (202, "pending")
    await harness.client.approve(harness._scope, pending.json()["ask"]["id"])
    done = await shop.post(path, json=body | {"wait": 30}, headers={"Idempotency-Key": '"k"'})
    assert (done.status_code, done.json()["result"], len(bank.paid)) == (200, {"receipt": 1}, 1)
    refused(await shop.post(path, json=body | {"arguments": {"amount": 6}}, headers=key), 409, "other arguments")
    refused(await site.http(site.grant("other", ["start"])).post(path, json=body, headers=key), 409, "someone else")
    refused(await site.http(site.grant("viewer", ["view"])).post(path, json=body, headers=key), 403, "'start'")
