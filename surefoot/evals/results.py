"""What an evaluation found, and the figures that follow from it. docs/evals.md defines each."""

from collections.abc import Iterator, Sequence
from math import comb
from statistics import fmean
from typing import Literal

from pydantic import BaseModel

from surefoot.evals.suite import Thresholds

BACKTRACK_FLAG = 0.3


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
