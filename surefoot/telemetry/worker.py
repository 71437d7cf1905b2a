"""What a worker measures and traces."""

from temporalio.worker import Interceptor

from surefoot.activities.host import Host


def interceptors(host: Host) -> list[Interceptor]:
    return []
