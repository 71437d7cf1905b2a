"""What a tool and its hooks receive, where validation depends on time, on a deploy or on what was left out."""

import itertools
import threading
from datetime import date, timedelta
from typing import Annotated, Literal
from uuid import UUID, uuid4

import pydantic as p
import pytest

from surefoot import Agent, SurefootError, ToolContext, ToolError, tool
from surefoot.authoring.schema_signatures import SchemaSignature
from surefoot.authoring.tools import Tool
from surefoot.client.requests import checked_request
from surefoot.models import Reply
from surefoot.testing import ScriptedModel, call
from tests.authoring.support import Worker
from tests.engine.support import expired

Cents = Annotated[int, p.AfterValidator(lambda dollars: dollars * 100)]


class Changes(p.BaseModel):
    email: str | None = None
    phone: str | None = None
    active: bool = True
    request: UUID = p.Field(default_factory=uuid4)


def taking(annotation, home):
    received = []

    def work(x):
        received.append(x)

    work.__annotations__ = {"x": annotation}
    worker = Worker(tool(work), home)
    worker.tool.undo(work)
    return worker, received


async def test_generated_value_is_shown_stays_unset_and_is_the_same_for_each_use(tmp_path):
    worker, received = taking(list[Changes], tmp_path)
    stored = await worker.accept({"x": [{"email": "a"}]})
    assert await worker.accept(stored) == stored
    await worker.invoke("call", stored)
    await worker.invoke("undo", stored)
    uses = [(str(each.request), each.model_fields_set) for (each,) in received]
    assert uses == [(stored["x"][0]["request"], {"email"})] * 2


async def test_generated_value_that_an_approver_edits_is_set(tmp_path):
    worker, received = taking(Changes, tmp_path)
    stored = await worker.accept({"x": {}})
    await worker.call(x=stored["x"] | {"request": str(UUID(int=1))})
    assert received[0].model_dump(exclude_unset=True) == {"request": UUID(int=1)}


async def test_value_read_from_the_clock_is_fixed_when_the_call_is_validated(tmp_path):
    clock = (date(2026, 1, 1) + timedelta(days) for days in itertools.count())

    class Booking(p.BaseModel):
        day: Annotated[date, p.BeforeValidator(lambda value: next(clock) if value == "today" else value)]
        price: Cents
        id: UUID | None = None

        @p.model_validator(mode="after")
        def number(self):
            self.id = self.id or uuid4()
            return self

    worker, received = taking(Booking, tmp_path)
    stored = await worker.accept({"x": {"day": "today", "price": 3}})
    await worker.invoke("call", stored)
    assert stored["x"] == {"day": str(received[0].day), "price": 3, "id": str(received[0].id)}
    assert received[0].price == 300


async def test_rule_that_no_longer_holds_stops_the_write_but_not_its_undo(tmp_path):
    taken = set()

    class Account(p.BaseModel):
        name: str
        deposit: Cents
        opens: p.FutureDate | None = None

        @p.field_validator("name")
        @classmethod
        def is_free(cls, name):
            assert name not in taken
            return name

    worker, received = taking(Account, tmp_path)
    stored = await worker.accept({"x": {"name": "ann", "deposit": 2}})
    taken.add("ann")
    assert (await worker.invoke("call", stored)).failure.code == "refused"
    await worker.invoke("undo", {"x": stored["x"] | {"opens": "2020-01-01"}})
    assert received == [Account.model_construct(name="ann", deposit=200, opens=date(2020, 1, 1))]


class Ignoring(p.BaseModel, extra="ignore"):
    n: int


class Lax(p.BaseModel, strict=False):
    on: bool


class Nested(p.BaseModel):
    n: int = p.Field(0, validation_alias=p.AliasPath("a", 0))


class Wrapped(p.BaseModel):
    n: int = 0
    day: date | None = None

    @p.model_validator(mode="before")
    @classmethod
    def unchanged(cls, value):
        return value


class Cat(p.BaseModel):
    kind: Literal["cat"]


class Dog(p.BaseModel):
    kind: Literal["dog"]
    lead: bool = False


@pytest.mark.parametrize(
    ("annotation", "sent", "expected"),
    [
        (Ignoring, {"n": 1, "other": 2}, {"n": 1}),
        (Lax, {"on": "yes"}, {"on": True}),
        (Nested, {"n": 4}, {"n": 4}),
        (Nested, {"a": [4]}, {"n": 4}),
        (Wrapped, {"day": "2026-01-02"}, {"day": date(2026, 1, 2)}),
    ],
)
async def test_what_the_card_or_the_config_allows_is_accepted(tmp_path, annotation, sent, expected):
    worker, received = taking(annotation, tmp_path)
    await worker.call(x=sent)
    assert received[0].model_dump(exclude_unset=True) == expected


@pytest.mark.parametrize(
    ("annotation", "sent", "problem"),
    [
        (Wrapped, {"n": True, "day": "2026-01-02"}, "x.n: Input should be a valid integer, not True."),
        (Wrapped, {"m": 1, "day": "2026-01-02"}, "x.m: there is no such field."),
        (Annotated[Cat | Dog, p.Discriminator("kind")], {"kind": "cat", "lead": True}, "x.cat.lead: there is no such"),
    ],
)
async def test_guess_is_refused_under_validators_and_in_unions(tmp_path, annotation, sent, problem):
    assert (await taking(annotation, tmp_path)[0].validate({"x": sent})).failure.message.startswith(problem)


