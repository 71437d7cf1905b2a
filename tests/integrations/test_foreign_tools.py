"""`tool(x)` for other frameworks' tools, and `Tool.from_schema`."""

import contextlib
import datetime
from typing import Annotated

import pytest

from surefoot import DefinitionError, Guard, Tool, tool


def _ship(day, parcels):
    assert isinstance(day, datetime.date)
    if parcels == 13:
        raise KeyError("no such parcel")
    return f"{parcels} on {day}"


def from_langchain():
    from langchain_core.tools import StructuredTool, ToolException

    def ship(day: datetime.date, parcels: int = 1) -> str:
        """Ship parcels."""
        try:
            return _ship(day, parcels)
        except KeyError as error:
            raise ToolException(error) from None

    made = StructuredTool.from_function(ship, handle_tool_error=True)
    return tool(made, risk="low", errors={ToolException: "not_found"})


def from_pydantic_ai():
    import pydantic_ai

    def ship(ctx: pydantic_ai.RunContext[str], day: datetime.date, parcels: int = 1) -> str:
        """Ship parcels."""
        assert ctx.deps == "pool"
        return _ship(day, parcels)

    return tool(pydantic_ai.Tool(ship), risk="low", errors={KeyError: "not_found"})


def from_openai_agents():
    from agents import RunContextWrapper, function_tool

    @tool(risk="low", errors={KeyError: "not_found"})
    @function_tool
    async def ship(ctx: RunContextWrapper[str], day: datetime.date, parcels: int = 1) -> str:
        """Ship parcels."""
        assert ctx.context == "pool"
        return _ship(day, parcels)

    return ship


def from_schema():
    def ship(ctx, day, parcels=1):
        """Ship parcels."""
        assert ctx.deps == "pool"
        return _ship(datetime.date.fromisoformat(day), parcels)

    fields = {"day": {"type": "string", "format": "date"}, "parcels": {"type": "integer", "default": 1}}
    return Tool.from_schema(
        ship, {"properties": fields, "required": ["day"]}, risk="low", errors={KeyError: "not_found"}
    )


@pytest.mark.parametrize("make", [from_langchain, from_pydantic_ai, from_openai_agents, from_schema])
async def test_the_tool_is_validated_run_and_undone_and_its_error_is_a_failure(make, harness):
    ship, recalled = make(), []
    ship.undo(lambda day, result: recalled.append((day, result)))
    assert ship.__surefoot__.definition().description.startswith("Ship parcels.")
    await harness.serve(Guard("post", tools=[ship], lifespan=lambda: contextlib.nullcontext("pool")))

    async def call(**arguments):
        return await harness.client.call("post", "ship", arguments, run=harness._scope)

    assert (await call(day="2030-01-02")).result == "1 on 2030-01-02"
    assert (await call(day="2030-01-02", parcels="many")).code == "invalid_arguments"
    failed = await call(day="2030-01-02", parcels=13)
    assert (failed.status, failed.code) == ("failed", "not_found")
    await harness.rollback(await harness.client.show(harness._scope))
    assert recalled == [("2030-01-02", "1 on 2030-01-02")]


def test_a_tools_own_rules_are_kept_or_refused_and_never_dropped():
    import pydantic_ai
    from langchain_core.tools import tool as langchain_tool
    from langgraph.prebuilt import InjectedState

    def peek(order: str) -> str:
        """Peek."""

    def stateful(state: Annotated[dict, InjectedState]) -> str:
        """Peek."""

    assert tool(pydantic_ai.Tool(peek, requires_approval=True), effect="read").__surefoot__.policy.approval
    with pytest.raises(DefinitionError, match="has args_validator"):
        tool(pydantic_ai.Tool(peek, args_validator=lambda ctx, order: None))
    with pytest.raises(DefinitionError, match="takes 'state' from the graph"):
        tool(langchain_tool(stateful))
    with pytest.raises(DefinitionError, match="schema of an object"):
        Tool.from_schema(peek, {"type": "string"})
