import csv
import io
import json
from datetime import timedelta

import pytest

from surefoot import Agent, SurefootError
from surefoot.cli.commands.audit import csv_line
from surefoot.cli.filters import read_time
from surefoot.client.audit import replayed_audit
from surefoot.client.reader import Reader
from surefoot.core.filters import Filters
from surefoot.testing import ScriptedModel, call
from tests.cli.scripts import goal
from tests.engine import support
from tests.processes import until


async def test_each_write_refusal_and_undo_is_there_once_with_its_people(harness, monkeypatch):
    monkeypatch.setenv("SUREFOOT_ROLLOVER_EVENTS", "1")
    client, bank = harness.client, support.Bank()
    bank.pay.undo(lambda: None)
    child = bank.agent(model=ScriptedModel(call("pay", amount=7), "Paid."))
    first = [call("pay", amount=5), call("pay", amount=6), call("rob"), call("bank", goal="Pay"), "Done."]
    model = ScriptedModel(*first, call("pay", amount=8), "Done.")
    run = await harness.run(Agent("boss", tools=[bank.pay, child], model=model), "Go", user="u1")
    await client.approve(run, run.pending[0], arguments={"amount": 4}, by="manager")
    await client.reject(run, (await harness.wait(run)).pending[0], reason="Too much", by="courier")
    run = await harness.approve(await harness.wait(run))
    await client.send(run, "One more", by="driver")
    await harness.approve(await harness.wait(run))
    await client.rollback(run, to="c4", by="di")
    await harness.wait(run)
    await harness.stop()

    async def whole():
        found = [record async for record in client.audit()]
        return found if found and found[-1].parent else None

    found = await support.until(whole)
    assert [(each.call, each.outcome, each.asked_by) for each in found] == [
        ("c1", "done", "u1"),
        ("c2", "rejected", "u1"),
        ("c3", "refused", "u1"),
        ("c5", "done", "driver"),
        ("c5", "undone", "di"),
        ("c1", "done", "u1"),
    ]
    edited, rejected = found[:2]
    assert (edited.approved_by, edited.edited_from["amount"], edited.arguments["amount"]) == ("manager", "5", "4")
    assert (rejected.declined_by, rejected.comment, rejected.approved_by) == ("courier", "Too much", None)
    assert [each async for each in client.audit(since=found[3].time, until=found[4].time)] == [found[3]]
    assert [each async for each in client.audit(agent="bank")] == found[-1:]

    assert [each async for each in replayed_audit(client._temporal, client._reader, harness._scope, Filters())] == found
    read = Reader.read

    async def all_but_the_boss(reader, id):
        if id == run.id:
            raise SurefootError("It does not replay.")
        return await read(reader, id)

    monkeypatch.setattr(Reader, "read", all_but_the_boss)
    records = replayed_audit(client._temporal, client._reader, harness._scope, Filters())
    assert await anext(records) == found[-1]
    with pytest.raises(SurefootError, match=f"{run.id}: It does not replay"):
        await anext(records)


def test_audit_prints_json_lines_or_csv(cli, name):
    cli("run", "shop.py", goal({"mail": {"to": "Zoë,\n"}}, {"flaky": {}}), "--user", "=1+1", code=3)
    lines = until(lambda: cli("audit", "--agent", name, "--since", "1h").out.splitlines())
    assert [(row["outcome"], row["user"]) for row in map(json.loads, lines)] == [("done", "=1+1"), ("unknown", "=1+1")]
    row, _ = csv.DictReader(io.StringIO(cli("audit", "--agent", name, "--format", "csv").out))
    assert (row["user"], json.loads(row["arguments"])) == ("'=1+1", {"to": "Zoë,\n"})
    assert cli("audit", "--agent", name, "--until", "2020-01-01").out == ""


@pytest.mark.parametrize("text", ["=A1", "+1", "-1", "@SUM(A1)", " =A1", "\n=A1", "\t=A1", "\r=A1", "\uff1dA1"])
def test_no_cell_starts_like_a_formula(text):
    [[cell]] = csv.reader(io.StringIO(csv_line([text])))
    assert cell[0] in "'\\"


def test_until_includes_the_day_that_it_names():
    assert read_time("2026-01-05", "--until", whole_day=True) - read_time("2026-01-05", "--since") == timedelta(days=1)
