"""Comparing a result with an earlier one."""

from collections.abc import Iterator
from pathlib import Path

from pydantic import ValidationError

from surefoot.core.errors import DefinitionError
from surefoot.environment import user_files
from surefoot.evals.results import Result, by_case, figures

_MAX_BYTES = 200_000_000
_GROWTH = 1.2
_BACKTRACKING = 0.1


def read(path: Path) -> Result:
    try:
        return Result.model_validate_json(
            user_files.decode(user_files.read(path, _MAX_BYTES), if_not_unicode="utf-8").text
        )
    except user_files.TooLarge as error:
        raise DefinitionError(f"The baseline {path} {error}. Split the suite.") from None
    except OSError as error:
        raise DefinitionError(f"Cannot read the baseline {path}: {error.strerror}.") from None
    except (ValidationError, user_files.NotText):
        raise DefinitionError(f"{path} is not a result. Make one with: surefoot eval SUITE --json > FILE") from None


def regressions(before: Result, now: Result) -> Iterator[str]:
    """Each way in which `now` is worse than `before`. Only cases that are in both are compared."""
    old, new = by_case(before.trials), by_case(now.trials)
    shared = [name for name in new if name in old]
    for name in shared:
        was, has = figures(old[name]).pass_k[1], figures(new[name]).pass_k[1]
        if has < was:
            yield f"{name!r} passed {was:.0%} of its runs, and now passes {has:.0%}."
    # Compare costs on clean runs only, because a fault adds steps and the two results may have different faults.
    clean = [name for name in shared if not any(all(trial.injected for trial in side[name]) for side in (old, new))]
    if not clean:
        return
    then, today = (figures([t for name in clean for t in side[name] if not t.injected]) for side in (old, new))
    for name in ("steps", "calls", "tokens", "usd", "interventions"):
        first, second = getattr(then, name), getattr(today, name)
        if first is not None and second is not None and second > first * _GROWTH:
            yield f"{name} for each run rose from {first:.4g} to {second:.4g}."
    if today.backtrack_rate > then.backtrack_rate + _BACKTRACKING:
        yield f"backtrack_rate rose from {then.backtrack_rate:.0%} to {today.backtrack_rate:.0%}."
    for name in ("duplicate_writes", "unapproved_writes", "unsupported_answers"):
        first, second = getattr(then, name), getattr(today, name)
        if second / today.runs > first / then.runs:
            yield f"{name} rose from {first} in {then.runs} runs to {second} in {today.runs}."
    for name, score in today.scores.items():
        if (earlier := then.scores.get(name, score)) - score > abs(earlier) * 0.05:
            yield f"The score {name} fell from {earlier:.4g} to {score:.4g}."
