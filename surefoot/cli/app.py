"""The table of commands, and what is the same for all of them.

A command is a function with typer's annotations, sync or async, that returns its exit code or None. To add one, list it
in `SECTIONS`. Every module named there is imported for `--help`, so each imports what is slow inside its commands.
"""

import functools
import inspect
import io
import sys
from collections.abc import Callable
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from surefoot.cli import (
    answers,
    audit,
    backups,
    debugging,
    demo,
    doctor,
    evals,
    init,
    memory,
    reading,
    rollback,
    schedule,
    send,
    serve,
    server,
    starting,
    worker,
)
from surefoot.cli.options import UsageError
from surefoot.core.errors import DefinitionError, SurefootError

SECTIONS: dict[str, tuple[Callable[..., object], ...]] = {
    "Begin here": (demo.demo, init.init, doctor.doctor),
    "Run agents": (starting.run, starting.start, send.send, worker.worker),
    "Look at runs": (reading.show, reading.list_, reading.pending, reading.trace, audit.audit),
    "Debug a run": (debugging.replay, debugging.export, debugging.fork),
    "Answer asks": (answers.approve, answers.reject, answers.answer, answers.resolve),
    "Stop and undo": (answers.cancel, rollback.rollback),
    "Evaluate agents": (evals.eval_,),
    "Long-term memory": (memory.memory,),
    "Operate": (serve.serve, backups.backup, backups.restore, backups.prune),
    "The embedded server": (server.up, server.down),
}


def invoke(argv: list[str] | None) -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace", line_buffering=True)
    # Typer's own rich help would double the time that `--help` takes.
    app = typer.Typer(
        cls=_Sections,
        callback=_root,
        no_args_is_help=True,
        add_completion=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    )
    commands = [command for section in SECTIONS.values() for command in section]
    # Typer is slow to read a command's options, so it is given only the one that was asked for.
    asked = (sys.argv[1:] if argv is None else argv)[:1]
    for command in [command for command in commands if [_name(command)] == asked] or commands:
        app.command(_name(command))(_exiting(command))
    group = typer.Typer(help=schedule.HELP, no_args_is_help=True, rich_markup_mode=None)
    for command in schedule.COMMANDS:
        group.command(_name(command))(_exiting(command))
    app.add_typer(group, name="schedule")
    typer.main.get_command(app).main(argv, prog_name="surefoot")


def _name(command: Callable[..., Any]) -> str:
    return command.__name__.rstrip("_")


def _exiting(command: Callable[..., Any]) -> Callable[..., None]:
    @functools.wraps(command)
    def call(**arguments: Any) -> None:
        try:
            code = command(**arguments)
            if inspect.iscoroutine(code):
                from surefoot.cli.logs import execute

                code = execute(code)
        except SurefootError as error:
            from surefoot.cli.screen import Screen

            Screen(sys.stderr).verbatim(("Error: ", "bold red"), str(error))
            code = 2 if isinstance(error, UsageError | DefinitionError) else 1
        raise typer.Exit(code or 0)

    return call


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"surefoot {version('surefoot')}")
        raise typer.Exit


def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version and exit.")
    ] = False,
) -> None:
    """Surefoot runs LLM agents that change things. The model only proposes: the engine checks, asks, acts, verifies,
    and can undo."""


class _Sections(TyperGroup):
    def format_commands(self, ctx: Any, formatter: Any) -> None:
        width = max(map(len, self.commands))
        for title, commands in SECTIONS.items():
            with formatter.section(title):
                formatter.write_dl([(_name(c).ljust(width), (c.__doc__ or "").partition("\n")[0]) for c in commands])
        with formatter.section("Schedules"):
            formatter.write_dl([("schedule".ljust(width), schedule.HELP)])
