"""The payments service as a real process, and the agents' client for it."""

import asyncio
import contextlib
import sys
from decimal import Decimal

import httpx
import psutil
import pytest

from surefoot import SurefootError, ToolError
from surefoot.agents.payments.client import amounts_in, connected
from tests.agents.helpers import until

REFUND = {"order_id": "1001", "amount": "49.90", "reference": "same"}
INVOICE = {"account": "main", "customer": "customer-17", "amount": "10.00", "description": "", "reference": "same"}

WORKER = """
import asyncio, sys
from surefoot.agents.payments.client import connected

async def main():
    async with connected("SUREFOOT_REFUND") as payments:
        print((await payments.post("/refunds", order_id="1001", amount="5", reference="r"))["id"], flush=True)
        sys.stdin.read()

asyncio.run(main())
"""


async def test_service_carries_out_a_repeated_request_twice_and_a_bad_one_never(service):
    for bad in ({"amount": "-1"}, {"amount": "0"}, {"amount": "NaN"}, {"amount": 5}, {"amount": "1.001"}, {"x": "y"}):
        assert (await service.http.post("/refunds", json=REFUND | bad)).status_code == 422
    assert (await service.http.post("/refunds", data=REFUND)).status_code == 400
    for _ in range(2):
        await service.post("/refunds", **REFUND)
        await service.post("/invoices", **INVOICE)
    assert await service.ledger() == [("refund", "1001", "49.90"), ("invoice", "main", "10.00")] * 2
    assert len(await service.get("/refunds", reference="same")) == 2
    assert await service.get("/refunds", reference="other") == []


async def test_each_fault_comes_before_or_after_acting_as_it_says(service):
    async def entries(count):
        return len(await service.ledger()) == count

    await service.fault("refund", "fail")
    assert (await service.http.post("/refunds", json=REFUND)).status_code == 503
    await service.fault("refund", "delay_before", seconds=600)
    with pytest.raises(httpx.ReadTimeout):
        await service.http.post("/refunds", json=REFUND, timeout=httpx.Timeout(60, read=0.3))
    assert await entries(0)
    await service.http.delete("/faults")
    await until(lambda: entries(1))

    await service.fault("refund", "drop_reply")
    with pytest.raises(httpx.RemoteProtocolError):
        await service.post("/refunds", **REFUND)
    assert await entries(2)

    await service.fault("refund", "delay_after", seconds=600)
    held = asyncio.create_task(service.post("/refunds", **REFUND))
    await until(lambda: entries(3))
    assert not held.done()
    await service.http.delete("/faults")
    assert (await held)["id"] == "re-3"


async def test_sample_is_shared_by_workers_that_start_at_once_and_ends_when_they_are_killed():
    pipes = {"stdin": asyncio.subprocess.PIPE, "stdout": asyncio.subprocess.PIPE}
    workers = [await asyncio.create_subprocess_exec(sys.executable, "-c", WORKER, **pipes) for _ in range(2)]
    try:
        assert sorted([await worker.stdout.readline() for worker in workers]) == [b"re-1\n", b"re-2\n"]
        services = [child for worker in workers for child in psutil.Process(worker.pid).children()]
        assert len(services) == 2
    finally:
        for worker in workers:
            worker.kill()
            await worker.communicate()

    async def ended(process):
        with contextlib.suppress(psutil.NoSuchProcess):
            return process.status() == psutil.STATUS_ZOMBIE
        return True

    await until(lambda: ended(services[0]))
    await until(lambda: ended(services[1]))
    async with connected("SUREFOOT_REFUND") as payments:
        assert (await payments.get("/orders/1001"))["refunded"] == "10.00"
        assert payments.once_key("1001") != "1001"


async def test_look_up_at_a_wrong_url_is_an_error_and_never_nothing_found(service, monkeypatch):
    monkeypatch.setenv("SUREFOOT_REFUND_URL", f"{service.http.base_url}/wrong")
    async with connected("SUREFOOT_REFUND") as payments:
        with pytest.raises(ToolError, match="There is no GET"):
            await payments.find("/refunds", "same")


@pytest.mark.parametrize(
    ("name", "value"), [("URL", "user:canary@payments"), ("URL", "http://"), ("TIMEOUT", "soon"), ("TIMEOUT", "0")]
)
async def test_bad_setting_is_named(monkeypatch, name, value):
    monkeypatch.setenv(f"SUREFOOT_REFUND_{name}", value)
    with pytest.raises(SurefootError, match=f"SUREFOOT_REFUND_{name}") as raised:
        async with connected("SUREFOOT_REFUND"):
            pass
    assert "canary" not in str(raised.value)


@pytest.mark.parametrize(
    ("text", "amounts"),
    [
        ("Refund order 1001, it came 3 days late", []),
        ("Refund $20 on order 1001.", ["20"]),
        ("It is 1,200.50, or 1200.50 USD.", ["1200.50"]),
        ("10.00 or 15 euros", ["10", "15"]),
        (" 120 ", ["120"]),
        ("€1.200,50 or $5k on 12.10.2030", []),
    ],
)
def test_amounts_are_read_only_where_they_are_plain(text, amounts):
    assert amounts_in(text) == list(map(Decimal, amounts))
