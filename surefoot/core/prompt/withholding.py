"""Keeps text that a provider's content filter refused out of later packets.

A filter does not say which text it refused. After the first refusal, the texts that were new in that packet are left
out. Each further refusal in a row leaves out more, so that a conversation always recovers.
"""

from surefoot.core.base import compact_json, digest
from surefoot.core.evidence import evidence_for
from surefoot.core.prompt.files import new_files
from surefoot.core.state import State

WITHHELD = "(Left out: the provider's content filter refused a request that held this text.)"
_GOAL = "goal"
_FILE_WITHHELD = "The model's provider refused a request that held it."


def withhold(state: State) -> None:
    state.refusals += 1
    # The filter accepted everything before the model's last reply, so only later text can be the cause.
    replied = [at for at, step in enumerate(state.steps) if step.decision.text or step.calls]
    steps = state.steps[replied[-1] :] if replied else state.steps
    calls = [call for step in steps for call in step.calls]
    digests = [_content_digest(state, call) for call in calls]
    messages = [step.messages for step in steps]
    if not replied and not state.compacted:
        digests.append(_GOAL)
        messages.append(state.opening)
    files = state.files if state.refusals > 2 else new_files(state)
    state.left_out |= {file.id: _FILE_WITHHELD for file in files}
    if state.refusals > 1 or not (digests or any(messages)):
        digests += _new_context(state, steps[0].number if replied else 0)
    if state.refusals > 2:
        for step in steps:
            step.decision = step.decision.model_copy(update={"text": WITHHELD, "native": None})
            step.calls, step.correction = [], ""
        state.summary = ""
    state.withheld = list(dict.fromkeys([*state.withheld, *digests]))

    # The state card repeats messages, answers to questions and reasons for a rejection.
    outcomes = compact_json([_outcome(state, call) for call in calls])
    for said in state.said:
        is_in_an_outcome = said.words and compact_json(said.words)[1:-1] in outcomes
        if is_in_an_outcome or any(said.words in texts for texts in messages):
            said.words = WITHHELD
    for texts in messages:
        texts[:] = [WITHHELD] * len(texts)


def is_withheld(state: State, call: str) -> bool:
    """A later call with the same arguments and outcome is withheld too, because the filter would refuse it."""
    return bool(state.withheld) and _content_digest(state, call) in state.withheld


def goal_is_withheld(state: State) -> bool:
    """If the goal is withheld, the run's input is withheld too."""
    return _GOAL in state.withheld


def shown_goal(state: State) -> str:
    return WITHHELD if goal_is_withheld(state) else state.request.goal


def _new_context(state: State, last_reply: int) -> list[str]:
    earlier = (call.id for call in state.calls.values() if call.by_engine and call.step < last_reply)
    accepted = {_content_digest(state, call) for call in earlier}
    return [found for call in state.context.values() if (found := _content_digest(state, call)) not in accepted]


def _content_digest(state: State, call: str) -> str:
    found = state.calls.get(call)
    return digest(found and found.fingerprint, _outcome(state, call))


def _outcome(state: State, call: str) -> object:
    found = evidence_for(state, call)
    return found and [found.value, found.call.failure and found.call.failure.message]