async def test_secret_is_stored_under_the_key_that_is_masked_and_a_secret_default_is_not_stored(tmp_path):
    class Login(p.BaseModel, populate_by_name=True):
        password: p.SecretStr = p.Field(alias="pw")

    @tool
    def log_in(login: Login, token: p.SecretStr = p.SecretStr("ours"), tries: int = 1):  # noqa: B008
        pass

    assert await Worker(log_in, tmp_path).accept({"login": {"password": "x"}}) == {"login": {"pw": "x"}, "tries": 1}


@pytest.mark.parametrize("part", ["undo", "verify", "reconcile"])
async def test_hook_needs_only_the_arguments_that_it_takes(tmp_path, part):
    seen = []

    @tool
    def pay(order: Changes, added: str, retyped: int): ...

    getattr(pay, part)(lambda order: seen.append(order.email))
    await Worker(pay, tmp_path).invoke(part, {"order": {"email": "a", "gone": 1}, "removed": 1, "retyped": "many"})
    assert seen == ["a"]


async def test_hook_that_takes_a_new_argument_says_which(tmp_path):
    @tool
    def pay(added: str): ...

    pay.undo(lambda added: None)
    report = await Worker(pay, tmp_path).invoke("undo", {})
    assert report.failure.message.endswith("no longer fit the tool's types: added: Field required.")


def test_input_instance_that_would_be_validated_twice_is_refused():
    class Order(p.BaseModel):
        price: Cents

    with pytest.raises(SurefootError, match="Pass its original values as a dict"):
        checked_request(Agent("a", input=Order), goal="Buy", input=Order(price=3))


async def test_unset_fields_stay_unset_through_input_an_edit_a_fallback_and_output(harness):
    seen = {}

    @tool(approval=False)
    def update_later(changes: Changes, notify: bool, ctx: ToolContext):
        seen.update(changes=changes, notify=notify, input=ctx.input)

    @tool(fallback=update_later, attempts=1)
    def update(changes: Changes, notify: bool = False):
        raise ToolError("Down.", kind="unavailable")

    agent = Agent("a", tools=[update], input=Changes, output=Changes, validators=[lambda out: seen.update(out=out)])
    model = ScriptedModel(call(update, changes={"email": "new"}), call("final_answer", answer={"active": False}))
    run = await harness.run(agent, "Update", model=model, input=Changes(phone="1"))
    shown = run.pending[0].arguments
    assert shown["notify"] is False
    run = await harness.approve(run, notify=True)
    assert (run.status, run.answer["phone"], seen.pop("notify")) == ("ok", None, True)
    assert {name: each.model_fields_set for name, each in seen.items()} == {
        "changes": {"email"},
        "input": {"phone"},
        "out": {"active"},
    }
    assert str(seen["changes"].request) == shown["changes"]["request"]


async def test_schema_tool_is_sent_only_what_was_written_also_when_it_is_read_again(harness):
    sent = []

    def record(arguments, ctx):
        sent.append(arguments)

    flag = {"type": "boolean", "default": True}
    schema = {"properties": {"a": flag, "b": flag, "c": flag, "inner": {"type": "object", "properties": {"d": flag}}}}
    look = Tool(record, {"name": "look", "effect": "read", "fresh_for": 0.001}, SchemaSignature("", "", schema))
    patch = Tool(record, {"name": "patch", "requires": ["look"]}, SchemaSignature("", "", {"properties": {"e": flag}}))
    model = ScriptedModel(call(look, a=True, inner={}), call(patch), "Done.")
    run = await harness.run(Agent("a", tools=[look, patch]), "Patch", model=model)
    assert run.pending[0].arguments == {"e": True}
    await harness.approve(await expired(run))
    assert sent == [{"a": True, "inner": {}}] * 2 + [{}]


async def test_users_sync_code_never_runs_on_the_event_loop(harness):
    threads = {}

    def noting(name):
        def note(value=None):
            threads.setdefault(name, set()).add(threading.current_thread())
            return value

        return note

    def noted(name):
        return Annotated[int, p.AfterValidator(noting(name)), p.PlainSerializer(noting(f"{name} serializer"))]

    @tool(risk="low")
    async def work(
        x: noted("argument"), ctx: ToolContext, y: Annotated[int, p.Field(default_factory=lambda: noting("factory")(1))]
    ) -> noted("result"):
        return x

    def lifespan():
        yield noting("lifespan")()

    def rules(packet):
        noting("rules")()
        return Reply(calls=[call("final_answer", answer=1) if len(packet.turns) else call(work, x=1)])

    work.verify(lambda result: True)
    agent = Agent("a", tools=[work], input=noted("input"), output=noted("output"), lifespan=lifespan, rules=rules)
    await harness.serve(agent)
    assert (await harness.wait(await harness.client.start("a", "Work", input=1))).status == "ok"
    assert threads.keys() >= {
        "argument",
        "factory",
        "result",
        "result serializer",
        "input",
        "output",
        "lifespan",
        "rules",
    }
    assert [name for name, used in threads.items() if threading.current_thread() in used] == []
