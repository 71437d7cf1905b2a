"""Which runs get which fault, and what each fault does to a call."""

import random
import re
from collections.abc import Sequence
from datetime import date, timedelta

from surefoot.authoring.agent import spec_of
from surefoot.authoring.family import family_of, tools_of
from surefoot.authoring.outcomes import ToolError
from surefoot.core.agent_spec import ToolDefinition
from surefoot.core.base import Json, compact_json
from surefoot.evals.suite import Case, Fault, FaultKind, Suite, as_calls

RESULT_FAULTS = ("empty", "malformed", "stale", "doubled", "missing_field")
_ALTERNATIVES = (*RESULT_FAULTS, "timeout", "error")
_DATE = re.compile(r"(?<![\w-])(?:19|20)\d\d-(?:0[1-9]|1[0-2])-(?:0[1-9]|[12]\d|3[01])(?!\d)")
_STALE_BY = timedelta(weeks=3)


def applies_to(kind: FaultKind, tool: ToolDefinition, *, real: bool) -> bool:
    if kind == "rejected":
        return tool.writes or bool(tool.approval)
    if tool.child or (tool.writes and not real):
        return False
    return tool.writes if kind == "lost_reply" else not (tool.writes and kind in RESULT_FAULTS)


def plan(suite: Suite, runs: Sequence[Case], share: float, seed: int) -> dict[int, list[Fault]]:
    """Choose faults for that share of the runs, by run index. Of each list, the first that takes effect is injected."""
    rng = random.Random(seed)
    options = {index: found for index, case in enumerate(runs) if (found := _possible_faults(suite, case))}
    order = rng.sample(list(options), len(options))
    # Prefer cases that name their expected calls, because a fault aimed at such a call is sure to be injected.
    order.sort(key=lambda index: not any(fault.tool for fault in options[index]))
    planned: dict[int, list[Fault]] = {}
    used: list[FaultKind] = []
    for index in order[: max(round(share * len(runs)), 1) if share else 0]:
        shuffled = rng.sample(options[index], len(options[index]))
        first = min(shuffled, key=lambda fault: used.count(fault.kind))
        used.append(first.kind)
        # Add alternatives, because a result may have no date to age or list to double, and a read may raise.
        others = [each for each in shuffled if each.tool == first.tool and each.kind in _ALTERNATIVES and each != first]
        planned[index] = [first, *others] if first.kind in RESULT_FAULTS else [first]
    return planned


def _possible_faults(suite: Suite, case: Case) -> list[Fault]:
    if case.fault:
        return []
    tools = {name: tool.definition() for name, tool in tools_of(family_of(suite.agent)).items()}
    expected = [call.tool for call in as_calls([*case.expect.calls, *(case.expect.effects or ())])]
    names = [name for name in dict.fromkeys([*spec_of(suite.agent).context, *expected]) if name in tools]
    kinds = suite.faults if case.faults is None else case.faults
    aimed = [
        Fault(kind=kind, tool=name)
        for kind in kinds
        for name in names
        if applies_to(kind, tools[name], real=suite.writes == "real")
        if kind != "rejected"
        or (case.approvals and "approval" not in tools[name].hooks and asks_by_policy(tools[name]))
    ]
    return aimed or [Fault(kind=kind) for kind in kinds if kind not in ("lost_reply", "rejected")]


def asks_by_policy(tool: ToolDefinition) -> bool:
    """Whether a call needs approval, for a tool that has no approval hook."""
    return tool.risk != "low" if tool.approval is None else tool.approval


def error_for(kind: FaultKind) -> Exception | None:
    """The error that this fault raises instead of running the tool, or None if the fault lets the tool run."""
    if kind == "timeout":
        return ToolError("It did not answer in time. (An injected fault.)", kind="timeout")
    if kind == "expired_login":
        return ToolError("The login has expired. (An injected fault.)", kind="permission")
    return ConnectionError("The service failed. (An injected fault.)") if kind == "error" else None


def spoil(kind: FaultKind, value: Json, earlier: Json, rng: random.Random) -> Json:
    """The result after the fault. It is unchanged if, for example, `stale` finds no date in it."""
    if kind == "empty":
        return type(value)() if isinstance(value, dict | list | str) else None
    if kind == "malformed":
        text = compact_json(value)
        return text[: len(text) // 2] + "\ufffd<html>"
    if kind == "stale":
        return _aged(value) if earlier in (None, value) else earlier
    return _doubled(value) if kind == "doubled" else _without_a_field(value, rng)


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


def _without_a_field(value: Json, rng: random.Random) -> Json:
    if isinstance(value, list) and value:
        return [_without_a_field(value[0], rng), *value[1:]]
    if isinstance(value, dict) and value:
        dropped = rng.choice(sorted(value))
        return {name: item for name, item in value.items() if name != dropped}
    return value
