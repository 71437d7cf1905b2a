"""Builds the request for a new run, and refuses an invalid one before anything is started."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, TypeVar

from pydantic import ValidationError
from pydantic_core import to_jsonable_python

from surefoot.core.base import explain_errors
from surefoot.core.errors import SurefootError
from surefoot.core.filters import Filters
from surefoot.core.guard_calls import CallRequest
from surefoot.core.model_inputs import changes_when_sent
from surefoot.core.names import AGENT_NAME
from surefoot.core.request import Request, request_from

if TYPE_CHECKING:
    from surefoot.authoring.agent import Agent

F = TypeVar("F", bound=Filters)


def checked_request(agent: "str | Agent", **fields: Any) -> tuple[str, Request]:
    """Return the agent's name and the request. Given an `Agent`, also check the request against it."""
    name = agent if isinstance(agent, str) else agent.name
    if not AGENT_NAME.fullmatch(name):
        raise SurefootError(f"{name!r} is not an agent's name. Those have only letters, digits, '_', '.' and '-'.")
    try:
        request = request_from(**fields)
    except ValueError as error:
        raise SurefootError(str(error)) from None
    if isinstance(agent, str):
        return name, request
    # Imported here, so that a client which only names agents does not load the code that defines them.
    from surefoot.authoring.family import request_problem

    if problem := request_problem(agent, request):
        raise SurefootError(problem)
    if agent.input and changes_when_sent(given := fields.get("input")):
        raise SurefootError(
            f"The input is a {type(given).__name__} whose validators would change it again on the worker. "
            "Pass its original values as a dict."
        )
    return name, request


def checked_call(guard: str, tool: str, arguments: Mapping[str, Any] | None, **fields: Any) -> CallRequest:
    try:
        plain = to_jsonable_python(arguments or {})
        return CallRequest.model_validate({"guard": guard, "tool": tool, "arguments": plain} | fields)
    except ValidationError as error:
        raise SurefootError(f"The call is not valid: {explain_errors(error)}.") from None
    except ValueError as error:
        raise SurefootError(f"The arguments cannot be sent as JSON ({error}). Use plain values.") from None


def checked_filters(kind: type[F], arguments: Mapping[str, Any]) -> F:
    """The filters among a method's arguments."""
    try:
        return kind.model_validate({name: arguments[name] for name in kind.model_fields if name in arguments})
    except ValidationError as error:
        raise SurefootError(f"The filters are not valid: {explain_errors(error)}.") from None


def refuse_empty(filters: dict[str, object]) -> None:
    """An empty value is usually a shell variable that was not set. It must not select more than was meant."""
    if empty := [name for name, value in filters.items() if isinstance(value, str) and not value.strip()]:
        raise SurefootError(f"The filter {empty[0]!r} is empty. Give it a value.")
