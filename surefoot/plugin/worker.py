"""A Temporal plugin that serves agents beside a user's own worker, and lets that worker's workflows start runs."""

# Workflows import this module in Temporal's sandbox, so the code that serves agents is imported only where it is used.
import asyncio
import contextlib
import dataclasses
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import TYPE_CHECKING

from temporalio.client import Client
from temporalio.plugin import SimplePlugin
from temporalio.worker import ReplayerConfig, Worker, WorkerConfig, WorkflowRunner
from temporalio.worker.workflow_sandbox import SandboxedWorkflowRunner

from surefoot.core.errors import DefinitionError

if TYPE_CHECKING:
    from surefoot.authoring.agent import Agent
    from surefoot.core.model import Model


class SurefootPlugin(SimplePlugin):
    """Serves the agents, each on its own task queue, for as long as the worker runs. Give it to a `Replayer` too.

    With no agents, it only lets the worker's workflows start those that other workers serve.
    """

    def __init__(self, *agents: "Agent", model: "str | Model | None" = None) -> None:
        from surefoot.authoring.agent import Agent

        for agent in agents:
            if not isinstance(agent, Agent):
                raise DefinitionError(f"SurefootPlugin was given {agent!r}. Pass each Agent as an argument of its own.")
        super().__init__("surefoot", workflow_runner=_passing_through)
        self._agents = agents
        self._model = model
        self._serving = False

    def configure_worker(self, config: WorkerConfig) -> WorkerConfig:
        from surefoot.plugin.codecs import with_surefoot_codec

        config = super().configure_worker(config)
        given = config["client"].config(active_config=True)
        # The client's plugins have already been applied to `given`, and must not be applied twice.
        given["data_converter"], given["plugins"] = with_surefoot_codec(given["data_converter"]), []
        config["client"] = Client(**given)
        # The default would cut off a write after a minute. The agents' own timeouts bound the wait.
        config["plugin_shutdown_timeout"] = None
        return config

    def configure_replayer(self, config: ReplayerConfig) -> ReplayerConfig:
        from surefoot.plugin.codecs import with_surefoot_codec

        config = super().configure_replayer(config)
        config["data_converter"] = with_surefoot_codec(config["data_converter"])
        return config

    async def run_worker(self, worker: Worker, next: Callable[[Worker], Awaitable[None]]) -> None:
        async with contextlib.AsyncExitStack() as stack:
            try:
                # A client passes its plugins to each of its workers. Only one of those needs to serve the agents.
                if self._agents and not self._serving:
                    await stack.enter_async_context(self._served(worker.client))
            except BaseException:
                # `shutdown()`, and so `async with`, would wait for ever on a worker that never ran.
                await asyncio.gather(worker.shutdown(), next(worker))
                raise
            await next(worker)

    @contextlib.asynccontextmanager
    async def _served(self, theirs: Client) -> AsyncIterator[None]:
        from surefoot.plugin.codecs import ours
        from surefoot.runtime.worker import serve

        # Only the connection is shared. Their converter or interceptors would make runs that nobody else can replay.
        temporal = Client(theirs.service_client, namespace=theirs.namespace, data_converter=ours())
        self._serving = True
        try:
            async with serve(temporal, self._agents, model=self._model):
                yield
        finally:
            self._serving = False


def _passing_through(runner: WorkflowRunner | None) -> WorkflowRunner:
    runner = runner or SandboxedWorkflowRunner()
    if isinstance(runner, SandboxedWorkflowRunner):
        return dataclasses.replace(runner, restrictions=runner.restrictions.with_passthrough_modules("surefoot"))
    return runner
