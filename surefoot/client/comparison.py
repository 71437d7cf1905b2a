"""Compares a fork with its original run."""

from collections.abc import Callable
from itertools import zip_longest

from surefoot.client.reader import Reader, RunHistory
from surefoot.client.views import Run
from surefoot.core.base import Record
from surefoot.core.calls import Decision
from surefoot.core.entries import Decided
from surefoot.core.errors import RunNotFound, SurefootError


class Parting(Record):
    """The first step whose decisions differ. The decision is None for a run that ended before that step."""

    step: int
    original: Decision | None
    fork: Decision | None


class Comparison(Record):
    """A fork beside its original run."""

    at: int
    """The step at which the fork began."""
    parting: Parting | None
    """The first step at which the two decided differently, if there is one."""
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
    differences = (
        Parting(step=step, original=theirs, fork=ours)
        for step, (theirs, ours) in enumerate(pairs, origin.step)
        if _comparable(theirs) != _comparable(ours) and (theirs or not original.open) and (ours or not fork.open)
    )
    return Comparison(at=origin.step, parting=next(differences, None), original=view(original), fork=view(fork))


def _decisions(history: RunHistory, start: int) -> list[Decision]:
    decisions = [entry.decision for entry in history.entries if isinstance(entry, Decided)]
    return decisions[max(start - 1 - (history.state.spent.steps - len(decisions)), 0) :]


def _comparable(decision: Decision | None) -> object:
    """The calls or the answer of a decision, without the model's reasons."""
    return decision and ([(call.tool, call.arguments) for call in decision.calls] or decision.text)
