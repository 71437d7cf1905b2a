"""Resumes a call that was waiting when the run's previous workflow rolled over."""

from surefoot.core.calls import Failure
from surefoot.core.entries import Answered, Failed
from surefoot.core.state import Call
from surefoot.workflows.guard.parts import GuardParts
from surefoot.workflows.guard.refused import Refused


async def resume(guard: GuardParts, call: Call) -> bool:
    """Returns True if the call has changed nothing, and must go through the guard from the start."""
    ask = guard.state.ask_about(call)
    failure: Failure | None = None
    if call.unknown_cause:
        finding = await guard.reconciler.settle("do", call, keep_open_ask=True)
        failure = finding.failure if finding else None
    elif ask and call.in_effect:
        # This ask wanted the result for the verify hook, which will ask again.
        guard.journal.record(Answered(ask=ask.id, verdict="withdrawn"))
    else:
        try:
            if ask:
                await guard.authorizer.resume_ask(call, ask)
            return True
        except Refused as refused:
            failure = refused.failure
    await guard.claims.report(call)
    if failure:
        await guard.controls.release_share(call)
        guard.journal.record(Failed(call=call.id, failure=failure))
    else:
        await guard.writes.verify(call)
    return False
