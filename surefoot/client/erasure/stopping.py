"""Stops a run before it is erased, and refuses to erase one that has a write with an unknown outcome."""

import asyncio
import contextlib

from surefoot.client.chain import ignore_not_found
from surefoot.client.internals import ClientInternals
from surefoot.client.reader import NEWEST, RunHistory
from surefoot.core.errors import RunNotFound, WriteInDoubt
from surefoot.core.state import Call

STOP_SECONDS = 60.0
_MAX_NAMED = 10
_AT_ONCE = 20


def refuse_unknown_outcomes(histories: list[RunHistory]) -> None:
    """Only the run can find out what became of such a write, and its history is the only evidence of the attempt."""
    unknown = [
        f"{call.id} {call.tool} in {history.state.run}"
        for history in histories
        if not history.cannot_reopen  # Nobody can ever resolve its write, so refusing would keep the data for ever.
        for call in _writes(history)
        if call.unknown_cause or (call.in_flight and not history.open)
    ]
    if unknown:
        more = f" and {len(unknown) - _MAX_NAMED} more" if len(unknown) > _MAX_NAMED else ""
        raise WriteInDoubt(
            "The user cannot be erased yet, because it is not known whether these writes happened: "
            f"{', '.join(unknown[:_MAX_NAMED])}{more}. `surefoot pending` shows those that need `surefoot resolve`. "
            "Erase again once each is settled."
        )


async def stop(client: ClientInternals, histories: list[RunHistory], by: str | None) -> None:
    for batch in range(0, len(histories), _AT_ONCE):
        stopping = (_stop(client, each.workflow, by) for each in histories[batch : batch + _AT_ONCE])
        for error in await asyncio.gather(*stopping, return_exceptions=True):
            if error:
                raise error


async def _stop(client: ClientInternals, workflow: str, by: str | None) -> None:
    """Cancel the run, so that a write in progress finishes. Terminate it only if it then has no such write."""
    with contextlib.suppress(RunNotFound):
        receipt = await client.send(workflow, "cancel", reason="Its user is being erased.", by=by)
        if receipt.status != "queued":
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(STOP_SECONDS):
                    await client.reader.wait_until_closed_or_asking(workflow, asks=True)
        history = await client.reader.read(workflow, NEWEST)
        if not history.open:
            return
        refuse_unknown_outcomes([history])
        if busy := [call for call in _writes(history) if call.in_flight]:
            raise WriteInDoubt(
                f"The user cannot be erased yet, because {busy[0].id} {busy[0].tool} in {history.state.run} is still "
                "running. The run has been cancelled. Check that it has a worker, and erase again once it has ended."
            )
        # A write could start just before this. The caller reads the run again, and then finds its outcome unknown.
        with ignore_not_found():
            await client.temporal.get_workflow_handle(history.workflow).terminate(reason="Its user is being erased.")


def _writes(history: RunHistory) -> list[Call]:
    """A sub-agent's writes are checked in its own run."""
    return [call for call in history.state.written() if call.own and not call.children]
