import contextlib
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from surefoot.cli.gc_tuning import tune_for_serving
from surefoot.cli.interrupts import stoppable
from surefoot.cli.options import AGENT_HELP, MODEL_HELP
from surefoot.core.errors import SurefootError

if TYPE_CHECKING:
    from surefoot import Agent


def worker(
    agents: Annotated[list[str], Argument(metavar="AGENT...", help=f"{AGENT_HELP} A file gives all its agents.")],
    model: Annotated[str | None, Option("--model", metavar="MODEL", help=MODEL_HELP)] = None,
    metrics_port: Annotated[
        int | None, Option("--metrics-port", metavar="PORT", min=0, max=65535, help="Serve Prometheus metrics here.")
    ] = None,
    metrics_host: Annotated[
        str | None,
        Option(
            "--metrics-host", metavar="ADDRESS", help="Their address: 127.0.0.1 unless given. In a container, 0.0.0.0."
        ),
    ] = None,
) -> None:
    """Serve agents until stopped.

    Ctrl-C or SIGTERM lets writes in flight finish. A second one exits at once.
    """
    if metrics_host and metrics_port is None:
        raise SurefootError("--metrics-host needs a port. Add one, such as --metrics-port 9464.")
    from surefoot.cli import logs
    from surefoot.runtime import loading
    from surefoot.runtime.telemetry.endpoint import serving_metrics

    loaded, metrics = loading.load_all(*agents), None
    with contextlib.ExitStack() as stack:
        if metrics_port is not None:
            metrics = stack.enter_context(serving_metrics(metrics_host or "127.0.0.1", metrics_port))
        logs.execute(_serve(loaded, model, metrics), logs.FULL)


async def _serve(agents: list["Agent"], model: str | None, metrics: str | None) -> None:
    import structlog

    from surefoot.activities.models import NO_MODEL
    from surefoot.runtime.worker import serve
    from surefoot.server.connection import connect

    log = structlog.get_logger("surefoot")
    connection = await connect()
    with stoppable(lambda notice: log.info("stopping", note=notice)) as stop:
        async with serve(connection.temporal, agents, model=model) as hosts:
            for host in hosts:
                log.info("serving", agent=host.agent.name, model=host.agent_spec.model)
                if host.agent_spec.model == NO_MODEL:
                    remedy = "Pass --model or set SUREFOOT_MODEL, unless each of its runs names a model."
                    log.warning("no model", agent=host.agent.name, remedy=remedy)
            if metrics:
                log.info("metrics", url=metrics)
            tune_for_serving()
            log.info("ready", server=connection.address, ui=connection.ui)
            await stop.asked.wait()
    log.info("stopped")
