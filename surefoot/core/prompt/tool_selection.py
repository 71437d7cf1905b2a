"""Which of an agent's tools the model is shown.

The fold keeps `State.shown`, the tools that matter to the conversation, most relevant first. Each packet then takes as
many of them as fit, so the selection follows a window that shrinks during the run.
"""

from collections.abc import Callable, Iterable
from itertools import zip_longest

from surefoot.core.agent_spec import MAX_SHOWN, ToolDefinition
from surefoot.core.prompt import ranking, ranking_0_1
from surefoot.core.state import State

SEARCH_RESULTS = 5
# OpenAI takes 128 tools in a request, and there are ten built-in actions.
MAX_TOOLS = 118


def search(state: State, text: str) -> list[str]:
    """The tools that the run may use and that match the text, best first."""
    rank = ranking_0_1.rank if state.agent_spec.tool_selection == "shortlist" else ranking.rank
    return rank([state.agent_spec.tools[name] for name in state.offered()], text)


def show_relevant(state: State) -> None:
    """Rank the tools for the goal, or for the messages that the user has just sent."""
    if len(offered := state.offered()) <= MAX_SHOWN:
        return
    latest = state.latest_message or state.request.goal
    if state.agent_spec.tool_selection == "shortlist":
        state.show([*state.agent_spec.requires, *search(state, latest)[: MAX_SHOWN - 3]] or offered[: MAX_SHOWN - 3])
        return
    messages = state.steps[-1].messages if state.steps else [state.request.goal, *state.opening]
    matches = search(state, "\n".join(messages) or latest)
    # A message such as "yes, do that" names no tool, so every third place goes to a tool from before it.
    called = [call.tool for step in reversed(state.steps) for call in step.decision.calls]
    earlier = _unique([*_unique(name for name in called if name in offered)[:SEARCH_RESULTS], *state.shown])
    mixed = (name for names in zip_longest(matches[::2], matches[1::2], earlier) for name in names if name)
    state.shown = _unique(mixed)[:MAX_TOOLS]


def show_found(state: State, found: list[str]) -> None:
    if state.agent_spec.tool_selection == "shortlist":
        state.show(found)
    else:
        state.shown = _unique([*found, *state.shown])[:MAX_TOOLS]


def select_tools(state: State, size: Callable[[ToolDefinition], int]) -> list[str]:
    """The tools for the next packet, in the agent's order. `size` gives the bytes that one tool takes."""
    offered = state.offered()
    if len(offered) <= MAX_SHOWN:
        return offered
    chosen = set(state.shown) if state.agent_spec.tool_selection == "shortlist" else _fill(state, offered, size)
    return [name for name in offered if name in chosen]


def _fill(state: State, offered: list[str], size: Callable[[ToolDefinition], int]) -> set[str]:
    """As many tools as fit a third of the window, each with the tools that it requires."""
    cards = {name: state.agent_spec.tools[name] for name in offered}
    chosen = _with_requirements(state.agent_spec.requires, cards)
    used = sum(size(cards[name]) for name in chosen)
    # Among tools that match nothing, reads come first: a task often needs a look-up that its goal does not name.
    unranked = sorted(offered, key=lambda name: cards[name].writes)
    candidates = _unique(name for name in (*state.shown, *unranked) if name in cards)[:MAX_TOOLS]
    for position, name in enumerate(candidates):
        added = _with_requirements([name], cards) - chosen
        needed = used + sum(size(cards[each]) for each in added)
        # The best matches may take two thirds, so that a search shows what it found even in a small window.
        thirds = 2 if position < SEARCH_RESULTS and name in state.shown else 1
        if needed <= state.room * thirds // 3 and len(chosen) + len(added) <= MAX_TOOLS:
            chosen, used = chosen | added, needed
    return chosen


def _with_requirements(names: Iterable[str], cards: dict[str, ToolDefinition]) -> set[str]:
    """Those of the tools that are in `cards`, with the tools that they require, at any depth."""
    found, pending = set[str](), list(names)
    while pending:
        if (name := pending.pop()) in cards and name not in found:
            found.add(name)
            pending += cards[name].requires
    return found


def _unique(names: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(names))
