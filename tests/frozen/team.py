"""A team's own workflows. The recordings replay them, so what they schedule must never change."""

from temporalio import workflow

from surefoot.plugin import Ending, call_tool, run_agent


@workflow.defn
class Delegate:
    @workflow.run
    async def run(self, agent: str, run: str | None) -> Ending:
        return await run_agent(agent, "Pay for the team", id=run, user="customer-7")


@workflow.defn
class Checkout:
    @workflow.run
    async def run(self, guard: str) -> list[str]:
        paid = await call_tool(guard, "pay", {"amount": 5}, run="called-by-a-team", user="customer-7")
        misspelt = await call_tool(guard, "pya", run="called-by-a-team", user="customer-7")
        return [paid.status, misspelt.status]
