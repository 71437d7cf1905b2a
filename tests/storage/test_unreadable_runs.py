"""A run that cannot be decrypted is named, and hides no other run."""

import asyncio

import pytest

from surefoot import Client, SurefootError
from surefoot.testing import ScriptedModel, call
from tests.engine.support import Bank, until
from tests.storage.support import KEYS, OLD, command, connected, id_of, new_namespace


async def test_lists_name_a_run_that_cannot_be_decrypted_and_show_the_others(surefoot_server, capsys, monkeypatch):
    monkeypatch.setenv("TEMPORAL_ADDRESS", surefoot_server.address)
    monkeypatch.setenv("TEMPORAL_NAMESPACE", await new_namespace(surefoot_server))
    plain, keyed = [Client(await connected(surefoot_server, **{KEYS: keys})) for keys in ("", OLD)]
    for client, name in ((keyed, "secret"), (plain, "open")):
        bank = Bank(approval=lambda amount: amount > 1)
        agent = bank.agent(model=ScriptedModel(call("pay", amount=1), call("pay", amount=5)))
        agent.name = name
        async with client.serving(agent):
            await client.wait(await client.start(agent, "Pay", id=f"{name}-run"), timeout=60)

    async def both_wait():
        return len(await keyed.pending()) == 2

    await until(both_wait)
    for words, field, shown in (("list", "id", ["open-run", "secret-run"]), ("pending", "run", ["open-run"])):
        done = await asyncio.to_thread(command, capsys, words, "--json")
        assert sorted(each[field] for each in done.json) == shown
        assert ("secret-run" in done.err, id_of(OLD) in done.err) == (True, True)
    assert "secret-run" in (await asyncio.to_thread(command, capsys, "pending", "--agent", "secret", code=1)).err
    assert (await plain._internals.listing.count_runs()).runs.total() == 2
    records = plain.audit()
    assert (await anext(records)).run == "open-run"
    with pytest.raises(SurefootError, match="secret-run"):
        await anext(records)
