"""Logs go to standard error, whether they come from structlog, the standard library or Temporal's core."""

import asyncio
import contextlib
import functools
import logging
import sys
from collections.abc import Callable, Coroutine, Iterator
from datetime import timedelta
from typing import Any, TypeVar

import structlog
from structlog.typing import EventDict, Processor
from temporalio.runtime import LogForwardingConfig, LoggingConfig, Runtime, TelemetryConfig

from surefoot.cli.screen import Screen
from surefoot.cli.text import printable, to_json
from surefoot.environment.redaction import redactor

T = TypeVar("T")

# Commands that print a run's events hide the engine's log, which would repeat them.
QUIET = {"": logging.WARNING, "surefoot": logging.ERROR, "temporalio.core": logging.ERROR}
FULL = {"": logging.INFO, "httpx": logging.WARNING, "temporalio": logging.WARNING}


def execute(work: Coroutine[Any, Any, T], levels: dict[str, int] = QUIET) -> T:
    """Run the async part of a command."""
    install_runtime()
    with to_stderr(levels):
        return asyncio.run(work)


@functools.cache
def install_runtime() -> None:
    forwarding = LogForwardingConfig(logging.getLogger("temporalio.core"), append_target_to_name=False)
    telemetry = TelemetryConfig(logging=LoggingConfig(LoggingConfig.default.filter, forwarding))
    with contextlib.suppress(RuntimeError):  # The agent's file has chosen a runtime, perhaps for its metrics.
        # By default a worker first reports to the server after a minute, and `doctor` cannot see it until then.
        Runtime.set_default(Runtime(telemetry=telemetry, worker_heartbeat_interval=timedelta(seconds=5)))


@contextlib.contextmanager
def to_stderr(levels: dict[str, int]) -> Iterator[None]:
    screen, root = Screen(sys.stderr), logging.getLogger()
    stamps: list[Processor] = [
        structlog.contextvars.merge_contextvars,
        structlog.stdlib.add_log_level,
        structlog.stdlib.add_logger_name,
        structlog.processors.TimeStamper("%H:%M:%S" if screen.terminal else "iso", utc=not screen.terminal),
        # Use plain tracebacks: the rich ones show local variables, which can hold API keys.
        structlog.processors.format_exc_info,
    ]
    handler = logging.StreamHandler(screen)
    handler.setFormatter(
        structlog.stdlib.ProcessorFormatter(
            foreign_pre_chain=stamps,
            processors=[structlog.stdlib.ProcessorFormatter.remove_processors_meta, _renderer(screen)],
        )
    )
    with contextlib.ExitStack() as restore:
        restore.callback(structlog.configure, **structlog.get_config())
        restore.callback(setattr, root, "handlers", root.handlers)
        structlog.configure(
            processors=[
                structlog.stdlib.filter_by_level,
                structlog.stdlib.PositionalArgumentsFormatter(),
                *stamps,
                structlog.stdlib.ProcessorFormatter.wrap_for_formatter,
            ],
            logger_factory=structlog.stdlib.LoggerFactory(),
            wrapper_class=structlog.stdlib.BoundLogger,
        )
        # Keep the handlers that the agent's code added for a file or a service.
        root.handlers = [handler, *(other for other in root.handlers if type(other) is not logging.StreamHandler)]
        for name, level in levels.items():
            restore.callback(logging.getLogger(name).setLevel, logging.getLogger(name).level)
            logging.getLogger(name).setLevel(level)
        yield


def _renderer(screen: Screen) -> Processor:
    readable = structlog.dev.ConsoleRenderer(
        colors=screen.colours, sort_keys=False, pad_event_to=14, exception_formatter=structlog.dev.plain_traceback
    )

    def render(logger: Any, method: str, event: EventDict) -> str:
        fields = _redacted(dict(event), redactor())
        if not screen.terminal:
            return to_json(fields, ascii_only=not screen.unicode)
        if fields["logger"] == "surefoot":
            del fields["logger"]
        shown = {printable(key): printable(value) if isinstance(value, str) else value for key, value in fields.items()}
        return readable(logger, method, shown)

    return render


def _redacted(value: Any, redact: Callable[[str], str]) -> Any:
    if isinstance(value, dict):
        return {str(key): _redacted(item, redact) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_redacted(item, redact) for item in value]
    return value if isinstance(value, int | float | None) else redact(str(value))
