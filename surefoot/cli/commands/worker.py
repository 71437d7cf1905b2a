import contextlib
from functools import partial
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from surefoot.cli.gc_tuning import tune_for_serving
from surefoot.cli.interrupts import stoppable
from surefoot.cli.options import AGENT_HELP, MODEL_HELP
from surefoot.core.errors import SurefootError

if TYPE_CHECKING:
    from surefoot import Agent
    from surefoot.cli.worker_processes import Parent


def worker(
    agents: Annotated[list[str], Argument(metavar="AGENT...", help=f"{AGENT_HELP} A file gives all its agents.")],
    model: Annotated[str | None, Option("--model", metavar="MODEL", help=MODEL_HELP)] = None,
    processes: Annotated[
        int, Option("--processes", metavar="N", min=1, max=256, help="Serve in N processes. Each can use one core.")
    ] = 1,
    metrics_port: Annotated[
        int | None, Option("--metrics-port", metavar="PORT", min=0, max=65535, help="Serve Prometheus metrics here.")
    ] = None,
    metrics_host: Annotated[
        str | None,
        Option(
            "--metrics-host", metavar="ADDRESS", help="Their address: 127.0.0.1 unless given. In a container, 0.0.0.0."
        ),
    ] = None,
) -> int:
    """Serve agents until stopped.

    Ctrl-C or SIGTERM lets writes in flight finish. A second one exits at once.
    """
    if metrics_host and metrics_port is None:
        raise SurefootError("--metrics-host needs a port. Add one, such as --metrics-port 9464.")
    address = None if metrics_port is None else (metrics_host or "127.0.0.1", metrics_port)
    if processes > 1:
        return _supervise(agents, model, address, processes)
    from surefoot.cli import logs
    from surefoot.runtime import loading
    from surefoot.runtime.telemetry.endpoint import serving_metrics

    loaded = loading.load_all(*agents)
    with serving_metrics(*address) if address else contextlib.nullcontext() as metrics:
        logs.execute(_serve(loaded, model, metrics), logs.FULL)
    return 0


def _supervise(agents: list[str], model: str | None, address: tuple[str, int] | None, processes: int) -> int:
    import structlog

    from surefoot.cli import logs
    from surefoot.cli.worker_processes import Supervisor
    from surefoot.runtime.telemetry.endpoint import drop_live_gauges, serving_metrics_of_children

    with contextlib.ExitStack() as stack:
        stack.enter_context(logs.to_stderr(logs.FULL))
        if address:
            url = stack.enter_context(serving_metrics_of_children(*address))
            structlog.get_logger("surefoot").info("metrics", url=url)
        return Supervisor(partial(_serve_as_child, agents, model), processes, drop_live_gauges).run()


def _serve_as_child(agents: list[str], model: str | None, parent: "Parent") -> None:
    import prometheus_client  # noqa: F401  A worker counts its metrics only if this has been imported.

    from surefoot.cli import logs
    from surefoot.runtime import loading

    logs.execute(_serve(loading.load_all(*agents), model, None, parent), logs.FULL)


async def _serve(agents: list["Agent"], model: str | None, metrics: str | None, parent: "Parent | None" = None) -> None:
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
            if parent:
                parent.report_ready(stop.asked, server=connection.address, ui=connection.ui)
            else:
                log.info("ready", server=connection.address, ui=connection.ui)
            await stop.asked.wait()
    log.info("stopped")
