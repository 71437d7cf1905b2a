"""Prints the progress and the results of an eval."""

import contextlib
from collections.abc import Callable, Iterator

from rich.cells import cell_len

from surefoot.cli.screen import Screen
from surefoot.cli.text import one_line, printable
from surefoot.evals import reports
from surefoot.evals.results import Result, Trial

_BAR = 24


@contextlib.contextmanager
def progress(screen: Screen, total: int) -> Iterator[Callable[[Trial], None]]:
    """Show a progress bar on a terminal, and otherwise print a line for each run."""
    passes: list[bool] = []

    def draw() -> None:
        filled = _BAR * len(passes) // total
        failed = f", {passes.count(False)} failed" if not all(passes) else ""
        screen.write(f"\r[{'#' * filled}{'.' * (_BAR - filled)}] {len(passes)}/{total}{failed}")

    def advance(trial: Trial) -> None:
        passes.append(trial.passed)
        if screen.terminal:
            draw()
        else:
            screen.verbatim(f"[{len(passes)}/{total}] {'passed' if trial.passed else 'FAILED'} {one_line(trial.case)}")

    if screen.terminal:
        draw()
    try:
        yield advance
    finally:
        if screen.terminal:
            screen.write("\r\x1b[K")


def print_eval(out: Screen, result: Result) -> None:
    out.say((f"Eval of {result.agent}. ", "bold"), reports.subtitle(result), "\n")
    rows = [(passed, [printable(one_line(cell)) for cell in cells]) for passed, cells in reports.rows(result)]
    widths = [max(map(cell_len, column)) for column in zip(reports.COLUMNS, *(cells for _, cells in rows), strict=True)]
    # Where the table is too wide, each name and its faults take a line of their own.
    narrow = sum(widths) + 2 * len(widths) > out.width

    def aligned(cells: list[str]) -> str:
        padded = [cell + " " * (width - cell_len(cell)) for cell, width in zip(cells, widths, strict=True)]
        return "  ".join(padded[1:-1] if narrow else padded).rstrip()

    out.verbatim((aligned(list(reports.COLUMNS)), "dim"), indent=4 if narrow else 2)
    for passed, cells in rows:
        mark = out.mark("✓ ", "green") if passed else out.mark("✗ ", "red")
        if narrow:
            out.say(mark, cells[0], (f" ({cells[-1]})" if cells[-1] else "", "dim"), hang=2)
            out.verbatim((aligned(cells), "dim"), indent=4)
        else:
            out.verbatim(mark, aligned(cells))
    for heading, problems in reports.failures(result):
        out.say("\n", (one_line(heading), "bold red"))
        for problem in problems:
            out.say(one_line(problem), indent=2, hang=2)
    out.say("")
    summary = reports.summary(result)
    for name, text in summary.items():
        out.verbatim((name.ljust(max(map(len, summary)) + 2), "dim"), text)
