import asyncio
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from surefoot.cli.interrupts import stoppable
from surefoot.cli.options import MODEL_HELP, AsJson, UsageError
from surefoot.cli.screen import stderr, stdout, stdout_reserved

if TYPE_CHECKING:
    from surefoot.evals.results import Result
    from surefoot.evals.suite import Suite


def eval_(
    words: Annotated[
        list[str], Argument(metavar="SUITE | add RUN [SUITE]", help="FILE.yaml, FILE.py or a ready-made agent's name.")
    ],
    case: Annotated[list[str] | None, Option("--case", metavar="NAME", help="Only these; * matches any text.")] = None,
    model: Annotated[str | None, Option("--model", metavar="MODEL", help=MODEL_HELP)] = None,
    repeat: Annotated[int, Option("--repeat", metavar="K", min=1, max=1000, help="Run each case K times.")] = 1,
    faults: Annotated[float, Option("--faults", metavar="SHARE", min=0, max=1, help="Of runs, as in 0.2.")] = 0,
    seed: Annotated[int, Option("--seed", metavar="N", help="The same seed gives the same faults.")] = 0,
    jobs: Annotated[int, Option("--jobs", metavar="N", min=1, help="How many runs at once.")] = 4,
    timeout: Annotated[
        float | None, Option("--timeout", metavar="SECONDS", min=0.001, max=1e7, help="For each run of a case.")
    ] = None,
    baseline: Annotated[Path | None, Option("--baseline", metavar="FILE", help="An earlier --json result.")] = None,
    junit: Annotated[Path | None, Option("--junit", metavar="FILE", help="Write JUnit XML.")] = None,
    html: Annotated[Path | None, Option("--html", metavar="FILE", help="Write a report with charts.")] = None,
    as_json: AsJson = False,
) -> int:
    """Run a suite of cases, or add a run to one.

    `eval add RUN [SUITE]` turns a run into a case, and prints it or appends it to a YAML suite. Exit codes: 0 all
    passed, 1 a case or a threshold failed or there is a regression, 2 a mistake in the suite.
    """
    from surefoot.cli import eval_report, logs
    from surefoot.evals import reading, reports, results, runner

    if words[0] == "add" and len(words) in (2, 3):
        return logs.execute(_add(*words[1:]))
    if words[0] == "add" or len(words) > 1:
        raise UsageError("Give one suite, as in `eval suite.yaml`, or `eval add RUN [SUITE]`.")
    files = [(path, render) for path, render in ((junit, reports.as_junit), (html, reports.as_html)) if path]
    for path, _ in files:
        if path.is_dir():
            raise UsageError(f"{path} is a folder. Give the name of a file for the report.")
    earlier = results.read_baseline(baseline) if baseline else None
    with stdout_reserved() as out:
        suite = reading.load(words[0])
        names = [each.name for each in runner.chosen(suite, case or (), model)]
        if earlier and not any(trial.case in names for trial in earlier.trials):
            raise UsageError(f"The baseline {baseline} has none of these cases. Give a result of this suite.")
        options = {"model": model, "repeat": repeat, "faults": faults, "seed": seed, "jobs": jobs, "timeout": timeout}
        result = logs.execute(_run(suite, len(names) * repeat, options | {"cases": names}))
        if isinstance(result, int):
            return result
        result.regressions = list(results.regressions(earlier, result)) if earlier else []
        if as_json:
            out.json(result.model_dump(mode="json"))
        else:
            eval_report.print_eval(out, result)
    for path, render in files:
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(render(result), encoding="utf-8", errors="replace")
        except OSError as error:
            raise UsageError(f"Cannot write {path}: {error.strerror}.") from None
    return 1 if result.failures else 0


async def _run(suite: "Suite", total: int, options: dict[str, Any]) -> "Result | int":
    from surefoot import Client
    from surefoot.cli import eval_report
    from surefoot.evals.runner import evaluate

    client, screen = await Client.connect(), stderr()
    with stoppable(screen.say) as stop, eval_report.progress(screen, total) as advance:
        work = asyncio.create_task(evaluate(suite, client, progress=advance, **options))
        return stop.code if await stop.interrupts(work) else work.result()


async def _add(run: str, suite: str | None = None) -> int:
    if suite and not suite.lower().endswith((".yaml", ".yml")):
        raise UsageError(f"{suite} is not a YAML suite. Leave it out to have the case printed.")
    from surefoot import Client
    from surefoot.evals import adding

    case, out = await adding.case_from(await Client.connect(), run), stdout()
    if suite:
        out.say(f"Added the case {adding.append(Path(suite).expanduser(), case)!r} to {suite}.")
    else:
        out.verbatim(adding.as_yaml(case), end="")
    return 0
