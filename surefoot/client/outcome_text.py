"""Puts the outcome of a guard's call into words for the caller's model."""

from surefoot.client.calls import Outcome
from surefoot.core.base import compact_json
from surefoot.core.preview import preview


def problem_of(outcome: Outcome) -> str | None:
    """What went wrong with a call that has ended, or None if the model should get the tool's result."""
    if outcome.undone:
        return "This call was made, but has since been undone. Ask the user before you make it again."
    if outcome.status == "done":
        return None
    if outcome.code == "verification_failed":
        # This text does not begin with "failed", because a model would then tell the user that nothing changed.
        result = compact_json(preview(outcome.result, 4000))
        return f"{outcome.error}\nThe write is in effect, and its result is {result}. Do not repeat it. Tell the user."
    code = "" if outcome.code == outcome.status else f" ({outcome.code})"
    return f"This call {'was refused' if outcome.status == 'refused' else 'failed'}{code}. {outcome.error}"
