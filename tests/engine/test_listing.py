"""Lists of runs and asks, in pages."""

import asyncio

import pytest
from temporalio import workflow
from temporalio.worker import Worker

from surefoot import SurefootError
from surefoot.client.changes import Changes
from surefoot.core.memo import MEMO, Memo
from surefoot.core.names import WORKFLOW, task_queue
from surefoot.testing import ScriptedModel, call
from tests.engine.support import Bank, until


def paying(packet):
    return "Paid" if packet.calls() else call("pay", amount=5)


async def pages(page, **filters):
    found, cursor = [], None
    while True:
        each = await page(**filters, cursor=cursor)
        found.append(each.items)
        if (cursor := each.cursor) is None:
            return found


async def test_pages_hold_each_run_and_ask_once_while_runs_close_and_reopen(harness):
    agent, listing = Bank().agent(model=ScriptedModel(paying, repeat=True)), harness.client._internals.listing
    await harness.serve(agent)
    runs = await asyncio.gather(*(harness.run(agent, "Pay", id=f"{harness._scope}-{n}") for n in range(7)))

    async def listed(count, **filters):
        return len(await harness.client.list(**filters)) == count

    await until(lambda: listed(7, status="needs_human"))
    first = await listing.asks_page(limit=3)
    gone = [await harness.approve(run) for run in runs if run.id in {ask.run for ask in first.items}]
    await until(lambda: listed(3, status="ok"))
    rest = await listing.asks_page(limit=10, cursor=first.cursor)
    assert sorted(ask.run for ask in first.items + rest.items) == [run.id for run in runs]

    counted = await listing.count_runs()
    assert +counted.runs == {("bank", "needs_human"): 4, ("bank", "ok"): 3}
    assert counted.asks["bank", "approval"] == (4, rest.items[0].opened_at)

    await harness.rollback(await harness.send(gone[0], "Thanks"))
    await harness.send(gone[1], "Thanks")
    await until(lambda: listed(3, status="ok"))
    found = await pages(listing.runs_page, limit=2)
    assert [len(page) for page in found] == [2, 2, 2, 1]
    assert sorted(run.id for page in found for run in page) == [run.id for run in runs]
    assert await pages(listing.runs_page, limit=2, agent="it's") == [[]]


@workflow.defn(name=WORKFLOW, sandboxed=False)
class OtherVersion:
    @workflow.run
    async def run(self, request: dict) -> None:
        await workflow.sleep(3600)


async def test_a_run_that_does_not_replay_leaves_the_others_listed(harness, caplog):
    temporal, queue = harness.client._temporal, task_queue("other", harness._scope)
    memo = {MEMO: Memo(goal="Pay", status="needs_human", asks=None, open=["c1-0"])}
    odd = await temporal.start_workflow(WORKFLOW, {"goal": "Pay"}, id=f"{queue}-odd", task_queue=queue, memo=memo)
    worker = Worker(temporal, task_queue=queue, workflows=[OtherVersion], build_id="other")
    async with worker, Changes(temporal, odd.id) as changes:
        await changes.progress()
    run = await harness.run(Bank().agent(), "Pay", model=ScriptedModel(call("pay", amount=5)))
    assert await until(harness.client.pending) == run.pending
    assert "does not replay" in caplog.text


@pytest.mark.parametrize("cursor", ["nonsense", "e30=x!", "eyJ0b2tlbiI6IkFBQUEifQ=="])
async def test_a_made_up_cursor_is_refused(harness, cursor):
    with pytest.raises(SurefootError, match="cursor"):
        await harness.client._internals.listing.runs_page(limit=2, cursor=cursor)
