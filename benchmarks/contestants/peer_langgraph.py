# mypy: disable-error-code="import-not-found"
"""LangGraph's stock agent with the SQLite checkpointer, at its default durability. It uses no server."""

import contextlib
from collections.abc import AsyncIterator
from typing import Any

from langchain.agents import create_agent
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver

from benchmarks import job


async def read(number: int, size: int) -> str:
    """Read a page."""
    return job.page(number, size)


async def write(run: str, number: int, size: int) -> str:
    """Write an entry in the ledger."""
    return await job.post(run, number, size)


@contextlib.asynccontextmanager
async def serving() -> AsyncIterator[job.Play]:
    model = ChatOpenAI(model="mock", base_url=job.model_url(), api_key="none", use_responses_api=False)
    tools: list[Any] = [read, write]
    if job.is_guarded():
        from benchmarks.contestants.guarded import guard
        from surefoot.integrations import langchain

        tools = [read, *langchain.tools(guard)]
    async with AsyncSqliteSaver.from_conn_string("langgraph.db") as saver:
        agent = create_agent(model, tools, system_prompt=job.INSTRUCTIONS, checkpointer=saver)

        async def play(run: str, goal: str | None) -> str:
            opening: Any = goal and {"messages": [{"role": "user", "content": goal}]}
            state = await agent.ainvoke(opening, {"configurable": {"thread_id": run}, "recursion_limit": 10**6})
            return str(state["messages"][-1].content)

        yield play
