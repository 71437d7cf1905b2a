import sqlite3
from datetime import timedelta
from decimal import Decimal
from typing import Annotated, Literal

import pytest
from pydantic import BaseModel, Field

import surefoot
from surefoot import Agent, Budget, DefinitionError, NotYet, Policy, ToolContext, ToolError, tool
from surefoot.authoring.agent import spec_of
from surefoot.authoring.tools import implementation_of
from surefoot.testing import ScriptedModel


def plain(order_id: str) -> None: ...


def untyped(order_id): ...


def starred(*ids: str): ...


def reserved(result: str): ...


def misnamed(context: ToolContext): ...


def foreign(db: sqlite3.Connection): ...


def yielding():
    yield


def unknown(order: "Missing"): ...  # noqa: F821


def two(order_id: str, amount: int): ...


def twice():
    made = tool(plain)
    made.check(lambda: None)
    made.check(lambda: None)


MISTAKES = {
    r"Tool 'plain' has timeout=-1\. Pass a positive number of seconds": lambda: tool(timeout=-1)(plain),
    "timeout=nan": lambda: tool(timeout=float("nan"))(plain),
    "attempts=0": lambda: tool(attempts=0)(plain),
    "effect='reads'. Pass one of: 'read', 'write'": lambda: tool(effect="reads")(plain),
    "risk='critical'": lambda: tool(risk="critical")(plain),
    "approval='no'": lambda: tool(approval="no")(plain),
    "idempotent='false'": lambda: tool(idempotent="false")(plain),
    "no option 'timeuot'. Did you mean 'timeout'": lambda: tool(timeuot=1)(plain),
    "once='order_id'": lambda: tool(once="order_id")(plain),
    "once_for but no once": lambda: tool(once_for=5)(plain),
    "cache_for, but is a write": lambda: tool(cache_for=5)(plain),
    "is a read, so it can have no undo": lambda: tool(effect="read")(plain).undo(lambda: None),
    "Options go by keyword": lambda: tool("read"),
    "needs a name": lambda: tool(lambda: None),
    "built-in action": lambda: Agent("a", tools=[tool(name="give_up")(plain)]),
    "requires 'look'": lambda: Agent("a", tools=[tool(requires=["look"])(plain)]),
    "writes or needs arguments": lambda: Agent("a", context=[plain]),
    "no type for 'order_id'": lambda: tool(untyped),
    "Give each argument a name": lambda: tool(starred),
    "'result', which is reserved": lambda: tool(reserved),
    "Name that parameter `ctx`": lambda: tool(misnamed),
    "no JSON form": lambda: tool(foreign),
    "is a generator": lambda: tool(yielding),
    "'Missing' is not defined": lambda: tool(unknown),
    "takes 'orderid'. Did you mean 'order_id'": lambda: tool(plain).check(lambda orderid: None),
    "check hook of tool 'plain' takes 'result'": lambda: tool(plain).check(lambda result: None),
    "once hook of tool 'plain' takes 'id'": lambda: tool(once=lambda id: id)(plain),
    "already has a check hook": twice,
    "also needs amount": lambda: tool(fallback=tool(two))(plain),
    "fallback 'other' is a write": lambda: tool(effect="read", fallback=tool(name="other")(plain))(plain),
    "Agent 'my agent' needs a name": lambda: Agent("my agent"),
    "lists 'plain', which is not a tool": lambda: Agent("a", tools=[plain]),
    "Pass a list": lambda: Agent("a", tools=tool(plain)),
    "two tools named 'plain'": lambda: Agent("a", tools=[tool(plain), tool(plain)]),
    "budget=20. Pass a Budget": lambda: Agent("a", budget=20),
    "on_failure='undo'": lambda: Agent("a", on_failure="undo"),
    "input='Ticket'": lambda: Agent("a", input="Ticket"),
    "has no rules": lambda: Agent("a", model="rules"),
    "gpt-5": lambda: Agent("a", model="gpt-5"),
    "steps='many'": lambda: Budget(steps="many"),
    "usd=0": lambda: Budget(usd=0),
    "Policy has attempts=True": lambda: Policy(attempts=True),
    "kind='oops'": lambda: ToolError("No.", kind="oops"),
    "errors={'KeyError': 'not_found'}. Pass a mapping": lambda: tool(errors={"KeyError": "not_found"})(plain),
    "The keys are: refused, .*, already_done": lambda: tool(advice={"missing": "Search."})(plain),
    "roles='admin'. Pass a list of names": lambda: tool(roles="admin")(plain),
    r"roles=\[\]": lambda: tool(roles=[])(plain),
    "requires='look'. Pass a list of tools": lambda: tool(requires="look")(plain),
    "approver=' '. Pass a role such as": lambda: tool(approver=" ")(plain),
    "fallback=<function two.*Pass another function made with @tool": lambda: tool(fallback=two)(plain),
    "settle=True": lambda: tool(settle=True)(plain),
    "check hook of tool 'plain' has waits=0": lambda: tool(plain).check(waits=0),
    "undo hook of tool 'plain' has idempotent=1": lambda: tool(plain).undo(idempotent=1),
    "model=<class .*or a model object": lambda: Agent("a", model=ScriptedModel),
    "lifespan=7. Pass the function, without calling it": lambda: Agent("a", lifespan=7),
    "validators=<function.*Pass a list of functions": lambda: Agent("a", validators=plain),
    "ask_timeout=datetime.timedelta": lambda: Agent("a", ask_timeout=timedelta()),
    "as a tool has share=2": lambda: Agent("a").as_tool(share=2),
    "as a tool has goal=' '": lambda: Agent("a").for_each(list, " "),
    "after=-1": lambda: NotYet(after=-1),
}


