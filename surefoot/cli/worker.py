"""`worker`."""

from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from surefoot.cli.options import AGENT_HELP, MODEL_HELP

if TYPE_CHECKING:
    from surefoot.authoring.agent import Agent


def worker(
    agents: Annotated[list[str], Argument(metavar="AGENT...", help=f"{AGENT_HELP} A file gives all its agents.")],
    model: Annotated[str | None, Option("--model", metavar="MODEL", help=MODEL_HELP)] = None,
) -> None:
    """Serve agents until stopped.

    Ctrl-C or SIGTERM lets writes in flight finish. A second one exits at once.
    """
    from surefoot import loading
    from surefoot.cli import logs

    logs.execute(_serve(loading.load_all(*agents), model), logs.FULL)


async def _serve(agents: list["Agent"], model: str | None) -> None:
    import structlog

    from surefoot.activities.host import NO_MODEL
    from surefoot.cli.stopping import stoppable
    from surefoot.server.connection import connect
    from surefoot.serving import serve

    log = structlog.get_logger("surefoot")
    connection = await connect()
    with stoppable(lambda notice: log.info("stopping", note=notice)) as stop:
        async with serve(connection.temporal, agents, model=model) as hosts:
            for host in hosts:
                log.info("serving", agent=host.agent.name, model=host.contract.model)
                if host.contract.model == NO_MODEL:
                    remedy = "Pass --model or set SUREFOOT_MODEL, unless each of its runs names a model."
                    log.warning("no model", agent=host.agent.name, remedy=remedy)
            log.info("ready", server=connection.address, ui=connection.ui)
            await stop.asked.wait()
    log.info("stopped")
