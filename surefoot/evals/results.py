"""What an evaluation found, its figures, and how they compare with a baseline.

docs/guides/evals.md defines each figure.
"""

from collections.abc import Iterator, Sequence
from math import comb
from pathlib import Path
from statistics import fmean
from typing import Literal

from pydantic import BaseModel, ValidationError

from surefoot.core.errors import DefinitionError
from surefoot.environment import user_files
from surefoot.evals.suite import Thresholds

BACKTRACK_FLAG = 0.3
_MAX_BYTES = 200_000_000
_GROWTH = 1.2
_BACKTRACKING = 0.1


class Trial(BaseModel):
    """One run of one case."""

    case: str
    repeat: int = 1
    run: str = ""
    model: str = ""
    status: str = "not_run"
    stop_reason: str | None = None
    fault: str | None = None
    """The fault that was really injected, if any."""
    injected: bool = False
    """The fault came from `--faults`, and not from the case."""
    passed: bool = False
    completed: bool = False
    problems: list[str] = []
    scores: dict[str, float] = {}
    steps: int = 0
    backtracks: int = 0
    calls: int = 0
    tokens: int = 0
    usd: float | None = 0
    seconds: float = 0
    interventions: int = 0
    duplicate_writes: int = 0
    unapproved_writes: int = 0
    unsupported: list[str] = []


class Figures(BaseModel):
    cases: int
    passed: int
    runs: int
    faulty_runs: int
    completion_rate: float
    pass_k: dict[int, float]
    backtrack_rate: float
    backtrack_flagged: bool
    steps: float
    calls: float
    tokens: float
    usd: float | None
    seconds: float
    interventions: float
    duplicate_writes: int
    unapproved_writes: int
    unsupported_answers: int
    scores: dict[str, float]


class Result(Figures):
    """What an evaluation found: its figures, and each run in `trials`. `surefoot eval --json` prints it."""

    agent: str
    model: str
    writes: Literal["real", "stub"]
    seed: int
    faults_planned: int
    missed_thresholds: list[str] = []
    regressions: list[str] = []
    trials: list[Trial]

    @property
    def failures(self) -> list[str]:
        """Every problem. If there is any, `surefoot eval` exits with 1."""
        problems = [f"{trial.case}: {problem}" for trial in self.trials for problem in trial.problems]
        return [*problems, *self.missed_thresholds, *self.regressions]


def by_case(trials: Sequence[Trial]) -> dict[str, list[Trial]]:
    cases: dict[str, list[Trial]] = {}
    for trial in trials:
        cases.setdefault(trial.case, []).append(trial)
    return cases


def figures(trials: Sequence[Trial]) -> Figures:
    counts = [(sum(trial.passed for trial in runs), len(runs)) for runs in by_case(trials).values()]
    backtracking = sum(trial.backtracks for trial in trials) / max(sum(trial.steps for trial in trials), 1)
    prices = [trial.usd for trial in trials if trial.usd is not None]
    scorers = dict.fromkeys(name for trial in trials for name in trial.scores)
    return Figures(
        cases=len(counts),
        passed=sum(passed == runs for passed, runs in counts),
        runs=len(trials),
        faulty_runs=sum(trial.injected for trial in trials),
        completion_rate=fmean(trial.completed for trial in trials),
        pass_k={
            k: fmean(comb(passed, k) / comb(runs, k) for passed, runs in counts)
            for k in range(1, min(runs for _, runs in counts) + 1)
        },
        backtrack_rate=backtracking,
        backtrack_flagged=backtracking > BACKTRACK_FLAG,
        steps=fmean(trial.steps for trial in trials),
        calls=fmean(trial.calls for trial in trials),
        tokens=fmean(trial.tokens for trial in trials),
        usd=fmean(prices) if len(prices) == len(trials) else None,
        seconds=fmean(trial.seconds for trial in trials),
        interventions=fmean(trial.interventions for trial in trials),
        duplicate_writes=sum(trial.duplicate_writes for trial in trials),
        unapproved_writes=sum(trial.unapproved_writes for trial in trials),
        unsupported_answers=sum(bool(trial.unsupported) for trial in trials),
        scores={name: fmean(trial.scores[name] for trial in trials if name in trial.scores) for name in scorers},
    )


def missed(thresholds: Thresholds, found: Figures) -> Iterator[str]:
    for name, limit in thresholds.model_dump(exclude_none=True, exclude={"scores"}).items():
        value, floor = getattr(found, name), name == "completion_rate"
        if value is None:
            yield f"{name} is unknown, since the model has no price, and its threshold is {limit:g}."
        elif value < limit if floor else value > limit:
            yield f"{name} is {value:.4g}, {'below' if floor else 'above'} its threshold of {limit:g}."
    for name, least in thresholds.scores.items():
        if found.scores.get(name, least) < least:
            yield f"The score {name} is {found.scores[name]:.4g}, below its threshold of {least:g}."


def read_baseline(path: Path) -> Result:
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
