"""`approve="together"`: one ask for all the writes of a decision."""

from collections.abc import Callable

from temporalio import workflow

from surefoot.core.asks import ComputedPreview
from surefoot.core.base import Arguments
from surefoot.core.calls import Failure
from surefoot.core.entries import Answered
from surefoot.core.masking import describe_call
from surefoot.core.signals import Approve, AskResponse
from surefoot.core.state import Call
from surefoot.workflows.guard.ask_details import ApprovalNeeded
from surefoot.workflows.guard.asks import describe_rejection
from surefoot.workflows.guard.authorizer import refuse_unless_approved
from surefoot.workflows.guard.parts import GuardParts
from surefoot.workflows.guard.refused import Refused, refuse_if


class JointApproval:
    """Serves one decision. Afterwards each call goes on as usual, and is asked about alone if it has since changed."""

    def __init__(self, guard: GuardParts, is_skipped: Callable[[Call], bool]) -> None:
        self._guard = guard
        self._state = guard.state
        self._is_skipped = is_skipped
        self._needs: dict[str, ApprovalNeeded | None] = {}
        self._refusals: dict[str, Failure] = {}
        self._has_begun = self._has_ended = False

    def join(self, call: Call, need: ApprovalNeeded | None) -> bool:
        """Returns False if the call comes too late to be part of the ask."""
        if not self._has_begun:
            self._needs[call.id] = need
        return not self._has_begun

    async def wait(self, call: Call) -> ApprovalNeeded | None:
        """Call this once every call of the decision is screened. Returns what the call needs after any edit."""
        if not self._has_begun:
            self._has_begun = True
            await self._ask_until_covered()
            self._has_ended = True
        await workflow.wait_condition(lambda: self._has_ended)
        refuse_if(self._refusals.get(call.id))
        return self._needs[call.id]

    async def _ask_until_covered(self) -> None:
        authorizer = self._guard.authorizer
        calls = [self._state.calls[name] for name in self._state.batch if name in self._needs]
        calls = [call for call in calls if not self._is_skipped(call)]
        if len(calls) < 2:
            return
        try:
            while any(authorizer.must_ask(call, self._needs[call.id]) for call in calls):
                answer = await self._ask(calls)
                refuse_unless_approved(answer, None)
                struck = Failure(code="rejected", message=describe_rejection(answer))
                self._refusals |= dict.fromkeys(answer.struck, struck)
                calls = [call for call in calls if call.id not in answer.struck]
                for call in [call for call in calls if call.id in answer.edits]:
                    self._needs[call.id] = await authorizer.readmit(call)
        except Refused as refused:
            self._refusals = dict.fromkeys((call.id for call in calls), refused.failure) | self._refusals

    async def _ask(self, calls: list[Call]) -> Answered:
        for call in calls:
            await self._guard.authorizer.preview(call)
        needs = [(call, self._needs[call.id] or ApprovalNeeded()) for call in calls]
        listed = " ".join(f"{number}. {describe_call(self._state, call)}" for number, call in enumerate(calls, 1))
        what = f"these {len(calls)} calls, in this order" if len(calls) > 1 else "the call that remains"
        return await self._guard.asks.ask(
            "approval",
            "calls",
            f"Approve {what}? {listed}",
            details=self._guard.authorizer.ask_details(needs, joint=True),
            validate=self._validate_edits,
        )

    async def _validate_edits(self, response: AskResponse, answer: Answered) -> Answered | str:
        assert isinstance(response, Approve)
        edits: dict[str, Arguments] = {}
        previews: dict[str, ComputedPreview] = {}
        for name, changes in response.edits.items():
            call = self._state.calls[name]
            if isinstance(validated := await self._guard.authorizer.validate_edit(call, changes), str):
                return f"{name}: {validated}"
            if validated[0] != call.arguments:
                edits[name] = validated[0]
                previews |= {name: validated[1]} if validated[1] else {}
        return answer.model_copy(update={"edits": edits, "previews": previews})
