"""The Prometheus metrics of a worker and of the API server."""

from tests.docs.reference.markdown import code, prose, table
from tests.frozen.surface_wire import fleet_metrics, metric_name, worker_metrics


def page():
    yield "# Metrics"
    yield from ("## A worker", "`surefoot worker --metrics-port PORT` serves these. Sum them over the workers.")
    yield _table(worker_metrics())
    yield from (
        "## The API server",
        "`GET /metrics` serves these. Each replica gives the same figures, so take the `max`.",
    )
    yield _table(fleet_metrics())


def _table(metrics):
    rows = [
        (code(metric_name(family)), family.type, ", ".join(map(code, labels)), prose(family.documentation))
        for family, labels in metrics
    ]
    return table(("Metric", "Type", "Labels", "Meaning"), rows)
