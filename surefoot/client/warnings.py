"""What a person who looks at a run should know, beyond its status."""

from datetime import UTC, datetime

from surefoot.core.entries import UNCONFIRMED
from surefoot.core.masking import describe_call
from surefoot.core.state import State


def run_warnings(state: State) -> list[str]:
    warnings = [step.decision.warning for step in state.steps if step.decision.warning][-1:]
    if outage := state.outage:
        until = datetime.fromtimestamp(outage.gives_up_at, UTC)
        warnings.append(f"The model is unavailable, and the run keeps trying until {until:%H:%M} UTC. {outage.reason}")
    unconfirmed = [call for call in state.written() if call.unconfirmed]
    return warnings + [f"{call.id} {describe_call(state, call)} failed. {UNCONFIRMED}" for call in unconfirmed]
