"""A Temporal worker of your own, whose workflow hands one step to an agent. Try: python examples/own_worker.py

It needs a server: set TEMPORAL_ADDRESS to yours, or to the one that `surefoot up` prints.
"""

import asyncio
import uuid
from datetime import timedelta

from temporalio import activity, workflow
from temporalio.client import Client
from temporalio.envconfig import ClientConfig
from temporalio.worker import Worker

from surefoot.plugin import SurefootPlugin, run_agent


@activity.defn
async def write_to_customer(text: str) -> str:
    return f"Dear customer: {text}"


@workflow.defn
class Return:
    @workflow.run
    async def run(self, order: str) -> str:
        ending = await run_agent("shop", f"Refund order {order}", id=f"{workflow.info().workflow_id}-refund")
        text = ending.answer if ending.status == "ok" else f"We could not refund it ({ending.stop_reason})."
        return await workflow.execute_activity(write_to_customer, text, start_to_close_timeout=timedelta(seconds=10))


async def main() -> None:
    # The sandbox runs this file again for each workflow, and has no use for the agent.
    from refunds import agent

    client = await Client.connect(**ClientConfig.load_client_connect_config())
    plugins = [SurefootPlugin(agent)]
    async with Worker(
        client, task_queue="returns", workflows=[Return], activities=[write_to_customer], plugins=plugins
    ):
        name = f"return-{uuid.uuid4().hex[:6]}"
        handle = await client.start_workflow(Return.run, "7", id=name, task_queue="returns")
        print(f"The agent will ask. In another terminal: surefoot approve {name}-refund", flush=True)
        print(await handle.result())


if __name__ == "__main__":
    asyncio.run(main())
