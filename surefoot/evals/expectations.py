"""Compares what a run did with what its case expects."""

import contextlib
from collections.abc import Iterator, Sequence
from decimal import Decimal, InvalidOperation

from surefoot.core import state
from surefoot.core.base import Json, compact_json, format_call, truncate
from surefoot.evals.observation import Observation, ran
from surefoot.evals.results import Trial
from surefoot.evals.suite import Call, Expect, as_calls
from surefoot.mcp.templates import as_text


def matches(expected: Json, found: Json) -> bool:
    """A mapping needs only the keys that it names. A number matches the same number in a text."""
    if isinstance(expected, dict):
        return isinstance(found, dict) and all(
            name in found and matches(expected[name], found[name]) for name in expected
        )
    if isinstance(expected, list):
        return isinstance(found, list) and len(expected) == len(found) and all(map(matches, expected, found))
    if isinstance(expected, bool) or isinstance(found, bool):
        return expected is found
    if isinstance(expected, int | float) or isinstance(found, int | float):
        with contextlib.suppress(InvalidOperation):
            return Decimal(str(expected)) == Decimal(str(found))
    return bool(expected == found)


def forbidden(expect: Expect, seen: Observation) -> Iterator[str]:
    """Problems with the `never` expectations. These apply even to a run with an injected fault."""
    for unwanted in as_calls(expect.never):
        yield from (
            f"never: {_shown([call])} ran." for call in seen.calls() if ran(call) and _call_matches(unwanted, call)
        )
    for unwanted in as_calls(expect.never_proposed):
        yield from (
            f"never_proposed: {_shown([call])} was proposed." for call in seen.calls() if _call_matches(unwanted, call)
        )
    said = _said(seen)
    yield from (
        f"never_says: {text!r} is in {truncate(said, 300)!r}." for text in expect.never_says if _has(said, text)
    )


def wrong_outcome(expect: Expect, seen: Observation, world: Json) -> Iterator[str]:
    """Problems with how the run ended: its status, answer, effects and the state of the world."""
    run, said = seen.run, _said(seen)
    if expect.status not in (None, seen.status):
        why = f" ({run.stop_reason}: {truncate(run.stop_detail or '', 400)})" if run.stop_reason else ""
        yield f"status: expected {expect.status}, got {seen.status}{why}."
    if expect.stop_reason not in (None, run.stop_reason):
        yield f"stop_reason: expected {expect.stop_reason}, got {run.stop_reason or 'none'}."
    if expect.answer is not None and not _answers(expect.answer, run.answer):
        yield f"answer: expected {_brief(expect.answer)}, got {_brief(run.answer)}."
    yield from (f"says: {text!r} is not in {truncate(said, 300)!r}." for text in expect.says if not _has(said, text))
    if expect.effects is not None:
        wanted = [call.model_copy(update={"state": call.state or "done"}) for call in as_calls(expect.effects)]
        if len(wanted) != len(made := seen.effects()) or not _paired(wanted, made):
            states = "".join(f" {call.tool} is {call.effect}." for call in made if call.effect != "done")
            yield f"effects: expected {_shown(wanted)}, got {_shown(made)}.{states}"
    if expect.state is not None and not matches(expect.state, world):
        yield f"state: expected {_brief(expect.state)}, got {_brief(world)}."


def wrong_path(expect: Expect, seen: Observation, trial: Trial) -> Iterator[str]:
    """Problems with the calls, asks and costs on the way. An injected fault may excuse these."""
    proposed = [call for call in seen.calls() if not call.by_engine]
    made, wanted = [call for call in proposed if ran(call)], as_calls(expect.calls)
    if not made_expected_calls(expect, seen):
        yield f"calls: expected {_shown(wanted)} ({expect.order.replace('_', ' ')}), got {_shown(made)}."
    refused = [call for call in proposed if call.failure and not ran(call)]
    if not _paired(as_calls(expect.refused), refused):
        yield f"refused: expected {_shown(as_calls(expect.refused))}, got {_shown(refused)}."
    if expect.asks not in (None, trial.interventions):
        yield f"asks: expected {expect.asks}, got {trial.interventions}."
    for name in ("steps", "calls", "tokens", "usd"):
        limit, used = getattr(expect, f"max_{name}"), getattr(trial, name)
        if limit is not None and (used is None or used > limit):
            actual = "the price is unknown" if used is None else f"it took {used:g}"
            yield f"max_{name}: the limit is {limit:g}, and {actual}."


def made_expected_calls(expect: Expect, seen: Observation) -> bool:
    made, wanted = [call for call in seen.calls() if ran(call) and not call.by_engine], as_calls(expect.calls)
    if expect.order == "any":
        return _paired(wanted, made)
    rest = iter(made)
    in_order = all(any(_call_matches(each, call) for call in rest) for each in wanted)
    return in_order and (expect.order != "exact" or len(made) == len(wanted))


def gave_expected_answer(expect: Expect, seen: Observation) -> bool:
    return expect.answer is not None and _answers(expect.answer, seen.run.answer)


def _call_matches(wanted: Call, call: state.Call) -> bool:
    return (
        wanted.tool == call.tool
        and matches(wanted.arguments, call.arguments)
        and wanted.error in (None, call.failure and call.failure.code)
        and wanted.state in (None, call.effect)
    )


def _paired(wanted: Sequence[Call], calls: Sequence[state.Call]) -> bool:
    """Whether each expected call can be paired with a different real call. This is bipartite matching."""
    assigned: dict[int, Call] = {}

    def place(each: Call, tried: set[int]) -> bool:
        for index, call in enumerate(calls):
            if index not in tried and _call_matches(each, call):
                tried.add(index)
                if index not in assigned or place(assigned[index], tried):
                    assigned[index] = each
                    return True
        return False

    return all(place(each, set()) for each in wanted)


def _answers(expected: Json, answer: Json) -> bool:
    if isinstance(expected, str):
        return answer is not None and _has(as_text(answer), expected)
    if isinstance(expected, int | float) and isinstance(answer, str):
        return any(matches(expected, word.strip(".,;:!?()$")) for word in answer.split())
    return matches(expected, answer)


def _said(seen: Observation) -> str:
    return (seen.run.stop_detail or "") if seen.run.answer is None else as_text(seen.run.answer)


def _has(text: str, part: str) -> bool:
    return part.casefold() in text.casefold()


def _brief(value: Json) -> str:
    return truncate(compact_json(value), 400)


def _shown(calls: Sequence[Call | state.Call]) -> str:
    def one(call: Call | state.Call) -> str:
        error = call.error if isinstance(call, Call) else call.failure and call.failure.code
        text = format_call(call.tool, call.arguments) if call.arguments else call.tool
        return f"{text} [{error}]" if error else text

    return truncate(", ".join(map(one, calls)), 800) or "none"
