"""The programs that the commands toolkit was given, and the arguments that each may take."""

import os
import re
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field, InstanceOf

from surefoot.authoring.outcomes import ToolError
from surefoot.authoring.policy import choose
from surefoot.core.base import RISKS, Risk
from surefoot.core.errors import DefinitionError
from surefoot.environment.redaction import redact
from surefoot.toolkits.options import validated

OWNER = "The commands toolkit"
MAX_CHARACTERS = 20_000
# The operating system cannot pass a NUL in an argument or a variable.
Word = Annotated[str, Field(pattern=r"^[^\x00]*$")]
_KEYS = ("command", "arguments", "effect", "risk", "description")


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


def strings(owner: str, option: str, value: object) -> list[str]:
    remedy = "Give a list of strings, as in [a, b], and quote any number."
    return [str(each) for each in validated(owner, option, value, list[Word | InstanceOf[Path]], remedy)]


def _program(name: str, options: dict[str, Any]) -> Program:
    owner = f"The program {name!r}"
    for key in options.keys() - _KEYS:
        nearest = "".join(f" Did you mean {near!r}?" for near in get_close_matches(str(key), _KEYS, 1))
        raise DefinitionError(f"{owner} has no option {key!r}.{nearest} The options are: {', '.join(_KEYS)}.")
    first, *fixed = strings(owner, "command", options.get("command", [name])) or [""]
    path = shutil.which(os.path.expanduser(first))  # noqa: PTH111 (a Path would drop the ./ of ./script)
    if path is None:
        raise DefinitionError(
            f"{owner} needs {first!r}, which is not an executable file or on the PATH. "
            "Install it, or give its path and any fixed arguments as a list in `command`."
        )
    effect = options.get("effect", "write")
    choose(owner, "effect", effect, ("read", "write"))
    risk = options.get("risk", "medium" if effect == "write" else "low")
    choose(owner, "risk", risk, RISKS)
    shown = redact(" ".join([Path(first).name, *fixed]))
    return Program(
        name=re.sub(r"[^\w-]", "_", Path(name).name),
        command=[str(Path(path).absolute()), *fixed],
        patterns=_patterns(owner, options["arguments"]) if "arguments" in options else None,
        writes=effect == "write",
        risk=risk,
        description=str(options.get("description") or f"Run `{shown}`."),
    )


def _patterns(owner: str, given: object) -> list[re.Pattern[str]]:
    try:
        return [re.compile(each) for each in strings(owner, "arguments", given)]
    except re.error as error:
        raise DefinitionError(
            f"{owner} has {error.pattern!r} in arguments, which is not a regular expression ({error.msg}). Correct it."
        ) from None
