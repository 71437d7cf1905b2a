"""The part of the fold that follows a run's files, from the message or result that brought them into the packet."""

from surefoot.core import entries as e
from surefoot.core.model import Attachment
from surefoot.core.request import Request
from surefoot.core.state import State

_MAX_LISTED = 200


def apply_to_files(state: State, entry: e.Entry) -> None:
    """Call this after the rest of the fold has applied the entry."""
    match entry:
        case e.Requested() if entry.request.files:
            _add(state, entry.request.files)
            state.opening_files = list(entry.request.files)
        case e.Attached():
            _add(state, entry.files)
        case e.Messaged():
            state.inbox_files += entry.files
        case e.Delivered() if state.inbox_files:
            (state.steps[-1].files if state.steps else state.opening_files).extend(state.inbox_files)
            _offer_again(state, state.inbox_files)
            state.inbox_files = []
        case e.Returned() if entry.result.files:
            _add(state, entry.result.files)
            if entry.source == "person":
                _offer_again(state, entry.result.files)
        case e.FilesLeftOut():
            state.left_out |= dict.fromkeys(entry.files, entry.reason)


def files_in(entries: list[e.Entry], state: State) -> list[Attachment]:
    """Every file of the run, oldest first. The state adds those from before a fork's first entry."""
    return list({file.id: file for file in _attached(entries, state)}.values())


def stored_names(entries: list[e.Entry], state: State) -> set[str]:
    """The names in the store of every long result and every file that the run may read."""
    results = [entry.result for entry in entries if isinstance(entry, e.Returned | e.ItemShared | e.Answered)]
    results += [item.result for item in state.workspace.values()] + [call.result for call in state.calls.values()]
    known = [result for result in results if result]
    lists = [_attached(entries, state), *(each.files for each in known), *(state.origin.files if state.origin else ())]
    return {file.stored for files in lists for file in files} | {each.stored for each in known if each.stored}


def _attached(entries: list[e.Entry], state: State) -> list[Attachment]:
    sources = [entry.request if isinstance(entry, e.Requested) else entry for entry in entries]
    return [*(file for each in sources if isinstance(each, Request | e.Attached) for file in each.files), *state.files]


def _add(state: State, files: list[Attachment]) -> None:
    state.files = list({file.id: file for file in [*state.files, *files]}.values())[-_MAX_LISTED:]
    # Anyone can write instructions into a picture or a PDF, even if a trusted user or tool passed it on.
    state.untrusted = list(dict.fromkeys([*state.untrusted, "a file"]))


def _offer_again(state: State, files: list[Attachment]) -> None:
    """The user sent these again, perhaps after the cause was fixed."""
    for file in files:
        state.left_out.pop(file.id, None)
