"""Sends a call to a guard's run, and waits for its outcome. Every step is safe to repeat, because of the call's key."""

import asyncio
import contextlib
import json
from collections import OrderedDict
from collections.abc import AsyncGenerator
from typing import Literal

from temporalio.client import Client as Temporal
from temporalio.client import WorkflowUpdateFailedError, WorkflowUpdateRPCTimeoutOrCancelledError
from temporalio.exceptions import ApplicationError, WorkflowAlreadyStartedError
from temporalio.service import RPCError, RPCStatusCode

from surefoot.client.ask_views import ask_view
from surefoot.client.chain import has_ended, ignore_not_found, start_workflow
from surefoot.client.changes import Changes
from surefoot.client.erased_runs import refuse_if_erased
from surefoot.client.reader import NEWEST, Reader
from surefoot.client.replay import checkpoint
from surefoot.client.views import Ask
from surefoot.core import guard_calls as g
from surefoot.core.asks import ChildAsk
from surefoot.core.base import Arguments, Json, Record
from surefoot.core.errors import RunIdTaken, RunNotFound, SurefootError
from surefoot.core.files import File
from surefoot.core.names import agent_of, next_workflow, task_queue
from surefoot.core.request import Request
from surefoot.storage import attachments
from surefoot.storage.payloads import open_store_of

# Even a caller that does not wait gives a worker this long to say what the call's present outcome is.
REPLY_SECONDS = 3.0
_REMEMBERED_RUNS = 10_000


class Outcome(Record):
    """What has become of a call to a guard. Call again with the same key for its newer outcome.

    An outcome is true only if the call is `done`, and has not been undone.
    """

    status: Literal["done", "refused", "failed", "pending"]
    """`pending` means that the call waits for a person, a pause, a reconcile or a worker, or is still running."""
    run: str
    key: str
    call: str | None = None
    """The call's id in its run. None until a worker has recorded the call."""
    result: Json = None
    error: str | None = None
    """Why the call was refused or failed, in words that a model can act on. For a pending call, what holds it."""
    code: str | None = None
    """The kind of the error, such as `rejected`, `invalid_arguments` or `verification_failed`."""
    ask: Ask | None = None
    """What a person must answer before the call can go on."""
    undone: bool = False
    """The write was made, and has since been undone."""
    edited: Arguments | None = None
    """If a person edited the call before approving it: the new arguments, with secrets hidden. Tell your model."""
    files: list[File] = []
    """The images and PDFs in the result. `result` has a placeholder in the place of each one's content."""

    def __bool__(self) -> bool:
        return self.status == "done" and not self.undone


