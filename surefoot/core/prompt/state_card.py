"""The state card: a summary of the run for the model. It is computed from the journal, never from model text."""

from collections import Counter

from surefoot.core.agent_spec import MAX_SHOWN
from surefoot.core.base import compact_json, format_call, truncate
from surefoot.core.evidence import all_evidence, is_done
from surefoot.core.prompt.withholding import is_withheld, shown_goal
from surefoot.core.state import Call, State

STATE = "state"

Sections = dict[str, list[str]]


def state_card(state: State, facts_through: int | None = None) -> Sections:
    """The card's sections, most important first. `facts_through` leaves out the results of later steps."""
    facts = [
        f"{each.id} {format_call(each.tool, each.call.arguments, 120)}: {truncate(compact_json(each.value), 240)}"
        for each in all_evidence(state)
        if each.fresh and not each.call.writes and each.tool in state.agent_spec.tools
        if not is_withheld(state, each.id)
        if facts_through is None or (0 < each.call.step <= facts_through and not each.call.by_engine)
    ]
    done = [_write_line(state, call) for call in state.written()]
    plan = [
        f"{number}. {task.subtask.goal} [{f'done, by {task.shown_by}' if is_done(state, task) else 'open'}] "
        f"Needs: {task.subtask.precondition} Action: {task.subtask.action} "
        f"Verified by: {compact_json(task.subtask.verification.model_dump(exclude_defaults=True))} "
        f"Fallback: {task.subtask.fallback}"
        for number, task in enumerate(state.plan, 1)
    ]
    forbidden = [name for name, tool in state.agent_spec.tools.items() if tool.offered and name in state.request.forbid]
    forbidden += [
        f"{each.call}: a person {'undid it, so wait until the user asks for it' if each.was_undone else 'declined it'}"
        for each in state.declined.values()
    ]
    sections = {
        "Goal": [truncate(shown_goal(state), 300)],
        "What people have said": [f"{said.occasion}: {said.words}" for said in state.said],
        "What has been done": done,
        "Plan": plan,
        "Your notes": [f"{name} ({note.kind}): {note.text}" for name, note in state.notes.items()],
        "Verified facts": facts,
        "Workspace items, for read_more": [
            f"{name} (version {item.version})" for name, item in state.workspace.items()
        ],
        "Allowed next": [truncate(", ".join(state.offered()), 1000)] if state.offered() else [],
        "Forbidden next": forbidden,
        "Needed before you finish": [f"a successful call to {tool}" for tool in unmet(state)],
    }
    return {title: lines for title, lines in sections.items() if lines}


def packet_card(state: State) -> str:
    """The card as text for the packet, without the sections that the rest of the packet already has."""
    sections = state_card(state, facts_through=state.compacted)
    if state.agent_spec.short_prompt:
        del sections["Goal"]
        if len(state.offered()) <= MAX_SHOWN:
            sections.pop("Allowed next", None)
    return render(sections, state.room // 5)


def _write_line(state: State, call: Call) -> str:
    parts = [f"{call.id} {format_call(call.tool, call.arguments, 160)}: {call.effect}"]
    parts += ["unconfirmed"] * call.unconfirmed + ["failed its verification"] * (call.verified is False)
    # A result is withheld under the id of the first call. A fallback's id is that id followed by "f".
    if call.result and call.effect == "done" and not is_withheld(state, call.id.rstrip("f")):
        parts.append(truncate(compact_json(call.result.value), 120))
    return ", ".join(parts)


def unmet(state: State) -> list[str]:
    """The tools in the agent's `requires` that have no successful result yet."""
    met = {each.tool for each in all_evidence(state) if each.sound} if state.agent_spec.requires else set()
    return [tool for tool in state.agent_spec.requires if tool not in met]


def render(sections: Sections, size: int | None = None) -> str:
    """The card in about `size` bytes. A section that is cut keeps its newest lines, and says what is missing."""
    costs = {title: sum(len(line.encode()) + 3 for line in lines) for title, lines in sections.items()}
    left = sum(costs.values()) if size is None else size
    shares = {}
    for index, title in enumerate(sorted(costs, key=costs.__getitem__)):
        shares[title] = min(costs[title], left // (len(costs) - index))
        left -= shares[title]
    return "\n".join(
        "\n- ".join([f"{title}:", *(lines if shares[title] == costs[title] else _newest(lines, shares[title]))])
        for title, lines in sections.items()
    )


def _newest(lines: list[str], size: int) -> list[str]:
    kept: list[str] = []
    for line in reversed(lines):
        line = truncate(line, max(size // min(len(lines) - len(kept), 4), 120))
        if kept and size < len(line.encode()):
            break
        size -= len(line.encode()) + 3
        kept.append(line)
    older = lines[: len(lines) - len(kept)]
    tools = Counter(
        line.partition(" ")[2].partition("(")[0] for line in older if line.partition("(")[0].count(" ") == 1
    )
    tally = "".join(f", {count} of {tool}" for tool, count in tools.most_common(5))
    return [f'(Cut short: {len(older)} earlier lines{tally}. For all of it, read_more with id "{STATE}".)', *kept[::-1]]
