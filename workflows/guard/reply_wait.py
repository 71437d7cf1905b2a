"""Keeps a write from beginning while a late message, which may withdraw the write, is without its reply."""

import contextlib
from dataclasses import dataclass, field

from temporalio import workflow

from surefoot.core.calls import Failure
from surefoot.core.late_messages import count_late
from surefoot.core.state import Call, GuardState
from surefoot.core.waiting import reply_status
from surefoot.workflows.guard.patches import patched
from surefoot.workflows.guard.refused import Refused

LONGEST_WAIT_SECONDS = 300.0
_UNANSWERED = Failure(
    code="unanswered",
    message="It was not run, because the user sent a message meanwhile that nobody has acted on.",
    advice="Propose it again only if it is still right.",
)


def replies_are_known(state: GuardState) -> bool:
    """False in a replay of a decision that a 0.1 worker handled. Such a worker ignores `while_waiting`."""
    return patched("reply-while-waiting", state.batch[0])


@dataclass
class ReplyWait:
    state: GuardState
    waiting: set[str] = field(default_factory=set)
    """The ids of the writes that wait for a reply now."""
    _deadlines: dict[str, float] = field(default_factory=dict)

    async def wait(self, call: Call) -> bool:
        """Returns True if it waited. Call it again until it returns False, and then begin the write at once."""
        state = self.state
        if state.outcome or call.withdrawn or not (reply_status(state) and replies_are_known(state)):
            self._deadlines.pop(call.id, None)
            return False
        left = self._deadlines.setdefault(call.id, workflow.time() + LONGEST_WAIT_SECONDS) - workflow.time()
        if reply_status(state) == "failed" or left <= 0:
            # With no reply, only a person who approved the call with every message in view can let it run.
            if call.approval and call.approval.seen >= count_late(state):
                return False
            raise Refused(_UNANSWERED)
        self.waiting.add(call.id)
        with contextlib.suppress(TimeoutError):
            await workflow.wait_condition(
                lambda: reply_status(state) != "due" or bool(state.outcome or call.withdrawn),
                timeout=left,
                timeout_summary=f"{call.id} waits for the reply to a message",
            )
        self.waiting.discard(call.id)
        return True
