"""A team's own workflow. The recordings of every release replay it, so what it schedules must never change."""

from temporalio import workflow

from surefoot.plugin import Ending, run_agent


@workflow.defn
class Delegate:
    @workflow.run
    async def run(self, agent: str, run: str | None) -> Ending:
        return await run_agent(agent, "Pay for the team", id=run, user="customer-7")
