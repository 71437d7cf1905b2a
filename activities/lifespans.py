"""Opens an agent's lifespan, in whichever of Python's forms it was written."""

import contextlib
import inspect
from collections.abc import Callable
from typing import Any

from surefoot.activities.failures import from_exception
from surefoot.authoring.agent import Agent
from surefoot.errors import SurefootError


async def enter_lifespan(stack: contextlib.AsyncExitStack, agent: Agent) -> Any:
    lifespan: Callable[[], Any] | None = agent.lifespan
    if lifespan is None:
        return None
    if inspect.isasyncgenfunction(lifespan):
        lifespan = contextlib.asynccontextmanager(lifespan)
    elif inspect.isgeneratorfunction(lifespan):
        lifespan = contextlib.contextmanager(lifespan)
    try:
        opened: Any = lifespan()
        opened = await opened if inspect.iscoroutine(opened) else opened
        if hasattr(opened, "__aenter__"):
            return await stack.enter_async_context(opened)
        return stack.enter_context(opened) if hasattr(opened, "__enter__") else opened
    except SurefootError:
        raise
    except Exception as error:
        raise SurefootError(f"The lifespan of agent {agent.name!r} failed: {from_exception(error).message}") from error
