"""Writes that a fork or an eval takes as done, and does not make."""

from surefoot.core.entries import Admitted, Attempted, ItemShared, Returned, ToolResult, Validated
from surefoot.core.request import InheritedWrite
from surefoot.core.state import Call
from surefoot.workflows.guard.activities import STOPPED
from surefoot.workflows.guard.journal import Journal
from surefoot.workflows.guard.refused import Refused


def inherit(journal: Journal, call: Call, made: InheritedWrite) -> None:
    """Give the call the outcome that the original run's write had."""
    if made.edited is not None:
        journal.record(
            Admitted(
                call=call.id, arguments=made.edited, writes=True, risk=call.risk, tool_digest=call.tool_digest or ""
            )
        )
    _record(journal, Returned(call=call.id, result=ToolResult.model_validate(made.result), source="original"))
    for name, item in made.shared.items():
        journal.record(ItemShared(call=call.id, name=name, result=item))
    if made.problem:
        journal.record(Validated(what="verify", call=call.id, problem=made.problem))


def stub(journal: Journal, call: Call, result: ToolResult, *, would_ask: bool) -> None:
    _record(journal, Returned(call=call.id, result=result, source="stub"), would_ask=would_ask)


def _record(journal: Journal, returned: Returned, *, would_ask: bool = False) -> None:
    if journal.state.outcome:
        raise Refused(STOPPED)
    journal.record(Attempted(call=returned.call, stood_in=True, would_ask=would_ask))
    journal.record(returned)
