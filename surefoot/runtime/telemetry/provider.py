"""Chooses the tracer provider: the program's own, one built from the OTEL_ variables, or none."""

import atexit
import sys
import threading
from typing import TYPE_CHECKING

from surefoot.core.errors import SurefootError
from surefoot.environment import extras, settings

if TYPE_CHECKING:
    from opentelemetry.sdk.trace.export import SpanExporter
    from opentelemetry.trace import TracerProvider

FLUSH_SECONDS = 3
_ENDPOINTS = ("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", "OTEL_EXPORTER_OTLP_ENDPOINT")
_PROTOCOLS = ("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL", "OTEL_EXPORTER_OTLP_PROTOCOL")
_OR_OFF = "To go without traces, set OTEL_TRACES_EXPORTER=none."


def tracer_provider() -> "TracerProvider | None":
    if _word("OTEL_SDK_DISABLED") == "true":
        return None
    if trace := sys.modules.get("opentelemetry.trace"):
        own: TracerProvider = trace.get_tracer_provider()
        if not isinstance(own, trace.ProxyTracerProvider):
            return None if isinstance(own, trace.NoOpTracerProvider) else own
    exporter = _word("OTEL_TRACES_EXPORTER") or ("otlp" if _first_set(_ENDPOINTS) else "none")
    if exporter == "none":
        return None
    extras.require("otel", "Tracing, which the OTEL_ variables ask for,")
    try:
        return _install(_exporter(exporter))
    except ValueError as error:
        raise SurefootError(f"One of the OTEL_ variables is not valid: {error}. Correct it, or unset it.") from None


def _install(exporter: "SpanExporter") -> "TracerProvider":
    from opentelemetry import trace
    from opentelemetry.sdk.resources import Resource
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor

    resource = Resource.create()
    if str(resource.attributes.get("service.name")).startswith("unknown_service"):
        resource = resource.merge(Resource({"service.name": "surefoot"}))
    provider = TracerProvider(resource=resource, shutdown_on_exit=False)
    provider.add_span_processor(BatchSpanProcessor(exporter))
    # Set the global provider, so that a tool's own spans are exported too.
    trace.set_tracer_provider(provider)
    exiting = threading.Event()

    def flush() -> None:
        exiting.wait()
        provider.shutdown()

    # Flush in a thread with a time limit, because the SDK would wait half a minute for a dead collector. The thread
    # starts now, because an interpreter that is exiting cannot start one.
    flusher = threading.Thread(target=flush, name="surefoot-flush", daemon=True)
    flusher.start()
    atexit.register(flusher.join, FLUSH_SECONDS)
    atexit.register(exiting.set)
    return provider


def _exporter(name: str) -> "SpanExporter":
    if name == "console":
        from opentelemetry.sdk.trace.export import ConsoleSpanExporter

        return ConsoleSpanExporter(out=sys.stderr)
    if name != "otlp":
        raise SurefootError(
            f"OTEL_TRACES_EXPORTER is {name!r}. Set it to otlp, console or none, or set a tracer provider in your code."
        )
    if (variable := _first_set(_PROTOCOLS)) and _word(variable) != "http/protobuf":
        raise SurefootError(
            f"{variable} is {_word(variable)!r}. Set it to http/protobuf, with the collector's HTTP port (usually "
            f"4318), or set a tracer provider in your code. {_OR_OFF}"
        )
    # The value is not shown: an address can hold a password.
    if (variable := _first_set(_ENDPOINTS)) and not _word(variable).startswith(("http://", "https://")):
        raise SurefootError(f"{variable} is not a URL. Write it like http://localhost:4318.")
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter

    return OTLPSpanExporter()


def _word(variable: str) -> str:
    return (settings.text(variable) or "").lower()


def _first_set(variables: tuple[str, ...]) -> str | None:
    return next(filter(settings.text, variables), None)
