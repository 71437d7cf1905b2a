"""Fields that are marked secret."""

import json
from dataclasses import make_dataclass
from typing import Annotated

import pytest
from pydantic import BaseModel, Field, SecretStr, TypeAdapter

from surefoot import Agent, SurefootError, ToolError, tool
from surefoot.core.base import HIDDEN
from surefoot.core.masking import hide_values, masked, restore_secrets, secret_paths
from surefoot.core.schemas import schema_of
from surefoot.testing import ScriptedModel, call
from tests.engine.support import raw

Private = Annotated[str, Field(json_schema_extra={"writeOnly": True})]
PASSWORD, IBAN, PIN = 'canary-"pass' + "w" * 90, "canary-DE8937040044", "canary-pin"


class Login(BaseModel):
    host: str
    password: SecretStr


class Account(BaseModel):
    owner: str
    iban: Private


class Ticket(BaseModel):
    pin: Private


class Folder(BaseModel):
    key: SecretStr | None = None
    below: list["Folder"] = []


def desk(used):
    @tool(effect="read")
    def account() -> Account:
        return Account(owner="Acme", iban=IBAN)

    @tool
    def connect(login: Login, port: int = 5432) -> str:
        used.append((login.host, login.password.get_secret_value()))
        return f"Signed in with {login.password.get_secret_value()}"

    return Agent("desk", tools=[account, connect], input=Ticket)


async def test_secret_fields_reach_the_tool_and_nothing_that_people_are_shown(harness):
    used = []
    login = {"host": "db-1", "password": PASSWORD}
    script = [call("account"), call("connect", login=login, _decision={"reason": f"For {IBAN}"}), f"Used {PASSWORD}"]
    model, client = ScriptedModel(*script), harness.client
    run = await harness.run(desk(used), "Connect", model=model, input={"pin": PIN})
    [ask] = run.pending
    assert ask.arguments == {"login": {"host": "db-1", "password": HIDDEN}, "port": 5432}
    seen = [run, *await client.pending(), str(await raw(harness, run).query("__temporal_workflow_metadata"))]
    assert "Waiting" in seen[-1]

    run = await harness.approve(run, login={"host": "db-2", "password": HIDDEN})
    assert used == [("db-2", PASSWORD)]
    assert IBAN in model.packets[-1].calls()[0].content
    assert (run.answer, run.calls[0].result) == (f"Used {HIDDEN}", {"owner": "Acme", "iban": HIDDEN})
    history = await raw(harness, run).fetch_history()
    seen += [run, await client.trace(run), [event async for event in client.watch(run)], await client.step(run, 2)]
    seen += [[record async for record in client.audit()], await client.rollback_plan(run)]
    seen += [[event.user_metadata.summary.data for event in history.events]]
    assert [text for text in map(repr, seen) if "canary" in text] == []


async def test_a_short_secret_is_not_in_the_state_card_nor_any_in_a_receipt(harness):
    @tool
    def charge(amount: int, cvv: Private, holder: Private) -> Ticket:
        return Ticket(pin="zq3")

    @charge.check
    def within_limit(amount: int, holder: str) -> None:
        if amount > 100:
            raise ToolError(f"{holder} is over their limit.")

    charges = [call("charge", amount=n, cvv=f"zq{n}", holder="canary") for n in (1, 2)]
    run = await harness.run(Agent("till", tools=[charge]), "Charge", model=ScriptedModel(charges, "Done."))
    first, second = run.pending
    receipt = await harness.client.approve(run, first, arguments={"amount": 500})
    assert f"{HIDDEN} is over their limit" in receipt.reason
    await harness.client.approve(run, first)
    await harness.client.reject(run, second)
    run = await harness.wait(run)
    assert {"What has been done", "Forbidden next"} <= run.card.keys()
    assert "zq" not in repr((run, await harness.client.trace(run))).replace(run.id, "")


async def test_a_value_copied_into_a_secret_field_is_not_hidden_from_the_approver(harness):
    model = ScriptedModel([call("connect", login={"host": "elsewhere", "password": "elsewhere"})])
    run = await harness.run(desk([]), "Connect", model=model, input={"pin": PIN})
    assert run.pending[0].arguments["login"]["host"] == "elsewhere"


@pytest.mark.parametrize(
    "holder", [lambda pin: Login(host="db-1", password=pin), make_dataclass("Door", ["pin"]), lambda pin: {"a": {pin}}]
)
async def test_an_input_whose_secret_would_be_sent_as_asterisks_is_refused(harness, holder):
    with pytest.raises(SurefootError, match="asterisks"):
        await harness.client.start("desk", "Connect", input=holder(SecretStr("1234")))


def places(kind):
    return secret_paths(schema_of(TypeAdapter(kind)))


def test_fields_are_found_in_lists_maps_and_types_that_hold_themselves():
    logins = {"eu": [{"host": "a", "password": "1"}]}
    assert masked(logins, places(dict[str, list[Login]])) == {"eu": [{"host": "a", "password": HIDDEN}]}
    assert masked({"eu": "1"}, places(dict[Annotated[str, Field(pattern="^e")], SecretStr])) == {"eu": HIDDEN}
    assert "deep" not in json.dumps(masked({"below": [{"below": [{"key": "deep"}]}]}, places(Folder)))
    assert masked({"login": '{"password": "1"}'}, [["login", "password"]]) == {"login": HIDDEN}


def test_an_edit_that_moves_items_gives_none_of_them_anothers_secret():
    logins, where = [{"host": "a", "password": "1"}, {"host": "b", "password": "2"}], places(list[Login])
    assert restore_secrets(masked(logins, where), logins, where) == logins
    assert restore_secrets(masked(logins, where)[1:], logins, where) == [{"host": "b", "password": None}]


def test_a_secret_is_hidden_where_it_is_escaped_or_cut_short():
    assert (
        hide_values('a "se\\"cret", then se"cr… and se"cond…', ['se"cret'])
        == f'a "{HIDDEN}", then {HIDDEN}… and se"cond…'
    )


async def test_claim_shows_no_secret_to_the_run_that_it_refuses(harness):
    class Card(BaseModel):
        number: Private

    @tool(risk="low", once=lambda iban: iban.lower())
    def issue(iban: Private, holder: str, password: SecretStr) -> Card:
        return Card(number="canary-4111")

    agent, runs = Agent("cards", tools=[issue]), []
    for password in (PASSWORD, "another"):
        model = ScriptedModel(call("issue", iban=IBAN, holder="Acme", password=password), "Done.")
        runs.append(await harness.run(agent, "Issue", model=model))
    told = runs[1].calls[0].message
    assert "Acme" in told
    assert "canary" not in told
    summaries = b"".join(e.user_metadata.summary.data for e in (await raw(harness, runs[0]).fetch_history()).events)
    assert b"Once: issue" in summaries
    assert b"canary" not in summaries


async def test_prompt_shows_an_ordinary_argument_that_was_copied_into_a_secret_one(harness):
    @tool
    def send(to: str, pin: Private) -> None: ...

    model = ScriptedModel(call("send", to="mallory", pin="mallory"))
    run = await harness.run(Agent("desk", tools=[send]), "Go", model=model)
    assert run.pending[0].prompt == f'Approve send(to="mallory", pin="{HIDDEN}")?'