class Caller:
    def __init__(self, temporal: Temporal, reader: Reader, scope: str) -> None:
        self._temporal = temporal
        self._reader = reader
        self._scope = scope
        self._workflows: OrderedDict[str, str] = OrderedDict()
        """For each run, the workflow that was open when this client last looked."""

    async def call(
        self, run: str, start: Request, request: g.CallRequest, wait: float | None, *, until_asked: bool
    ) -> Outcome:
        """`start` is the request for the run, in case this is its first call. With `wait=None`, wait until the end."""

        def is_wanted(outcome: g.CallOutcome) -> bool:
            return outcome.status != "pending" or (until_asked and outcome.ask is not None)

        began, outcome = asyncio.get_running_loop().time(), None
        # The deadline does not cover this step, because a call must not be reported as pending before it is stored.
        if run not in self._workflows:
            outcome = await self._open(run, start, request)
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(None if wait is None else max(wait, REPLY_SECONDS)) as deadline:
                outcome = outcome or await self._send(run, start, request)
                deadline.reschedule(None if wait is None else began + wait)
                while wait != 0 and not is_wanted(outcome):
                    async with contextlib.aclosing(self._newer_outcomes(run, start, request)) as newer:
                        async for outcome in newer:
                            if is_wanted(outcome):
                                break
        return await self._view(run, start, request, outcome or await self._signal(run, start, request))

    async def _newer_outcomes(self, run: str, start: Request, request: g.CallRequest) -> AsyncGenerator[g.CallOutcome]:
        """Yields after each change to the run's workflow, until the run has another workflow or none."""
        if (workflow := self._workflows.get(run)) is None:
            # A terminated run has a write with an unknown outcome. Resolving that write reopens the run.
            await asyncio.sleep(1)
            yield await self._send(run, start, request)
            return
        async with Changes(self._temporal, workflow) as changes:
            while self._workflows.get(run) == workflow:
                await changes.progress()
                yield await self._send(run, start, request)

    async def _send(self, run: str, start: Request, request: g.CallRequest) -> g.CallOutcome:
        while True:
            if run not in self._workflows and (outcome := await self._open(run, start, request)):
                return outcome
            if (workflow := self._workflows.get(run)) and (outcome := await self._update(workflow, request)):
                return await self._read_archived(run, request) if outcome.archived else outcome
            self._workflows.pop(run, None)

    async def _update(self, workflow: str, request: g.CallRequest) -> g.CallOutcome | None:
        """Returns None if the update must be sent again, as when the workflow has closed."""
        handle = self._temporal.get_workflow_handle(workflow)
        try:
            outcome: g.CallOutcome = await handle.execute_update(g.CALL, request, result_type=g.CallOutcome)
        except WorkflowUpdateFailedError as error:
            cause = error.cause
            if isinstance(cause, ApplicationError) and cause.type == g.KNOWN_KEY:
                return g.CallOutcome.model_validate(cause.details[0])
            if isinstance(cause, ApplicationError) and cause.type == g.INVALID_CALL:
                raise RunIdTaken(cause.message) from None
            if has_ended(await handle.describe()):
                return None
            raise SurefootError(f"The run {workflow!r} takes no calls. Choose another run id. {cause}") from None
        except WorkflowUpdateRPCTimeoutOrCancelledError:
            if (task := asyncio.current_task()) and task.cancelling():
                raise asyncio.CancelledError from None  # The SDK reports a cancel as an error of its own.
            return None
        except RPCError as error:
            if error.status in (RPCStatusCode.NOT_FOUND, RPCStatusCode.RESOURCE_EXHAUSTED):
                return None
            raise
        return outcome

    async def _signal(self, run: str, start: Request, request: g.CallRequest) -> g.CallOutcome:
        """An update is lost if no worker accepts it. A signal is stored, so the call runs when a worker starts."""
        # Before intake, the workflow cannot check the guard's name in a signal. `_open` does.
        self._workflows.pop(run, None)
        while True:
            if run not in self._workflows and (outcome := await self._open(run, start, request)):
                return outcome
            with ignore_not_found():
                await self._temporal.get_workflow_handle(self._workflows[run]).signal(g.CALL, request)
                return g.CallOutcome(status="pending", error="It is still running, or no worker has taken it yet.")
            self._workflows.pop(run, None)

    async def _open(self, run: str, start: Request, request: g.CallRequest) -> g.CallOutcome | None:
        """Find, start or reopen the run's workflow. If a closed run knows the key, return its outcome instead."""
        queue = task_queue(request.guard, self._scope)
        while True:
            try:
                latest = await self._reader.newest(run)
                if not has_ended(latest):
                    if latest.task_queue != queue:
                        raise RunIdTaken(f"The run {run!r} belongs to {agent_of(latest.task_queue)!r}. Choose another.")
                    self._remember(run, latest.id)
                    return None
            except RunNotFound:
                pass
            await refuse_if_erased(self._temporal, run)
            try:
                history = await self._reader.read(run, NEWEST)
            except RunNotFound:
                workflow, input = run, start.model_dump(mode="json", exclude_defaults=True)
            else:
                state = history.state
                if problem := g.request_problem(state, request):
                    raise RunIdTaken(problem)
                if history.open:
                    self._remember(run, history.workflow)
                    return None
                if state.accepted_spec is None:
                    raise SurefootError(f"The run {run!r} could not start. {state.outcome and state.outcome.detail}")
                if outcome := g.known_outcome(state, request.key):
                    return await self._read_archived(run, request) if outcome.archived else outcome
                if history.cannot_reopen:
                    raise SurefootError(history.cannot_reopen)
                workflow = next_workflow(history.workflow)
                input = {"checkpoint": checkpoint(state), "calls": [request.model_dump(mode="json")]}
            with contextlib.suppress(WorkflowAlreadyStartedError):
                await start_workflow(self._temporal, workflow, queue, input, start.goal, request_eager_start=True)
                self._remember(run, workflow)
                return None

    def _remember(self, run: str, workflow: str) -> None:
        self._workflows[run] = workflow
        if len(self._workflows) > _REMEMBERED_RUNS:
            self._workflows.popitem(last=False)

    async def _read_archived(self, run: str, request: g.CallRequest) -> g.CallOutcome:
        state = (await self._reader.read(run)).state
        if problem := g.request_problem(state, request):
            raise RunIdTaken(problem)
        outcome = g.known_outcome(state, request.key)
        if outcome is None or outcome.archived:
            raise SurefootError(
                f"The key {request.key!r} was used in the run {run!r}, but that part of its history has been deleted. "
                "The call is not made again."
            )
        return outcome

    async def _view(self, run: str, start: Request, request: g.CallRequest, outcome: g.CallOutcome) -> Outcome:
        result = outcome.result.value if outcome.result else None
        if outcome.result and outcome.result.stored:
            store = await open_store_of(self._temporal)
            result = json.loads(await asyncio.to_thread(store.get, outcome.result.stored))
        files = [
            await asyncio.to_thread(attachments.load, await open_store_of(self._temporal), file)
            for file in (outcome.result.files if outcome.result else ())
        ]
        where = {"workflow": self._workflows.get(run, run), "agent": request.guard, "goal": start.goal}
        ask = ask_view(ChildAsk(ask=outcome.ask, **where)) if outcome.ask else None
        ask = ask and ask.model_copy(update={"user": request.user, "guard": True})
        shared = outcome.model_dump(include={"status", "call", "error", "code", "undone", "edited"})
        return Outcome(run=run, key=request.key, result=result, files=files, ask=ask, **shared)
