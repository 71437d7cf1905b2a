"""The programs that the commands toolkit was given, and the arguments that each may take."""

import os
import re
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, InstanceOf

from surefoot.authoring.outcomes import ToolError
from surefoot.core.base import Risk
from surefoot.core.errors import DefinitionError
from surefoot.environment.redaction import redact
from surefoot.toolkits.options import validated

OWNER = "The commands toolkit"
MAX_CHARACTERS = 20_000
# The operating system cannot pass a NUL in an argument or a variable.
Word = Annotated[str, Field(pattern=r"^[^\x00]*$")]
Argument = Word | InstanceOf[Path]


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
