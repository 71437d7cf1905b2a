"""Reads the terms of a standing approval, from options or at a prompt."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from surefoot.cli.inputs import read_edits
from surefoot.cli.keyboard import Keyboard
from surefoot.cli.options import UsageError
from surefoot.cli.text import one_line

if TYPE_CHECKING:  # `--help` loads this module, and pydantic is slow to import.
    from surefoot.core.standing import StandingTerms


def _option(name: str, metavar: str, help: str) -> Any:
    return Option(name, metavar=metavar, help=help)


Covers = Annotated[str | None, _option("--standing", "run|user|tenant", "Also approve later calls, in these runs.")]
Duration = Annotated[str | None, _option("--duration", "DURATION", "With --standing: for how long. 1d by default.")]
Count = Annotated[int | None, _option("--count", "N", "With --standing: how many more calls. 10 by default.")]
AtMost = Annotated[list[str] | None, _option("--at-most", "KEY=NUMBER", "With --standing: allow from 0 to this.")]
AtLeast = Annotated[list[str] | None, _option("--at-least", "KEY=NUMBER", "With --at-most: from this, and not 0.")]
OneOf = Annotated[list[str] | None, _option("--one-of", "KEY=VALUE", "With --standing: allow this value. Repeatable.")]
Free = Annotated[list[str] | None, _option("--free", "KEY", "With --standing: allow any value of this argument.")]


def read_terms(
    arguments: dict[str, Any],
    at_most: Sequence[str] | None,
    at_least: Sequence[str] | None,
    one_of: Sequence[str] | None,
    **others: Any,
) -> "StandingTerms | None":
    """None if no term was given. `arguments` are the call's, and show which values are text."""
    from pydantic import ValidationError

    from surefoot.core.base import explain_errors
    from surefoot.core.standing import StandingTerms

    choices: dict[str, list[Any]] = {}
    for setting in one_of or ():
        for name, value in read_edits([setting], arguments).items():
            choices.setdefault(name, []).append(value)
    bounds = {"at_most": read_edits(at_most or (), {}), "at_least": read_edits(at_least or (), {}), "one_of": choices}
    given = {name: value for name, value in (bounds | others).items() if value not in (None, {}, [])}
    if given and "covers" not in given:
        raise UsageError("Those options bound a standing approval. Add --standing run, user or tenant.")
    try:
        return StandingTerms.model_validate(given) if given else None
    except ValidationError as error:
        raise UsageError(f"The standing approval is not valid: {explain_errors(error)}.") from None


async def prompt_for_terms(keyboard: Keyboard, arguments: dict[str, Any]) -> "StandingTerms | None":
    """Enter takes the narrowest choice. None if the person does not confirm the terms."""
    from surefoot.core.standing import as_number

    at_most, free = [], []
    for name, value in arguments.items():
        limit = ", or the most that it may be" * (as_number(value) is not None)
        typed = await keyboard.line(one_line(f"{name}: Enter for this value only, 'any'{limit}:"))
        if typed == "any":
            free.append(name)
        elif typed and not (limit and as_number(typed) is not None):
            raise UsageError(f"{typed!r} is not one of those choices. Nothing was approved.")
        elif typed:
            at_most.append(f"{name}={typed}")
    covers = await keyboard.line("In which runs: this 'run', those of its 'user' or of its 'tenant'? (Enter for run)")
    duration = await keyboard.line("For how long? (Enter for 1d)") or None
    count = await keyboard.line("How many more calls? (Enter for 10)") or None
    others = {
        "covers": covers or "run",
        "duration": duration,
        "count": int(count) if count and count.isdecimal() else count,
    }
    terms = read_terms(arguments, at_most, None, None, free=free, **others)
    assert terms
    return terms if await keyboard.confirm(one_line(f"Approve this call, and {terms.describe()}?")) else None
