"""Where a fork and its original part."""

from collections.abc import Callable
from itertools import zip_longest

from surefoot.client.reader import Reader, RunHistory
from surefoot.client.views import Run
from surefoot.core.base import Record
from surefoot.core.entries import Decided, Decision
from surefoot.core.errors import RunNotFound, SurefootError


class Parting(Record):
    """The first step whose decisions differ. A run that has not come so far has None."""

    step: int
    original: Decision | None
    fork: Decision | None


class Comparison(Record):
    at: int
    parting: Parting | None
    original: Run
    fork: Run


async def compare(reader: Reader, run: str, view: Callable[[RunHistory], Run]) -> Comparison:
    fork = await reader.read(run)
    if not (origin := fork.state.origin):
        raise SurefootError(f"The run {run!r} is not a fork. Make one with `surefoot fork`.")
    original = await reader.read(origin.run)
    if original.state.started_at > fork.state.started_at:
        raise RunNotFound(f"The original of {run!r} has been deleted, and another run now has its id, {origin.run!r}.")
    pairs = zip_longest(_decisions(original, origin.step), _decisions(fork, origin.step))
    partings = (
        Parting(step=step, original=theirs, fork=ours)
        for step, (theirs, ours) in enumerate(pairs, origin.step)
        if _gist(theirs) != _gist(ours) and (theirs or not original.open) and (ours or not fork.open)
    )
    return Comparison(at=origin.step, parting=next(partings, None), original=view(original), fork=view(fork))


def _decisions(reading: RunHistory, start: int) -> list[Decision]:
    decisions = [entry.decision for entry in reading.entries if isinstance(entry, Decided)]
    return decisions[max(start - 1 - (reading.state.spent.steps - len(decisions)), 0) :]


def _gist(decision: Decision | None) -> object:
    """What was decided, without the words around it."""
    return decision and ([(call.tool, call.arguments) for call in decision.calls] or decision.text)
