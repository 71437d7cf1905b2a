"""Chooses which tools the model is shown, when an agent has too many to show all.

The fold keeps the tools that are relevant to the conversation in `State.shown`, most relevant first. Each packet takes
as many of those as fit, so the selection also adapts when the window shrinks during the run.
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
        shortlist = [*state.agent_spec.requires, *search(state, latest)[: MAX_SHOWN - 3]]
        _add_to_shortlist(state, shortlist or offered[: MAX_SHOWN - 3])
        return
    messages = state.steps[-1].messages if state.steps else [state.request.goal, *state.opening]
    matches = search(state, "\n".join(messages) or latest)
    # A message such as "yes, do that" matches no tool, so every third position goes to a tool from earlier steps.
    called = [call.tool for step in reversed(state.steps) for call in step.decision.calls]
    earlier = _unique([*_unique(name for name in called if name in offered)[:SEARCH_RESULTS], *state.shown])
    mixed = (name for names in zip_longest(matches[::2], matches[1::2], earlier) for name in names if name)
    state.shown = _unique(mixed)[:MAX_TOOLS]


def show_found(state: State, found: list[str]) -> None:
    if state.agent_spec.tool_selection == "shortlist":
        _add_to_shortlist(state, found)
    else:
        state.shown = _unique([*found, *state.shown])[:MAX_TOOLS]


def _add_to_shortlist(state: State, tools: list[str]) -> None:
    """Add these tools and the tools that they require. When the list is full, the oldest tools are dropped."""
    wanted = [name for tool in tools for name in (*state.agent_spec.tools[tool].requires, tool)]
    state.shown = [*(name for name in state.shown if name not in wanted), *_unique(wanted)][-25:]


def select_tools(state: State, size: Callable[[ToolDefinition], int]) -> list[str]:
    """The tools for the next packet, in the agent's order. `size` gives the bytes that one tool takes."""
    offered = state.offered()
    if len(offered) <= MAX_SHOWN:
        return offered
    chosen = set(state.shown) if state.agent_spec.tool_selection == "shortlist" else _fill(state, offered, size)
    return [name for name in offered if name in chosen]


def _fill(state: State, offered: list[str], size: Callable[[ToolDefinition], int]) -> set[str]:
    """As many tools as fit a third of the window, each with the tools that it requires."""
    definitions = {name: state.agent_spec.tools[name] for name in offered}
    chosen = _with_requirements(state.agent_spec.requires, definitions)
    used = sum(size(definitions[name]) for name in chosen)
    # Among tools that match nothing, reads come first: a task often needs a look-up that its goal does not name.
    unranked = sorted(offered, key=lambda name: definitions[name].writes)
    candidates = _unique(name for name in (*state.shown, *unranked) if name in definitions)[:MAX_TOOLS]
    for position, name in enumerate(candidates):
        added = _with_requirements([name], definitions) - chosen
        needed = used + sum(size(definitions[each]) for each in added)
        # The best matches may take two thirds, so that a search shows what it found even in a small window.
        thirds = 2 if position < SEARCH_RESULTS and name in state.shown else 1
        if needed <= state.room * thirds // 3 and len(chosen) + len(added) <= MAX_TOOLS:
            chosen, used = chosen | added, needed
    return chosen


def _with_requirements(names: Iterable[str], definitions: dict[str, ToolDefinition]) -> set[str]:
    """The named tools and the tools that they require at any depth, without any that are not in `definitions`."""
    found, pending = set[str](), list(names)
    while pending:
        if (name := pending.pop()) in definitions and name not in found:
            found.add(name)
            pending += definitions[name].requires
    return found


def _unique(names: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(names))
