"""The access file's `require_approver_role`: undoing or resolving a write needs the role that approves that write."""

import contextlib

from surefoot.client.client import Client, internals
from surefoot.client.descendants import read_with_all_calls
from surefoot.client.views import Ask
from surefoot.core.effects import to_undo
from surefoot.core.errors import RunNotFound
from surefoot.core.state import Call, State
from surefoot.web.callers import Caller


async def need_roles_to_undo(
    client: Client, caller: Caller, run: str, *, to: str | None = None, only: str | None = None
) -> None:
    """Check the writes after the call `to`, or the one call `only`, with the writes of their sub-agents."""
    if "undo" not in caller.approver_role_for:
        return
    with internals(client).rpc_errors():
        state = (await read_with_all_calls(internals(client).reader, run)).state
    writes = [call for call in to_undo(state, [to]) if only in (None, call.id)]
    for call in writes:
        for role in _roles(state, call):
            caller.need_role(role, f"undo {call.id} {call.tool}")
    # An open sub-agent may have written already, although the call that started it has not ended.
    running = [call for call in state.calls.values() if not call.finished and only in (None, call.id)]
    for child in {child for call in (*writes, *running) for child in call.children}:
        with contextlib.suppress(RunNotFound):
            await need_roles_to_undo(client, caller, child)


async def need_roles_to_answer(client: Client, caller: Caller, ask: Ask) -> None:
    """Some asks resolve a write, and the answer to others decides whether a write is undone."""
    if ask.kind == "resolution":
        if "resolve" in caller.approver_role_for and ask.call:
            state = (await internals(client).read(ask.run)).state
            for role in _roles(state, state.calls[ask.call]):
                caller.need_role(role, f"resolve {ask.call} {ask.tool}")
    elif ask.subject in ("undo", "unverified", "rollback"):
        await need_roles_to_undo(client, caller, ask.run, only=ask.call)


def _roles(state: State, call: Call) -> list[str]:
    """An approval hook may have chosen another role than the tool's, and then that role counts."""
    return (call.approval.roles if call.approval else []) or state.definition(call).approver_roles
