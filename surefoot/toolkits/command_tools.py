"""The commands toolkit: one tool for each listed program."""

import contextlib
import os
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field

from surefoot.authoring.context import ToolContext
from surefoot.authoring.outcomes import ToolError
from surefoot.authoring.policy import Duration, choose, count, seconds
from surefoot.authoring.tools import Options, Tool
from surefoot.core.errors import DefinitionError
from surefoot.toolkits.command_process import Finished, Limits, run
from surefoot.toolkits.command_programs import OWNER, Argument, Program, Word, parse_programs
from surefoot.toolkits.command_sandbox import bubblewrap, confined
from surefoot.toolkits.options import name_prefix, validated

_STARTUP_SECONDS = 30


def commands(
    programs: Sequence[str] | Mapping[str, Mapping[str, Any] | None],
    *,
    folder: str | os.PathLike[str] | None = None,
    env: Mapping[str, str] | None = None,
    sandbox: bool | Literal["auto"] = "auto",
    readable: Sequence[str | os.PathLike[str]] = (),
    network: bool = False,
    timeout: Duration = 60,
    max_bytes: int = 100_000,
    max_memory_mb: int = 2048,
    max_file_mb: int = 1024,
    prefix: str = "",
    roles: Sequence[str] | None = None,
    environments: Sequence[str] | None = None,
) -> list[Tool[..., Any]]:
    """A tool `run_NAME` for each program. It is a write that needs approval, unless its `effect` is "read".

    Args:
        programs: Names, or names with options: `command`, `arguments`, `effect`, `risk` and `description`.
        folder: Where they run. By default, an empty folder that is removed after each call.
        env: Their variables, beside PATH, HOME and LANG. None of the worker's is passed on.
        sandbox: True refuses to run without bubblewrap, "auto" uses it where it works, and False never does.
        readable: What else they can read in the sandbox, beside the system's programs and `folder`.
        network: Whether they can reach the network from the sandbox.
        timeout: How long one may run.
        max_bytes: How much one may print.
        max_memory_mb: How much memory each process may take.
        max_file_mb: How big a file it may write.
        prefix: Goes before each tool's name, as in `staging_run_df`.
        roles: Only runs with one of these roles can use the tools.
        environments: The same, by the run's environment.
    """
    choose(OWNER, "sandbox", sandbox, (True, False, "auto"))
    choose(OWNER, "network", network, (True, False))
    readable = validated(OWNER, "readable", readable, list[Argument], "Give a list of paths.")
    runner = _Runner(
        folder=None if folder is None else _existing("folder", folder, only_folder=True),
        env=_variables(env),
        sandbox=sandbox,
        readable=[_existing("readable", each) for each in readable],
        network=network,
        limits=Limits(
            seconds(OWNER, "timeout", timeout),
            count(OWNER, "max_bytes", max_bytes),
            count(OWNER, "max_memory_mb", max_memory_mb),
            count(OWNER, "max_file_mb", max_file_mb),
        ),
    )
    start = name_prefix(OWNER, prefix)
    return [
        _tool(each, runner, {"name": f"{start}run_{each.name}", "roles": roles, "environments": environments})
        for each in parse_programs(programs)
    ]


@dataclass(frozen=True)
class _Runner:
    folder: Path | None
    env: Mapping[str, str] = field(repr=False)
    sandbox: bool | Literal["auto"]
    readable: Sequence[Path]
    network: bool
    limits: Limits

    def bwrap(self) -> str | None:
        return bubblewrap(required=self.sandbox is True) if self.sandbox else None

    def run(self, program: Program, arguments: Sequence[str], ctx: ToolContext) -> Finished:
        command, bwrap = [*program.command, *arguments], self.bwrap()
        if not os.access(command[0], os.X_OK):
            raise ToolError(f"{command[0]} is gone, or cannot be run. Put it back.", "unavailable")
        with contextlib.ExitStack() as stack:
            folder = self.folder or Path(stack.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True)))
            if bwrap:
                writes = program.writes or self.folder is None
                command = confined(bwrap, command, folder, readable=self.readable, writes=writes, network=self.network)
            finished = run(command, folder, self.env, self.limits, lambda: ctx.cancelled)
        return finished.model_copy(update={"sandboxed": bwrap is not None})


def _tool(program: Program, runner: _Runner, options: Options) -> Tool[..., Any]:
    def call(ctx: ToolContext, arguments: tuple[str, ...] = ()) -> Finished:
        program.check_arguments(arguments)
        finished = runner.run(program, arguments, ctx)
        if finished.stopped and program.writes:
            raise ToolError(
                f"{program.name} was stopped, and may have done part of its work. {finished.stopped}", "timeout"
            )
        return finished

    def can_run(arguments: tuple[str, ...]) -> None:
        program.check_arguments(arguments)
        runner.bwrap()

    def succeeded(result: Finished | None) -> bool:
        # There is no result when a person has said that a stopped program did its work.
        return result is None or result.exit_code == 0

    call.__doc__ = f"{program.description}\n{program.usage}"
    options |= {"effect": "write" if program.writes else "read", "risk": program.risk}
    made = Tool(call, options | {"timeout": runner.limits.timeout + _STARTUP_SECONDS})
    if program.writes:
        made.check(can_run)
        made.verify(succeeded)
    return made


def _existing(option: str, given: object, *, only_folder: bool = False) -> Path:
    if isinstance(given, str | Path) and given:
        path = Path(given).expanduser()
        if path.is_dir() or (path.exists() and not only_folder):
            return Path(os.path.abspath(path))  # noqa: PTH100 (resolve() would replace a link with its target)
    raise DefinitionError(
        f"{OWNER} has {given!r} as {option}, which is not a folder here. Create it, or correct the path."
    )


def _variables(env: object) -> dict[str, str]:
    remedy = "Map each variable's name to a string, as in {'PORT': '80'}."
    return validated(OWNER, "env", env, dict[Annotated[str, Field(pattern=r"^[^\W\d]\w*$")], Word] | None, remedy) or {}
