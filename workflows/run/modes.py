"""A run is live, dry or forked. The workflow chooses once, so the live path has no branch for the other two."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial

from surefoot.core.state import State
from surefoot.workflows.agent.built_ins import Builtins
from surefoot.workflows.guard.executor import LiveExecutor
from surefoot.workflows.guard.gate import WriteRule
from surefoot.workflows.guard.journal import Journal
from surefoot.workflows.run import dry_run, forks


@dataclass(frozen=True)
class RunMode:
    """The defaults describe a live run."""

    executor: type[LiveExecutor] = LiveExecutor
    built_ins: type[Builtins] = Builtins
    write_rules: Sequence[WriteRule] = ()
    spec_overrides: dict[str, object] = field(default_factory=dict)
    after_turn: Callable[[Journal], None] = lambda journal: None
    sends_notices: bool = True


def mode_of(state: State) -> RunMode:
    is_dry = state.request.stubs is not None
    if state.inherited_writes is not None:
        instructions = state.origin.instructions if state.origin else None
        return RunMode(
            executor=forks.ForkedExecutor,
            built_ins=forks.ForkedBuiltins,
            write_rules=[partial(forks.refuse_inherited_write, state)],
            spec_overrides={} if instructions is None else {"instructions": instructions},
            after_turn=forks.send_next_message,
            sends_notices=not is_dry,
        )
    if is_dry:
        return RunMode(executor=dry_run.DryExecutor, built_ins=dry_run.DryBuiltins, sends_notices=False)
    return RunMode()