@pytest.mark.parametrize("message", MISTAKES)
def test_mistake_fails_where_it_is_written_and_names_the_remedy(message):
    with pytest.raises(DefinitionError, match=message):
        MISTAKES[message]()


def test_card_comes_from_the_types_and_the_docstring():
    class Receipt(BaseModel):
        id: str
        state: Literal["sent", "held"]

    @tool(risk="high", timeout=timedelta(minutes=1.5))
    def refund(json: str, amount: Annotated[Decimal, Field(gt=0)], ctx: ToolContext, note: str = "") -> "Receipt":
        """Send money back.

        Not for store credit.

        Args:
            json: The order,
                by its id.

        Raises:
            ToolError: The order is too old.
        """
        return Receipt(id=json, state="sent")

    card = implementation_of(refund).definition()
    assert card.description.splitlines() == [
        "Send money back.",
        "",
        "Not for store credit.",
        "",
        "Raises:",
        "    ToolError: The order is too old.",
        "Write: high risk, no undo.",
    ]
    assert card.returns == "{id: string, state: sent | held}"
    assert (list(card.parameters["properties"]), card.parameters["required"]) == (
        ["json", "amount", "note"],
        ["json", "amount"],
    )
    assert (card.parameters["properties"]["json"]["description"], card.timing.timeout) == ("The order,\nby its id.", 90)
    assert refund("7", Decimal(1), ToolContext()).id == "7"


def test_tool_that_declares_nothing_is_a_write_of_medium_risk():
    card = implementation_of(tool(plain)).definition()
    assert (card.writes, card.risk, card.approval, card.idempotent) == (True, "medium", None, False)


def test_hook_or_attribute_that_is_set_after_the_agent_is_made_still_counts():
    pay, delete = tool(name="pay")(plain), tool(name="delete")(plain)
    agent = Agent("a", tools=[pay, delete], budget=Budget(usd=Decimal("0.5"), seconds=timedelta(minutes=1)))
    pay.undo(lambda: None)
    agent.instructions, agent.tools = "Pay.", (pay,)
    spec = spec_of(agent)
    assert (spec.instructions, list(spec.tools["pay"].hooks), spec.tools["delete"].offered) == ("Pay.", ["undo"], False)
    assert (spec.budget.usd, spec.budget.seconds) == (0.5, 60)


def test_wrapped_tool_is_a_copy_with_the_same_definition():
    pay = tool(plain)
    pay.check(lambda: None)
    original = implementation_of(pay)
    wrapped = original.wrapped(lambda definition, part, function: lambda: (definition.name, part))
    assert (wrapped.function(), wrapped.hooks["check"].function()) == (("plain", "call"), ("plain", "check"))
    assert (wrapped.definition(), original.function) == (original.definition(), plain)


def test_every_public_name_loads():
    assert all(getattr(surefoot, name) for name in surefoot.__all__)
