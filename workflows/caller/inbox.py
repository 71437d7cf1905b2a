"""Receives a caller's calls, as updates or signals, and replies with their outcomes."""

from pydantic import ValidationError
from temporalio import workflow
from temporalio.exceptions import ApplicationError

from surefoot.core import guard_calls as g
from surefoot.core.base import Json, explain_errors
from surefoot.core.entries import SignalIgnored
from surefoot.workflows.guard.journal import Journal

# Temporal allows a workflow ten updates in progress. Further callers are told "pending" at once, and ask again.
_MAX_WAITING_UPDATES = 6


class CallInbox:
    """Holds calls until the loop records them: before intake, while the run is closing, and across a rollover."""

    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._state = journal.state
        self._waiting_updates = 0
        self._is_closing = False
        self.requests: dict[str, g.CallRequest] = {}
        self.after_outcome: set[str] = set()
        """The keys that arrived after the run had concluded. Those calls start its next turn."""

    def listen(self, carried: list[Json]) -> None:
        workflow.set_update_handler(g.CALL, self._update, validator=self._validate)
        for each in carried:
            self._add(g.CallRequest.model_validate(each))

    async def close(self) -> None:
        """Reply to the callers that still wait. They ask the run's next workflow."""
        self._is_closing = True
        if self._waiting_updates:
            await workflow.wait_condition(lambda: not self._waiting_updates)

    def carried(self) -> list[Json]:
        return [request.model_dump(mode="json", exclude_defaults=True) for request in self.requests.values()]

    def receive_signal(self, payload: bytes) -> None:
        try:
            request = g.CallRequest.model_validate_json(payload)
            problem = self._problem(self._with_replayable_name(request))
        except ValidationError as error:
            problem = f"The call is not valid: {explain_errors(error)}."
        if problem:
            self._journal.record(SignalIgnored(signal=g.CALL, reason=problem))
        else:
            self._add(request)

    def _with_replayable_name(self, request: g.CallRequest) -> g.CallRequest:
        """`state.agent` comes from the task queue, which a replay is not told. The client has checked the queue."""
        spec = self._state.accepted_spec
        is_ours = spec is None or request.guard == spec.agent
        return request.model_copy(update={"guard": self._state.agent}) if is_ours else request

    def _validate(self, request: g.CallRequest) -> None:
        """A rejected update leaves nothing in history. So callers can ask for an outcome any number of times."""
        if problem := self._problem(request):
            raise ApplicationError(problem, type=g.INVALID_CALL)
        if outcome := g.known_outcome(self._state, request.key):
            raise ApplicationError("The key is known.", outcome, type=g.KNOWN_KEY)

    async def _update(self, request: g.CallRequest) -> g.CallOutcome:
        self._add(request)
        if request.wait and self._waiting_updates < _MAX_WAITING_UPDATES:
            self._waiting_updates += 1
            await workflow.wait_condition(lambda: self._is_closing or self._has_reply(request.key))
            self._waiting_updates -= 1
        # Another request with this key may have arrived in the same workflow task.
        if problem := g.request_problem(self._state, request):
            raise ApplicationError(problem, type=g.INVALID_CALL)
        return g.known_outcome(self._state, request.key) or g.CallOutcome(status="pending")

    def _has_reply(self, key: str) -> bool:
        """Whether the call has ended, or waits for something that can take long."""
        state = self._state
        if (name := state.keys.get(key)) is None:
            return state.outcome is not None or key not in self.requests
        if name not in state.open_calls:
            return True
        call = state.current_call(name)
        return bool(call.held or state.ask_about(call) or g.earlier_duplicate(state, name))

    def _add(self, request: g.CallRequest) -> None:
        if request.key not in self.requests and g.known_outcome(self._state, request.key) is None:
            self.requests[request.key] = request
            if self._state.outcome:
                self.after_outcome.add(request.key)

    def _problem(self, request: g.CallRequest) -> str | None:
        state = self._state
        if problem := g.request_problem(state, request):
            return problem
        if request.key in self.requests or g.known_outcome(state, request.key):
            return None
        if len(state.open_calls) + len(self.requests) >= g.MAX_OPEN_CALLS:
            return f"The run has {g.MAX_OPEN_CALLS} calls that have not ended. Wait for them, or use another run id."
        if state.proposed >= g.MAX_CALLS:
            return f"The run has had {g.MAX_CALLS:,} calls. Use another run id."
        return None
