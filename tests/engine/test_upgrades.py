"""Two releases of Surefoot meet in one run."""

import json
from typing import Literal

import pytest
from pydantic import BaseModel

from surefoot import Budget, Policy, SurefootError
from surefoot.activities.host import Host
from surefoot.authoring.agent import spec_of
from surefoot.client.replay import journal_of
from surefoot.core import entries as e
from surefoot.core import messages as m
from surefoot.core.fold import fold
from surefoot.core.request import FirstRequest, Request
from surefoot.core.state import ForkOrigin, State
from surefoot.testing import ScriptedModel, call
from surefoot.workflows.guard import invocations
from surefoot.workflows.run import display
from surefoot.workflows.run.checkpoints import checkpoint, forked_state
from surefoot.workflows.run.first_entry import first_entry
from tests.engine.support import Bank, raw, states


@pytest.mark.parametrize("change", [{"version": 99}, {"outcome": {"status": "paused"}}])
@pytest.mark.parametrize("workflow", ["run", "run~2"])
def test_checkpoint_of_a_newer_release_is_neither_misread_nor_dropped(workflow, change):
    known = checkpoint(State(run="run", request=Request(goal="Pay")))

    def opened(body, rolled_over=workflow == "run"):
        return first_entry(
            workflow, "surefoot.bank", json.dumps({"checkpoint": body}).encode(), rolled_over=rolled_over
        )

    assert opened(known) == (e.Resumed(checkpoint=known), None)
    with pytest.raises(SurefootError, match="newer"):
        opened(known | change)
    assert "not valid" in opened(known | change | {"run": "another"})[1]


async def test_write_that_an_older_worker_cannot_read_is_handed_back_and_not_in_doubt(harness, monkeypatch):
    newer = [
        m.JournalTail.model_construct(start=0, digest="", entries=[e.Closed.model_construct(type="from_the_future")])
    ]
    usual = invocations._context
    monkeypatch.setattr(invocations, "_context", lambda *given: newer.pop() if newer else usual(*given))
    bank = Bank(risk="low", attempts=1)
    run = await harness.run(bank.agent(), "Pay", model=ScriptedModel(call("pay", amount=1), "Done."))
    assert (run.status, states(run), len(bank.paid), newer) == ("ok", ["done"], 1, [])


def test_ordinary_request_is_sent_with_only_the_fields_that_0_1_can_read():
    for kind, more in ((m.IntakeRequest, {}), (e.Requested, {"run": "run", "agent": "bank"})):
        sent = json.loads(kind(request=Request(goal="Pay"), **more).model_dump_json())
        assert sent["request"].keys() == FirstRequest.model_fields.keys()
        newer = kind(request=Request(goal="Pay", tenant="acme", guard=True, chat="key"), **more)
        assert kind.model_validate_json(newer.model_dump_json()) == newer


async def test_decision_whose_journal_a_worker_of_0_1_cannot_read_waits_for_another_worker(harness, monkeypatch):
    class Page(BaseModel):
        entries: list[Literal["known"]]

    usual, newer = Host.state, ["from_the_future"]

    async def state(host, tail):
        Page(entries=[newer.pop()] if newer else [])
        return await usual(host, tail)

    monkeypatch.setattr(Host, "state", state)
    run = await harness.run(Bank().agent(decide=Policy(attempts=1)), "Pay", model=ScriptedModel("Done."))
    assert (run.status, newer) == ("ok", [])


async def test_history_replays_when_the_memo_says_things_differently(harness, monkeypatch):
    bank = Bank(risk="low")
    run = await harness.run(bank.agent(), "Pay", model=ScriptedModel(call("pay", amount=1), "Done."))
    history = await raw(harness, run).fetch_history()
    usual, goals = display.memo_of, []

    def reworded(state):
        # Each wording is new, so a workflow that upserted the memo for its wording would add commands to the history.
        goals.append(f"Wording {len(goals)}")
        return usual(state).model_copy(update={"goal": goals[-1]})

    monkeypatch.setattr(display, "memo_of", reworded)
    assert (await journal_of(history, harness.client._temporal.data_converter))[-1].type == "closed"
    assert len(goals) > 1


def test_fork_spends_no_seconds_before_a_worker_takes_it_up():
    """A replay is not told when the workflow started, so nothing that it does may depend on that."""
    agent_spec, request = spec_of(Bank().agent(budget=Budget(seconds=60)), "scripted", 8), Request(goal="Pay")
    state = forked_state(
        State(run="run", accepted_spec=agent_spec), ForkOrigin(run="run", step=1), request, run="fork", now=0
    )
    entries = [e.Resumed(checkpoint=checkpoint(state), at=1), e.SpecAccepted(agent_spec=agent_spec, nonce="n", at=1000)]
    assert fold(entries).worked(1005) == 5
