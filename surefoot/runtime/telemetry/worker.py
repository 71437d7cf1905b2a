"""What a worker measures and traces. With both off, nothing is imported and nothing is intercepted."""

import sys

from temporalio.worker import Interceptor

from surefoot.activities.host import Host
from surefoot.runtime.telemetry.provider import tracer_provider


def interceptors(host: Host) -> list[Interceptor]:
    found: list[Interceptor] = []
    if provider := tracer_provider():
        from surefoot.runtime.telemetry.observing import Observing
        from surefoot.runtime.telemetry.spans import Spans

        found.append(Observing(host, Spans(provider, host.agent.name)))
    # Only a process that has imported it can be serving its registry.
    if "prometheus_client" in sys.modules:
        from surefoot.runtime.telemetry.metrics import Metrics
        from surefoot.runtime.telemetry.observing import Observing

        found.append(Observing(host, Metrics(host.agent_spec)))
    return found
