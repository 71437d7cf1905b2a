"""Looks for inputs on which a parser breaks one of three properties.

1. It raises only its documented errors. A target may assert more.
2. It does not hang.
3. Its time grows linearly with the length of the input.

Time is this process's CPU time, so other work on the machine does not cause a finding.
"""

import gc
import itertools
import signal
import time
import traceback
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import hypothesis
from hypothesis import strategies as st

HANG_SECONDS = 3
SHORT, LONG = 3_000, 18_000
# For six times the input, linear time is 6 times as long, and quadratic time is 36 times as long.
MAX_GROWTH = 18
# Below this, the time for the long input does no harm, and is too short to measure well.
HARMLESS_SECONDS = 0.1
AWKWARD = [*" \n\t\r\0\"'\\-.,:/0(", "é", "中", "²", "٣", "İ", "\ufeff", "9" * 30, "9" * 4400, "1e999", "nan"]


@dataclass(frozen=True)
class Target:
    parse: Callable[[str], object]
    errors: tuple[type[Exception], ...]
    samples: Sequence[str]
    """Valid inputs, which the fuzzer edits."""
    pieces: Sequence[str]
    """What the fuzzer inserts, besides `AWKWARD` and any character."""
    values: st.SearchStrategy[str] | None = None
    """Whole inputs, for a format that edits would seldom keep valid."""


class Hang(BaseException):
    """Not an `Exception`, so that a parser cannot catch it."""


def fuzz(target: Target, seconds: float, seed: int) -> tuple[int, dict[str, str]]:
    """How many inputs were tried, and the shortest example of each problem."""
    findings: dict[str, str] = {}
    tried, deadline = 0, time.process_time() + seconds
    spent = {"edits": 0.0, "repeats": 0.0}

    def report(problem: str, example: str) -> None:
        findings[problem] = min(findings.get(problem, example), example, key=len)

    def timed(text: str, example: str) -> float:
        nonlocal tried
        tried += 1
        taken, problem = _run(target, text)
        if problem:
            report(problem, example)
        return taken

    def check(text: str, at: int, piece: str) -> None:
        if (began := time.process_time()) > deadline:
            return
        spent["edits"] += timed(text, _shown(text)) + 0.002
        if spent["repeats"] > spent["edits"] or len(piece) > 100:
            return
        start, end = text[: at % (len(text) + 1)], text[at % (len(text) + 1) :]
        example = f"{_shown(start)} + {piece!r} * N + {_shown(end)}"

        def repeated(size: int) -> float:
            return timed(start + piece * (size // len(piece)) + end, example)

        if (short := repeated(SHORT)) * 36 > HARMLESS_SECONDS:
            long = repeated(LONG)
            if long > max(HARMLESS_SECONDS, MAX_GROWTH * short) and repeated(LONG) > MAX_GROWTH * repeated(SHORT):
                report(f"Super-linear time on {piece!r}", example)
        spent["repeats"] += time.process_time() - began

    for sample in target.samples:
        # This also imports what the parser needs, before anything is timed.
        target.parse(sample)
    gc.freeze()
    piece = st.sampled_from(target.pieces) | st.sampled_from(AWKWARD) | st.characters(codec="utf-8")
    pieces = st.lists(piece, min_size=1, max_size=2).map("".join)
    edits = st.lists(st.tuples(st.integers(0, 2000), st.integers(0, 8), pieces), max_size=4)
    texts = st.builds(_edited, st.sampled_from(target.samples), edits) | st.lists(piece, max_size=12).map("".join)
    search = hypothesis.given(texts if target.values is None else texts | target.values, st.integers(0, 2000), pieces)
    settings = hypothesis.settings(
        max_examples=100, deadline=None, database=None, suppress_health_check=list(hypothesis.HealthCheck)
    )
    for batch in itertools.count():
        hypothesis.seed(f"{seed} {batch}")(settings(search(check)))()
        if time.process_time() > deadline:
            break
    return tried, findings


def _edited(text: str, edits: list[tuple[int, int, str]]) -> str:
    for at, removed, inserted in edits:
        at %= len(text) + 1
        text = text[:at] + inserted + text[at + removed :]
    return text


def _run(target: Target, text: str) -> tuple[float, str | None]:
    def interrupt(*_: object) -> None:
        raise Hang

    signal.signal(signal.SIGVTALRM, interrupt)
    began, problem = time.thread_time(), None
    try:
        signal.setitimer(signal.ITIMER_VIRTUAL, HANG_SECONDS)
        try:
            target.parse(text)
        finally:
            signal.setitimer(signal.ITIMER_VIRTUAL, 0)
    except target.errors:
        pass
    except (Exception, Hang) as error:
        ours = [frame for frame in traceback.extract_tb(error.__traceback__) if "site-packages" not in frame.filename]
        place = [frame for frame in ours if frame.name != "interrupt"][-1]
        problem = f"{type(error).__name__} at {Path(place.filename).name}:{place.lineno}"
    return time.thread_time() - began, problem


def _shown(text: str) -> str:
    return repr(text).replace("9" * 4400, "' + '9' * 4400 + '")
