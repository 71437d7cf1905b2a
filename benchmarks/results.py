"""Figures, the targets that judge them, and their Markdown. All is saved at each change, so a cut run loses nothing."""

import contextlib
import json
import operator
import os
import platform
import statistics
import time
import traceback
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

OURS = "surefoot"
_HOLDS = {"<": operator.lt, "<=": operator.le, ">=": operator.ge}


class Target(NamedTuple):
    text: str
    value: Callable[["Results"], float]
    """Raises KeyError where a figure that it needs was not measured."""
    sign: str
    bound: float

    def judge(self, results: "Results") -> tuple[float | None, str]:
        try:
            value = self.value(results)
        except KeyError:
            return None, "not measured"
        return value, "met" if _HOLDS[self.sign](value, self.bound) else "missed"


class Results:
    def __init__(self, path: Path, targets: Sequence[Target], options: dict[str, Any]) -> None:
        self.path, self.targets, self.options = path, targets, options
        self.figures: dict[str, dict[str, list[float]]] = {}
        self.notes: dict[str, dict[str, str]] = {}
        self.errors: list[str] = []
        self._fresh: set[tuple[str, str]] = set()
        self._began = time.monotonic()

    def keep_earlier(self) -> None:
        """Start from the saved figures. One that is measured again replaces its earlier samples."""
        saved = json.loads(self.path.read_text())
        self.figures, self.notes = saved["figures"], saved["notes"]

    def add(self, measure: str, who: str, value: float | None, note: str = "") -> None:
        if (measure, who) not in self._fresh:
            self._fresh.add((measure, who))
            self.figures.setdefault(measure, {})[who] = []
        self.figures[measure][who] += [] if value is None else [value]
        self.notes.setdefault(measure, {})[who] = note
        self.say(f"{measure}: {who} {'' if value is None else number(value)} {note}")
        self.save()

    def median(self, measure: str, who: str = OURS) -> float:
        if samples := self.figures[measure][who]:
            return statistics.median(samples)
        raise KeyError(who)

    def medians(self, measure: str, among: Sequence[str]) -> list[float]:
        if found := [self.median(measure, who) for who in among if self.figures[measure].get(who)]:
            return found
        raise KeyError(measure)

    def say(self, text: str) -> None:
        print(f"{time.monotonic() - self._began:5.0f} s  {text}", flush=True)

    @contextlib.contextmanager
    def attempting(self, what: str) -> Iterator[None]:
        """One thing that breaks must not cost the figures of the rest."""
        try:
            yield
        except Exception as error:
            traceback.print_exc(limit=-3)
            self.errors.append(f"{what}: {type(error).__name__}: {error}")
            self.say(f"BROKEN {self.errors[-1]}")
            self.save()

    def save(self) -> None:
        verdicts = {target.text: target.judge(self) for target in self.targets}
        kept = {"machine": _machine(), "options": self.options, "figures": self.figures, "notes": self.notes}
        self.path.parent.mkdir(parents=True, exist_ok=True)
        self.path.write_text(json.dumps(kept | {"verdicts": verdicts, "errors": self.errors}, indent=1, default=str))
        self.path.with_suffix(".md").write_text(self.markdown())

    def finish(self) -> int:
        """Print the tables. The exit status is 1 if something broke; a missed target is a finding, and not a fault."""
        self.save()
        print(f"\n{self.markdown()}\nSaved in {self.path.parent}, after {time.monotonic() - self._began:.0f} s.")
        return int(bool(self.errors))

    def markdown(self) -> str:
        names = list(dict.fromkeys(who for row in self.figures.values() for who in row))
        figures = [[measure, *(self._cell(measure, who) for who in names)] for measure in self.figures]
        verdicts = []
        for target in self.targets:
            value, verdict = target.judge(self)
            bound = f"{target.sign} {target.bound:,g}"
            verdicts.append([target.text, bound, "" if value is None else number(value), verdict])
        parts = [f"{_machine()}. Medians, with the least and the most in brackets.", _table(["", *names], figures)]
        parts += [_table(["Target", "Bound", "Measured", "Verdict"], verdicts), *(f"Broken: {e}" for e in self.errors)]
        return "\n\n".join(parts) + "\n"

    def _cell(self, measure: str, who: str) -> str:
        samples = self.figures[measure].get(who)
        text = number(statistics.median(samples)) if samples else ""
        if samples and min(samples) != max(samples):
            text += f" ({number(min(samples))} to {number(max(samples))})"
        note = " ".join(self.notes.get(measure, {}).get(who, "").replace("|", "/").split())
        return (" " if note.startswith("of ") else ": ").join(filter(None, [text, note]))


def number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def _table(head: list[str], rows: list[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in (head, ["---"] * len(head), *rows))


def _machine() -> str:
    return f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores, Python {platform.python_version()}"
