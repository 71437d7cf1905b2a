"""The commands toolkit: one tool for each listed program, which takes only the arguments that its options allow."""

import contextlib
import os
import re
import shutil
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, InstanceOf

from surefoot.authoring.context import ToolContext
from surefoot.authoring.outcomes import ToolError
from surefoot.authoring.policy import Duration, choose, count, seconds
from surefoot.authoring.tools import Options, Tool
from surefoot.core.base import Risk
from surefoot.core.errors import DefinitionError
from surefoot.environment.redaction import redact
from surefoot.toolkits.command_process import Finished, Limits, bubblewrap, confined, run
from surefoot.toolkits.options import name_prefix, validated

OWNER = "The commands toolkit"
MAX_CHARACTERS = 20_000
# The operating system cannot pass a NUL in an argument or a variable.
Word = Annotated[str, Field(pattern=r"^[^\x00]*$")]
Argument = Word | InstanceOf[Path]
_STARTUP_SECONDS = 30


class _Options(BaseModel, extra="forbid"):
    command: list[Argument] = []
    arguments: list[re.Pattern[str]] = []
    effect: Literal["read", "write"] = "write"
    risk: Risk | None = None
    description: str | None = None


@dataclass(frozen=True)
class Program:
    name: str
    command: Sequence[str]
    patterns: Sequence[re.Pattern[str]] | None
    writes: bool
    risk: Risk
    description: str

    @property
    def usage(self) -> str:
        if self.patterns is None:
            return "Each argument is passed as it is, with no shell."
        if not self.patterns:
            return "It takes no arguments."
        return f"Each argument must match one of: {'  '.join(each.pattern for each in self.patterns)}"

    def check_arguments(self, arguments: Sequence[str]) -> None:
        if sum(len(each) + 1 for each in arguments) > MAX_CHARACTERS:
            raise ToolError(f"The arguments are over {MAX_CHARACTERS} characters in all. Shorten them.")
        for argument in arguments:
            if re.search("[\0\ud800-\udfff]", argument):
                raise ToolError("An argument holds a NUL or a broken character. Remove it.")
            if self.patterns is not None and not any(each.fullmatch(argument) for each in self.patterns):
                raise ToolError(f"{self.name} may not be given {argument[:100]!r}. {self.usage}")


def parse_programs(programs: object) -> list[Program]:
    remedy = "Pass a list of names, or names with options, as in {'df': {'effect': 'read'}}."
    kind = Annotated[list[str] | dict[str, dict[str, Any] | None], Field(min_length=1)]
    given = validated(OWNER, "programs", programs, kind, remedy)
    if isinstance(given, list):
        return [_program(name, {}) for name in given]
    return [_program(name, options or {}) for name, options in given.items()]


def _program(name: str, given: dict[str, Any]) -> Program:
    owner = f"The program {name!r}"
    remedy = f"The options are: {', '.join(_Options.model_fields)}. The first two each take a list of strings."
    options: _Options = validated(owner, "options", {"command": [name]} | given, _Options, remedy)
    first, *fixed = [str(word) for word in options.command] or [""]
    path = shutil.which(os.path.expanduser(first))  # noqa: PTH111 (a Path would drop the ./ of ./script)
    if path is None:
        raise DefinitionError(
            f"{owner} needs {first!r}, which is not an executable file or on the PATH. "
            "Install it, or give its path and any fixed arguments as a list in `command`."
        )
    shown = redact(" ".join([Path(first).name, *fixed]))
    return Program(
        name=re.sub(r"[^\w-]", "_", Path(name).name),
        command=[str(Path(path).absolute()), *fixed],
        patterns=options.arguments if "arguments" in given else None,
        writes=options.effect == "write",
        risk=options.risk or ("medium" if options.effect == "write" else "low"),
        description=options.description or f"Run `{shown}`.",
    )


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
    untrusted: bool = False,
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
        max_bytes: How much a program may print, on both outputs together.
        max_memory_mb: How much memory each process may take. This limit works only on Linux.
        max_file_mb: How big a file it may write.
        prefix: Goes before each tool's name, as in `staging_run_df`.
        roles: Only runs with one of these roles can use the tools.
        environments: The same, by the run's environment.
        untrusted: They print outsiders' text. After that, a write needs a person unless `sources` binds it.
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
    shared: Options = {"roles": roles, "environments": environments, "untrusted": untrusted}
    return [_tool(each, runner, shared | {"name": f"{start}run_{each.name}"}) for each in parse_programs(programs)]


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
