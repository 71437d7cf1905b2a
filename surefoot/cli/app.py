"""The table of commands, and the error handling that they share.

The command NAME is the function NAME in `commands/NAME.py`, or the functions in that module's `SUBCOMMANDS`. It has
typer's annotations, is sync or async, and returns an exit code or None. To keep help quick, only the requested
command's module is imported, and that module imports the client and other slow modules inside its functions.
"""

import functools
import importlib
import inspect
import io
import sys
from collections.abc import Callable
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from surefoot.cli.options import UsageError
from surefoot.core.errors import DefinitionError, SurefootError

SECTIONS = {
    "Begin here": {
        "demo": "Watch an agent diagnose this machine, and ask before it acts.",
        "init": "Write a small agent and its test, or copy a ready-made agent.",
        "doctor": "Check the set-up, and say how to fix it.",
    },
    "Run agents": {
        "run": "Run an agent here, with live steps and prompts.",
        "chat": "Talk to an agent, and see what its customer would see.",
        "start": "Start a run for a worker to take, and print its id.",
        "send": "Continue a run, open or finished, with a message.",
        "call": "Call one tool of a guard, and print its result.",
        "worker": "Serve agents until stopped.",
    },
    "Look at runs": {
        "show": "Show one run: its answer, asks, calls and effects.",
        "list": "List runs: open ones first, then the most recently closed.",
        "pending": "List the asks that wait for a person, and held writes.",
        "trace": "Print all that has happened in a run, as JSON Lines.",
        "audit": "Print every write, undo and refusal across runs.",
        "costs": "Add up what model calls cost: runs, tokens and US dollars.",
    },
    "Debug a run": {
        "replay": "Step through a run, with no model, tool or worker.",
        "export": "Write a run as one file that replays on another machine.",
        "fork": "Run again from a step, and show where the two runs part.",
    },
    "Answer asks": {
        "approve": "Approve a call, or have a blocked run try again.",
        "reject": "Reject a call or a question, or stop a blocked run.",
        "answer": "Answer an agent's question.",
        "resolve": "Say whether a write whose outcome is unknown happened.",
        "standing": "List or revoke the approvals that cover later calls.",
    },
    "Stop and undo": {
        "pause": "Hold writes on every worker, until `unpause`.",
        "unpause": "End a pause. Its writes are checked again, and then run.",
        "cancel": "Stop a run. A write in progress finishes first.",
        "rollback": "Undo a run's effects, newest first.",
        "undo": "Undo the writes that match filters, across runs.",
        "resume": "Go on with runs that failed or used their budget.",
    },
    "Evaluate agents": {"eval": "Run a suite of cases, or add a run to one."},
    "Long-term memory": {"memory": "List, search or erase what agents remember."},
    "Operate": {
        "serve": "Serve the HTTP API and the approval inbox.",
        "gateway": "Serve a guard as an MCP server, with a worker of its own.",
        "backup": "Save the embedded server's runs, and the rest of its home.",
        "restore": "Restore a backup into an empty home.",
        "erase": "Erase a user's runs, schedules, stored results and memories.",
        "reindex": "Add to the record every run that Temporal has and the record lacks.",
        "prune": "Delete stored results that no run refers to.",
    },
    "The embedded server": {
        "up": "Start the embedded server, and print its Web UI's address.",
        "down": "Stop the embedded server. Its runs are kept.",
    },
    "Schedules": {"schedule": "Start runs by the clock: add, list, pause, resume, run, remove."},
}
_SUMMARIES = {name: summary for section in SECTIONS.values() for name, summary in section.items()}


def invoke(argv: list[str] | None) -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace", line_buffering=True)
    requested = next((word for word in (sys.argv[1:] if argv is None else argv) if not word.startswith("-")), None)
    # With an unknown name, typer needs every command to suggest the nearest.
    names = [] if requested is None else [requested] if requested in _SUMMARIES else list(_SUMMARIES)
    typer.main.get_command(build(names)).main(argv, prog_name="surefoot")


def build(names: list[str]) -> typer.Typer:
    # Typer's own rich help would double the time that `--help` takes.
    app = typer.Typer(
        cls=_Sections,
        callback=_root,
        no_args_is_help=True,
        add_completion=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    )
    for name in names:
        module = importlib.import_module(f"surefoot.cli.commands.{name}")
        if hasattr(module, "SUBCOMMANDS"):
            group = typer.Typer(help=_SUMMARIES[name], no_args_is_help=True, rich_markup_mode=None)
            for command in module.SUBCOMMANDS:
                group.command(command.__name__.rstrip("_"))(_exiting(command))
            app.add_typer(group, name=name)
        else:  # `list_` and `eval_` end in an underscore, so that they do not hide the built-in functions.
            app.command(name)(_exiting(getattr(module, name, None) or getattr(module, f"{name}_")))
    return app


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
        width = max(map(len, _SUMMARIES))
        for title, commands in SECTIONS.items():
            with formatter.section(title):
                formatter.write_dl([(name.ljust(width), summary) for name, summary in commands.items()])
