"""Pure rules for late messages: those that the model had not read when it proposed the calls that are now open."""

from surefoot.core.entries import LateMessage, StoredAsk
from surefoot.core.masking import Mask
from surefoot.core.state import GuardState

UNSEEN_MESSAGE = "The user has sent a message that you were not shown. Read it, and then answer again."


def late_messages(state: GuardState) -> list[LateMessage]:
    """Those of the run and of the runs above it, masked. While an ask is open, this list only grows."""
    mask, both = Mask(state), sorted([*state.messages_above, *state.late_messages], key=lambda each: each.at)
    return [each.model_copy(update={"text": mask.text(each.text)}) for each in both]


def count_late(state: GuardState) -> int:
    return len(state.messages_above) + len(state.late_messages)


def reason_to_read_first(ask: StoredAsk, seen: int | None, count: int) -> str | None:
    """Why an approval does not count, if its sender was shown only `seen` of `count` messages."""
    is_behind = seen is not None and seen < count and ask.subject in ("call", "calls")
    return UNSEEN_MESSAGE if is_behind else None
