"""Pure rules for late messages: those that the model had not read when it proposed the calls that are now open."""

from surefoot.core.asks import LateMessage, StoredAsk
from surefoot.core.masking import Mask
from surefoot.core.state import GuardState

UNSEEN_MESSAGE = "The user has sent a message that you were not shown. Read it, and then answer again."
_NO_COUNT = (
    "The user has written since this call was proposed, so read the new messages first. In a terminal, run "
    "`surefoot approve RUN`, which shows them. In a program, read the ask's `messages`, and approve with `seen` set "
    "to their count. A script passes that count as `--seen`."
)


def late_messages(state: GuardState) -> list[LateMessage]:
    """The late messages of the run and of the runs above it, masked. While an ask is open, this list only grows."""
    mask, both = Mask(state), sorted([*state.messages_above, *state.late_messages], key=lambda each: each.at)
    return [each.model_copy(update={"text": mask.text(each.text)}) for each in both]


def count_late(state: GuardState) -> int:
    return len(state.messages_above) + len(state.late_messages)


def is_behind(ask: StoredAsk, seen: int | None, count: int) -> bool:
    """Whether there is a message that the approver of a call is not known to have been shown."""
    return (seen or 0) < count and ask.subject in ("call", "calls")


def reason_to_read_first(state: GuardState, ask: StoredAsk, seen: int | None, count: int) -> str | None:
    """Why an approval does not count, if its sender was shown only `seen` of `count` messages."""
    if not is_behind(ask, seen, count):
        return None
    if seen is not None:
        return UNSEEN_MESSAGE
    # Programs that were written for 0.1 send no `seen`, and 0.1 had no chats.
    return _NO_COUNT if state.serves_chat else None
