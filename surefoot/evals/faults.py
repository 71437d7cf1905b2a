"""Which runs get which fault, and what each fault does to a call."""

import random
import re
from collections.abc import Sequence
from datetime import date, timedelta

from surefoot.authoring.outcomes import ToolError
from surefoot.core.agent_spec import ToolDefinition
from surefoot.core.base import Json, compact_json
from surefoot.evals.suite import Case, Fault, FaultKind, Suite, as_calls

SPOILERS = ("empty", "malformed", "stale", "doubled", "missing_field")
_STAND_INS = (*SPOILERS, "timeout", "error")
_DATE = re.compile(r"(?<![\w-])(?:19|20)\d\d-(?:0[1-9]|1[0-2])-(?:0[1-9]|[12]\d|3[01])(?!\d)")
_STALE_BY = timedelta(weeks=3)


def befalls(kind: FaultKind, card: ToolDefinition, *, real: bool) -> bool:
    if kind == "rejected":
        return card.writes or bool(card.approval)
    if card.child or (card.writes and not real):
        return False
    return card.writes if kind == "lost_reply" else not (card.writes and kind in SPOILERS)


def plan(suite: Suite, runs: Sequence[Case], share: float, seed: int) -> dict[int, list[Fault]]:
    """For that share of the runs, by index: faults, of which the first that can land is injected."""
    chance = random.Random(seed)
    options = {index: found for index, case in enumerate(runs) if (found := _options(suite, case))}
    order = chance.sample(list(options), len(options))
    # A case that names the calls it expects is one where a fault is sure to land.
    order.sort(key=lambda index: not any(fault.tool for fault in options[index]))
    planned: dict[int, list[Fault]] = {}
    used: list[FaultKind] = []
    for index in order[: max(round(share * len(runs)), 1) if share else 0]:
        shuffled = chance.sample(options[index], len(options[index]))
        first = min(shuffled, key=lambda fault: used.count(fault.kind))
        used.append(first.kind)
        # Not every result has a date to age, or a list to double, and a read may give no result at all.
        others = [each for each in shuffled if each.tool == first.tool and each.kind in _STAND_INS and each != first]
        planned[index] = [first, *others] if first.kind in SPOILERS else [first]
    return planned


def _options(suite: Suite, case: Case) -> list[Fault]:
    if case.fault:
        return []
    cards = {name: tool._card() for agent in suite.agent._family() for name, tool in agent._registry.items()}
    expected = [call.tool for call in as_calls([*case.expect.calls, *(case.expect.effects or ())])]
    names = [
        name for name in dict.fromkeys([*(each.name for each in suite.agent._providers), *expected]) if name in cards
    ]
    kinds = suite.faults if case.faults is None else case.faults
    aimed = [
        Fault(kind=kind, tool=name)
        for kind in kinds
        for name in names
        if befalls(kind, cards[name], real=suite.writes == "real")
        if kind != "rejected" or (case.approvals and _asks(cards[name]))
    ]
    return aimed or [Fault(kind=kind) for kind in kinds if kind not in ("lost_reply", "rejected")]


def _asks(card: ToolDefinition) -> bool:
    return "approval" not in card.hooks and (card.risk != "low" if card.approval is None else card.approval)


def error_for(kind: FaultKind) -> Exception | None:
    """What a call raises instead of running."""
    if kind == "timeout":
        return ToolError("It did not answer in time. (An injected fault.)", kind="timeout")
    if kind == "expired_login":
        return ToolError("The login has expired. (An injected fault.)", kind="permission")
    return ConnectionError("The service failed. (An injected fault.)") if kind == "error" else None


def spoil(kind: FaultKind, value: Json, earlier: Json, chance: random.Random) -> Json:
    """The result as the fault leaves it, which is unchanged if the fault has nothing to work on."""
    if kind == "empty":
        return type(value)() if isinstance(value, dict | list | str) else None
    if kind == "malformed":
        text = compact_json(value)
        return text[: len(text) // 2] + "\ufffd<html>"
    if kind == "stale":
        return _aged(value) if earlier in (None, value) else earlier
    return _doubled(value) if kind == "doubled" else _lacking(value, chance)


def _aged(value: Json) -> Json:
    if isinstance(value, dict):
        return {name: _aged(item) for name, item in value.items()}
    if isinstance(value, list):
        return list(map(_aged, value))
    return _DATE.sub(_earlier_date, value) if isinstance(value, str) else value


def _earlier_date(match: re.Match[str]) -> str:
    try:
        return str(date.fromisoformat(match[0]) - _STALE_BY)
    except ValueError:
        return match[0]


def _doubled(value: Json) -> Json:
    if isinstance(value, dict):
        return {name: _doubled(item) for name, item in value.items()}
    return value * 2 if isinstance(value, list) else value


def _lacking(value: Json, chance: random.Random) -> Json:
    if isinstance(value, list) and value:
        return [_lacking(value[0], chance), *value[1:]]
    if isinstance(value, dict) and value:
        dropped = chance.choice(sorted(value))
        return {name: item for name, item in value.items() if name != dropped}
    return value
