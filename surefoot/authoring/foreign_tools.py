"""Reads a tool of LangChain, pydantic-ai or the OpenAI Agents SDK as a JSON Schema and a function."""

import copy
import inspect
import json
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from surefoot.authoring.context import ToolContext
from surefoot.core.base import Arguments, Json
from surefoot.core.errors import DefinitionError


@dataclass(frozen=True)
class ForeignTool:
    name: str
    description: str
    schema: dict[str, Json]
    function: Callable[[Arguments, ToolContext], Any]
    needs_approval: bool = False


def foreign_tool(given: object) -> ForeignTool | None:
    """Classes are matched by name, so that `@tool` imports no framework."""
    classes = {(kind.__module__.partition(".")[0], kind.__name__) for kind in type(given).__mro__}
    return next((read(given) for kind, read in _READERS.items() if kind in classes), None)


def by_keyword(function: Callable[..., Any]) -> Callable[[Arguments, ToolContext], Any]:
    """Wrap a function that takes a schema's arguments by name, and perhaps `ctx`."""
    takes_ctx = "ctx" in inspect.signature(function).parameters

    def call(arguments: Arguments, ctx: ToolContext) -> Any:
        return function(**arguments, **({"ctx": ctx} if takes_ctx else {}))

    async def acall(arguments: Arguments, ctx: ToolContext) -> Any:
        return await call(arguments, ctx)

    return acall if inspect.iscoroutinefunction(function) else call


def _langchain(given: Any) -> ForeignTool:
    from langchain_core.utils.function_calling import convert_to_openai_function

    schema = convert_to_openai_function(given)["parameters"]
    if inspect.isclass(given.args_schema):
        fields = getattr(given.args_schema, "model_fields", {})
        if injected := [name for name in fields if name not in given.tool_call_schema.model_fields]:
            raise DefinitionError(
                f"The tool {given.name!r} takes {injected[0]!r} from the graph, which a worker does not have. "
                "Write it with Surefoot's @tool, and use `ctx`."
            )
    # With these options, LangChain returns an error as text, and a failed write would count as done.
    strict = given.model_copy(update={"handle_tool_error": False, "handle_validation_error": False})

    def call(arguments: Arguments, ctx: ToolContext) -> Any:
        return strict.invoke(arguments)

    async def acall(arguments: Arguments, ctx: ToolContext) -> Any:
        return await strict.ainvoke(arguments)

    return ForeignTool(given.name, given.description, schema, call if getattr(given, "func", None) else acall)


def _pydantic_ai(given: Any) -> ForeignTool:
    from pydantic_ai import RunContext, RunUsage
    from pydantic_ai.models.test import TestModel

    _refuse_checks(given, "args_validator", "prepare")
    schema = given.function_schema

    async def call(arguments: Arguments, ctx: ToolContext) -> Any:
        # A RunContext must have a model. This one is never asked.
        context = RunContext(
            deps=ctx.deps, model=TestModel(), usage=RunUsage(), user_id=ctx.user, tool_call_id=ctx.idempotency_key
        )
        context.tool_name, context.tool_call_approved = given.name, given.requires_approval
        return await schema.call(schema.validator.validate_json(json.dumps(arguments)), context)

    return ForeignTool(given.name, given.description or "", schema.json_schema, call, given.requires_approval)


def _openai_agents(given: Any) -> ForeignTool:
    from agents.tool import set_function_tool_failure_error_function
    from agents.tool_context import ToolContext as Context

    _refuse_checks(given, "tool_input_guardrails", "tool_output_guardrails")
    if given.is_enabled is not True:
        _refuse(given, "is_enabled")
    # By default the SDK returns an error as text, and a failed write would count as done.
    strict = set_function_tool_failure_error_function(copy.copy(given), None)

    async def call(arguments: Arguments, ctx: ToolContext) -> Any:
        text = json.dumps(arguments)
        context = Context(ctx.deps, tool_name=given.name, tool_call_id=ctx.idempotency_key, tool_arguments=text)
        return await strict.on_invoke_tool(context, text)

    # The SDK's strict schemas list each argument as required, even one that has a default.
    schema = dict(given.params_json_schema)
    fields = schema.get("properties", {})
    schema["required"] = [name for name in schema.get("required", ()) if "default" not in fields.get(name, {})]
    return ForeignTool(given.name, given.description, schema, call, bool(given.needs_approval))


def _refuse_checks(given: Any, *options: str) -> None:
    for option in options:
        if getattr(given, option):
            _refuse(given, option)


def _refuse(given: Any, option: str) -> None:
    raise DefinitionError(
        f"The tool {given.name!r} has {option}, which only its own framework runs. Move that rule to a `check` hook."
    )


_READERS = {
    ("langchain_core", "BaseTool"): _langchain,
    ("pydantic_ai", "Tool"): _pydantic_ai,
    ("agents", "FunctionTool"): _openai_agents,
}
