"""Routes that signal a run, each in the caller's name."""

from fastapi import APIRouter
from fastapi.responses import JSONResponse

from surefoot.client.client import Client
from surefoot.client.reader import NEWEST
from surefoot.client.views import Receipt, Run, run_view
from surefoot.core import signals
from surefoot.core.state import State
from surefoot.web import bodies
from surefoot.web.callers import Caller
from surefoot.web.parameters import Engine, Segment, Who
from surefoot.web.refusals import documented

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
    id: Segment, ask: Segment, client: Engine, caller: Who, body: bodies.Approve | None = None
) -> JSONResponse:
    """Needs `approve` and the ask's `approver` role, and a name that is not in its `not_by`."""
    caller.need("approve", "approve an ask")
    return await _respond(client, caller, id, ask, signals.Approve, body)


@router.post("/asks/{ask}/reject")
async def reject(
    id: Segment, ask: Segment, client: Engine, caller: Who, body: bodies.Reject | None = None
) -> JSONResponse:
    """Needs `approve` and the ask's `approver` role."""
    caller.need("approve", "reject an ask")
    return await _respond(client, caller, id, ask, signals.Reject, body)


@router.post("/asks/{ask}/answer")
async def answer(id: Segment, ask: Segment, client: Engine, caller: Who, body: bodies.Say) -> JSONResponse:
    """Answer a question. Needs `approve`, or `start` in a run that the caller started."""
    _need_either(caller, "answer a question")
    return await _respond(client, caller, id, ask, signals.Answer, body)


@router.post("/asks/{ask}/resolve")
async def resolve(id: Segment, ask: Segment, client: Engine, caller: Who, body: bodies.Resolve) -> JSONResponse:
    """Say whether a write, or an undo, happened. Needs `approve`."""
    caller.need("approve", "resolve an ask")
    return await _respond(client, caller, id, ask, signals.Resolve, body)


@router.post("/messages")
async def send_message(id: Segment, client: Engine, caller: Who, body: bodies.Say) -> JSONResponse:
    """The conversation's next turn, which answers an open question. Needs `start`, and `approve` in another's run."""
    caller.need("start", "send a message")
    run, state = await _read(client, id)
    caller.need_say_in(run, "send a message to")
    # A message sets the model to work with all that the run was started with.
    caller.need_identity(state.request.role, state.request.user, state.request.environment)
    return _reply(await client.send(run, body.text, by=caller.name))


@router.post("/cancel")
async def cancel(id: Segment, client: Engine, caller: Who, body: bodies.Cancel | None = None) -> JSONResponse:
    """Stop the run. Needs `approve`, or `start` in a run that the caller started."""
    _need_either(caller, "cancel a run")
    run, _ = await _read(client, id)
    caller.need_say_in(run, "cancel")
    return _reply(await client.cancel(run, reason=body.reason if body else None, by=caller.name))


@router.post("/rollback")
async def roll_back(id: Segment, client: Engine, caller: Who, body: bodies.Rollback | None = None) -> JSONResponse:
    """Stop the run if it is open, and undo its plan. Needs `approve`."""
    # Even in one's own run: an undo is a write, and this also approves an open "roll back?" or "undo again?".
    caller.need("approve", "roll a run back")
    return _reply(await client.rollback(id, to=body.to if body else None, by=caller.name))


def _need_either(caller: Caller, to: str) -> None:
    if "start" not in caller.rights:
        caller.need("approve", to)


async def _respond(
    client: Client, caller: Caller, id: str, name: str, kind: type[signals.AskResponse], body: bodies.Body | None
) -> JSONResponse:
    run, state = await _read(client, id)
    caller.need_say_in(run, "answer a question in")
    ask = next((ask for ask in run.pending if ask.id == name), None)
    if ask is None:
        # Not sent. A sub-agent's ask could reach its parent meanwhile, and be answered with its role unchecked.
        reason = signals.reason_to_ignore(state, kind.model_construct(ask=name))
        return _reply(Receipt(status="ignored", reason=reason or "The ask is no longer open."))
    caller.need_standing(ask, approving=kind is signals.Approve)
    return _reply(await client._send(run, kind.name, ask=ask.id, by=caller.name, **dict(body or {})))


async def _read(client: Client, id: str) -> tuple[Run, State]:
    with client._talking():
        reading = await client._reader.read(id, NEWEST)
    return run_view(reading, None), reading.state


def _reply(receipt: Receipt) -> JSONResponse:
    if receipt.status == "ignored":
        return JSONResponse(receipt.model_dump() | {"detail": receipt.reason}, 409)
    return JSONResponse(receipt.model_dump(), 200 if receipt.status == "accepted" else 202)
