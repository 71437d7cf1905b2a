"""What a caller asks for, made into a request, or refused before anything is started."""

from typing import TYPE_CHECKING, Any

from pydantic import BaseModel, SecretBytes, SecretStr, ValidationError
from pydantic_core import PydanticSerializationError, to_jsonable_python

from surefoot.contracts.base import explain
from surefoot.contracts.request import AGENT_NAME, Request
from surefoot.errors import SurefootError

if TYPE_CHECKING:
    from surefoot.authoring.agent import Agent


def checked_request(agent: "str | Agent", **fields: Any) -> tuple[str, Request]:
    """The agent's name, and a request that it has no known objection to."""
    name = agent if isinstance(agent, str) else agent.name
    if not AGENT_NAME.fullmatch(name):
        raise SurefootError(f"{name!r} is not an agent's name. Those have only letters, digits, '_', '.' and '-'.")
    if _holds_a_secret(fields["input"]):
        raise SurefootError(
            "The input holds a SecretStr, which would be sent as asterisks. Pass its value in a dict, to be kept in "
            "history, or give it to the tools through the agent's lifespan."
        )
    try:
        request = Request.model_validate(fields | {"input": to_jsonable_python(fields["input"], round_trip=True)})
    except ValidationError as error:
        raise SurefootError(f"The request is not valid: {explain(error)}.") from None
    except (PydanticSerializationError, ValueError) as error:
        raise SurefootError(f"The input cannot be sent as JSON ({error}). Use plain values or a model.") from None
    if not isinstance(agent, str) and (problem := agent._objection(request)):
        raise SurefootError(problem)
    return name, request


def _holds_a_secret(value: object) -> bool:
    unseen, seen = [value], set[int]()
    while unseen:
        item = unseen.pop()
        if isinstance(item, SecretStr | SecretBytes):
            return True
        if isinstance(item, BaseModel | dict | list | tuple) and id(item) not in seen:
            seen.add(id(item))
            unseen += (
                vars(item).values()
                if isinstance(item, BaseModel)
                else item.values()
                if isinstance(item, dict)
                else item
            )
    return False
