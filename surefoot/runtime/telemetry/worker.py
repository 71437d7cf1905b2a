"""What a worker measures and traces. With both off, nothing is imported and nothing is intercepted."""

import sys

from temporalio.worker import Interceptor

from surefoot.activities.host import Host
from surefoot.runtime.telemetry.provider import tracer_provider


def interceptors(host: Host) -> list[Interceptor]:
    found: list[Interceptor] = []
    if provider := tracer_provider():
        from surefoot.runtime.telemetry.observing import TelemetryInterceptor
        from surefoot.runtime.telemetry.spans import Spans

        found.append(TelemetryInterceptor(host, Spans(provider, host.agent.name)))
    # Metrics can be served only by a process that has imported prometheus_client.
    if "prometheus_client" in sys.modules:
        from surefoot.runtime.telemetry.metrics import Metrics
        from surefoot.runtime.telemetry.observing import TelemetryInterceptor

        found.append(TelemetryInterceptor(host, Metrics(host.agent_spec)))
    return found
