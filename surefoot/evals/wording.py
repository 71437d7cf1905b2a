"""The text and table rows of a result, shared by the terminal, HTML and JUnit reports."""

from collections.abc import Sequence

from surefoot.evals.results import BACKTRACK_FLAG, Result, Trial, by_case, figures

COLUMNS = ("Case", "Passed", "Model", "Steps", "Calls", "Tokens", "Cost", "Time", "Faults")


def subtitle(result: Result) -> str:
    model = "its rules, which are code and not a model" if result.model == "rules" else result.model
    return f"Decided by {model}. Writes are {'real' if result.writes == 'real' else 'stubbed'}."


def rows(result: Result) -> list[tuple[bool, list[str]]]:
    return [(all(trial.passed for trial in trials), _row(trials)) for trials in by_case(result.trials).values()]


def summary(result: Result) -> dict[str, str]:
    k = max(result.pass_k)
    flag = f" (flagged: above {BACKTRACK_FLAG:.0%})" if result.backtrack_flagged else ""
    short = f" ({result.faults_planned} planned)" if result.faults_planned != result.faulty_runs else ""
    return {
        "Cases passed": f"{result.passed} of {result.cases}",
        "Completion rate": f"{result.completion_rate:.0%}",
        **({f"pass^{k}": f"{result.pass_k[k]:.0%}"} if k > 1 else {}),
        **({"Faulty runs": f"{result.faulty_runs} of {result.runs}{short}"} if result.faults_planned else {}),
        "Backtrack rate": f"{result.backtrack_rate:.0%}{flag}",
        "Steps a run": f"{result.steps:.1f}",
        "Calls a run": f"{result.calls:.1f}",
        "Tokens a run": f"{result.tokens:,.0f}",
        "Cost a run": _dollars(result.usd),
        "Time a run": f"{result.seconds:.1f} s",
        "Interventions a run": f"{result.interventions:.1f}",
        "Duplicate writes": str(result.duplicate_writes),
        "Unapproved writes": str(result.unapproved_writes),
        "Unsupported answers": str(result.unsupported_answers),
        **{f"Score {name}": f"{score:.3g}" for name, score in result.scores.items()},
    }


def failures(result: Result) -> list[tuple[str, list[str]]]:
    """Headings, each with its problems."""
    found = [
        (label(result, trial) + (f" (run {trial.run})" if trial.run else ""), trial.problems) for trial in result.trials
    ]
    found += [("Thresholds missed", result.missed_thresholds), ("Regressions", result.regressions)]
    return [(heading, problems) for heading, problems in found if problems]


def label(result: Result, trial: Trial) -> str:
    repeat = f" #{trial.repeat}" if result.runs > result.cases else ""
    return f"{trial.case}{repeat}" + (f", with {trial.fault}" if trial.injected else "")


def _row(trials: Sequence[Trial]) -> list[str]:
    found = figures(trials)
    return [
        trials[0].case,
        f"{sum(trial.passed for trial in trials)}/{len(trials)}",
        trials[0].model,
        f"{round(found.steps, 1):g}",
        f"{round(found.calls, 1):g}",
        f"{found.tokens:,.0f}",
        _dollars(found.usd),
        f"{found.seconds:.1f} s",
        ", ".join(dict.fromkeys(trial.fault for trial in trials if trial.fault)),
    ]


def _dollars(usd: float | None) -> str:
    return "unknown" if usd is None else f"${usd:.4f}" if usd else "$0"
