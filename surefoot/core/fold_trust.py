"""The part of the fold that marks a run, its results and its workspace items as untrusted."""

from surefoot.core import entries as e
from surefoot.core.built_ins import ReadMore
from surefoot.core.memory import is_untrusted
from surefoot.core.state import State


def apply_to_trust(state: State, entry: e.Entry) -> None:
    """Call this after the rest of the fold has applied the entry."""
    match entry:
        case e.Requested() if entry.request.parent:
            state.untrusted = list(entry.request.parent.untrusted)
        case e.Decided():
            for proposal in entry.decision.calls:
                state.calls[proposal.id].after_untrusted = bool(state.untrusted)
        case e.FellBack():
            state.calls[entry.to.id].after_untrusted = state.calls[entry.call].after_untrusted
        case e.Attempted() | e.Returned():
            # An attempt counts too, because the message of an error can quote untrusted text.
            call = state.calls[entry.call]
            if (tool := state.agent_spec.tools.get(call.tool)) and tool.untrusted:
                _mark(state, call.id, call.tool)
            elif call.tool == ReadMore.name:
                name = str(call.arguments.get("id"))
                call.untrusted = bool(
                    (page_of := state.calls.get(name) or state.workspace.get(name)) and page_of.untrusted
                )
        case e.UntrustedRead():
            _mark(state, entry.call)
        case e.Recalled() if any(map(is_untrusted, entry.memories)):
            _mark(state, entry.call, "a memory")
        case e.ChildEnded() if entry.untrusted:
            _mark(state, entry.call, *entry.untrusted)
        case e.ItemShared():
            call, item = state.calls[entry.call], state.workspace[entry.name]
            state.workspace[entry.name] = item.model_copy(update={"untrusted": call.untrusted or call.after_untrusted})


def _mark(state: State, call: str | None, *places: str) -> None:
    if call:
        state.calls[call].untrusted = True
    state.untrusted = list(dict.fromkeys([*state.untrusted, *places])) or ["a memory"]
