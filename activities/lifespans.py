"""Opens an agent's lifespan, which may be sync or async, and a function, a generator or a context manager."""

import asyncio
import contextlib
import contextvars
import inspect
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from surefoot.activities.failures import from_exception
from surefoot.authoring.agent import Agent
from surefoot.core.errors import SurefootError


async def enter_lifespan(stack: contextlib.AsyncExitStack, agent: Agent) -> Any:
    if agent.lifespan is None:
        return None
    # One thread opens and closes it, because a connection may belong to the thread that made it.
    thread, context = ThreadPoolExecutor(1, "surefoot-lifespan"), contextvars.copy_context()
    stack.callback(thread.shutdown, wait=False)

    def on_thread(function: Callable[..., Any], *args: object) -> asyncio.Future[Any]:
        return asyncio.get_running_loop().run_in_executor(thread, context.run, function, *args)

    try:
        try:
            opened = await on_thread(agent.lifespan)
        except RuntimeError as error:
            # Some async clients, such as aiohttp's, can be constructed only on the event loop.
            if "event loop" not in str(error):
                raise
            opened = agent.lifespan()
        opened = await opened if inspect.iscoroutine(opened) else opened
        if inspect.isasyncgen(generator := opened):
            opened = contextlib.asynccontextmanager(lambda: generator)()
        elif inspect.isgenerator(generator):
            opened = contextlib.contextmanager(lambda: generator)()
        if hasattr(opened, "__aenter__"):
            return await stack.enter_async_context(opened)
        if not hasattr(opened, "__enter__"):
            return opened
        deps = await on_thread(opened.__enter__)
        stack.push_async_exit(lambda *error: on_thread(opened.__exit__, *error))
        return deps
    except SurefootError:
        raise
    except Exception as error:
        raise SurefootError(f"The lifespan of agent {agent.name!r} failed: {from_exception(error).message}") from error
