"""Routes that signal a run, each in the caller's name."""

from fastapi import APIRouter
from fastapi.responses import JSONResponse

from surefoot.client.client import Client, internals
from surefoot.client.reader import NEWEST
from surefoot.client.run_views import run_view
from surefoot.client.views import Receipt, Run
from surefoot.core import signals
from surefoot.core.signal_rules import reason_to_ignore
from surefoot.core.state import State
from surefoot.web import bodies
from surefoot.web.approver_roles import need_roles_to_answer, need_roles_to_undo
from surefoot.web.callers import Caller
from surefoot.web.errors import documented
from surefoot.web.parameters import CallerDep, ClientDep, Segment

router = APIRouter(
    prefix="/api/runs/{id:path}",
    tags=["signals"],
    responses={
        200: {"model": Receipt, "description": "The run has accepted it."},
        202: {"model": Receipt, "description": "It is stored, and no worker has read it yet."},
        409: {"model": bodies.Ignored, "description": "It changed nothing."},
        **documented(404, 413),
    },
)


@router.post("/asks/{ask}/approve")
async def approve(
    id: Segment, ask: Segment, client: ClientDep, caller: CallerDep, body: bodies.Approve | None = None
) -> JSONResponse:
    """Approve an ask. Needs `approve`, one of its `approvers` roles, and a name that is not in its `not_by`."""
    caller.need("approve", "approve an ask")
    return _reply(await answer_ask(client, caller, id, ask, signals.Approve, body))


@router.post("/asks/{ask}/reject")
async def reject(
    id: Segment, ask: Segment, client: ClientDep, caller: CallerDep, body: bodies.Reject | None = None
) -> JSONResponse:
    """Reject an ask. Needs `approve` and one of its `approvers` roles."""
    caller.need("approve", "reject an ask")
    return _reply(await answer_ask(client, caller, id, ask, signals.Reject, body))


@router.post("/asks/{ask}/answer")
async def answer(id: Segment, ask: Segment, client: ClientDep, caller: CallerDep, body: bodies.Say) -> JSONResponse:
    """Answer a question. Needs `approve`, or `start` in a run that the caller started."""
    _need_start_or_approve(caller, "answer a question")
    return _reply(await answer_ask(client, caller, id, ask, signals.Answer, body))


@router.post("/asks/{ask}/resolve")
async def resolve(
    id: Segment, ask: Segment, client: ClientDep, caller: CallerDep, body: bodies.Resolve
) -> JSONResponse:
    """Say whether a write, or an undo, happened. Needs `approve`."""
    caller.need("approve", "resolve an ask")
    return _reply(await answer_ask(client, caller, id, ask, signals.Resolve, body))


@router.post("/messages")
async def send_message(id: Segment, client: ClientDep, caller: CallerDep, body: bodies.Message) -> JSONResponse:
    """The conversation's next turn, which answers an open question. Needs `start`, and `approve` in another's run."""
    caller.need("start", "send a message")
    run = await run_to_direct(client, caller, id, "send a message to")
    return _reply(await client.send(run, body.text, files=body.files, by=caller.name))


@router.post("/resume")
async def resume(id: Segment, client: ClientDep, caller: CallerDep) -> JSONResponse:
    """Go on with a run that failed or used its budget. Needs what a message needs."""
    caller.need("start", "resume a run")
    return _reply(await client.resume(await run_to_direct(client, caller, id, "resume"), by=caller.name))


@router.post("/cancel")
async def cancel(id: Segment, client: ClientDep, caller: CallerDep, body: bodies.Cancel | None = None) -> JSONResponse:
    """Stop the run. Needs `approve`, or `start` in a run that the caller started."""
    _need_start_or_approve(caller, "cancel a run")
    run, _ = await _read(client, id)
    caller.need_starter_or_approver(run, "cancel")
    return _reply(await client.cancel(run, reason=body.reason if body else None, by=caller.name))


@router.post("/rollback")
async def roll_back(
    id: Segment, client: ClientDep, caller: CallerDep, body: bodies.Rollback | None = None
) -> JSONResponse:
    """Stop the run if it is open, and undo its plan. Needs `approve`."""
    # The run's starter needs `approve` too: an undo is a write, and a rollback also approves an open ask to undo.
    caller.need("approve", "roll a run back")
    await need_roles_to_undo(client, caller, id, to=body.to if body else None)
    return _reply(await client.rollback(id, to=body.to if body else None, by=caller.name))


async def run_to_direct(client: Client, caller: Caller, id: str, to: str) -> Run:
    """The model will act with the run's role, user and environment, so the caller must hold them too."""
    run, state = await _read(client, id)
    caller.need_starter_or_approver(run, to)
    caller.need_identity(state.request.role, state.request.user, state.request.environment)
    return run


def _need_start_or_approve(caller: Caller, to: str) -> None:
    if "start" not in caller.rights:
        caller.need("approve", to)


async def answer_ask(
    client: Client, caller: Caller, id: str, name: str, kind: type[signals.AskResponse], body: bodies.Body | None
) -> Receipt:
    run, state = await _read(client, id)
    caller.need_starter_or_approver(run, "answer a question in")
    ask = next((ask for ask in run.pending if ask.id == name), None)
    if ask is None:
        # Do not send the signal. The ask could be a sub-agent's that is about to appear here, whose role was not
        # checked.
        reason = reason_to_ignore(state, kind.model_construct(ask=name))
        return Receipt(status="ignored", reason=reason or "The ask is no longer open.")
    caller.need_to_answer(ask, approving=kind is signals.Approve)
    await need_roles_to_answer(client, caller, ask)
    fields = dict(body or {})
    if fields.get("standing"):  # A role that the ask was escalated to may approve only this call.
        caller.need_role(ask.approver, "grant a standing approval for this call")
    # A 0.1 worker refuses `roles`, so they are sent only where one approval may not be enough.
    if kind is signals.Approve and (len(ask.approvers) > 1 or ask.calls or not ask.approve_own_edit):
        fields["roles"] = caller.roles_for(ask)
    return await internals(client).send(run.id, kind.name, ask=ask.id, by=caller.name, **fields)


async def _read(client: Client, id: str) -> tuple[Run, State]:
    history = await internals(client).read(id, NEWEST)
    return run_view(history, None), history.state


def _reply(receipt: Receipt) -> JSONResponse:
    if receipt.status == "ignored":
        return JSONResponse(receipt.model_dump() | {"detail": receipt.reason}, 409)
    return JSONResponse(receipt.model_dump(), 200 if receipt.status == "accepted" else 202)
