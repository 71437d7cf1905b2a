"""Builds the request for a new run, and refuses an invalid one before anything is started."""

from typing import TYPE_CHECKING, Any

from surefoot.core.errors import SurefootError
from surefoot.core.model_inputs import changes_when_sent
from surefoot.core.request import AGENT_NAME, Request, request_from

if TYPE_CHECKING:
    from surefoot.authoring.agent import Agent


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
