"""The input and the summary of an activity that runs a user's tool or hook."""

from surefoot.core import messages as m
from surefoot.core.agent_spec import Timing
from surefoot.core.base import Arguments
from surefoot.core.calls import ToolResult
from surefoot.core.effects import run_context
from surefoot.core.masking import Mask, describe_call
from surefoot.core.state import Call, GuardState
from surefoot.workflows.guard.approvals import approved_caps
from surefoot.workflows.guard.journal import Journal

_INLINE_CONTEXT_BYTES = 4000


def invocation_for(
    journal: Journal, part: m.Part, call: Call, timing: Timing, arguments: Arguments | None = None
) -> m.Invocation:
    state = journal.state
    before_the_write = part in ("call", "check", "approval", "once", "preview")
    # Another call may have refreshed the agent's spec. This call keeps the digest that it was admitted under.
    digest = call.tool_digest if arguments is None and part != "undo" else state.definition(call).digest
    return m.Invocation(
        run=state.run,
        step=call.step,
        call=call.id,
        tool=call.tool,
        arguments=call.arguments if arguments is None else arguments,
        key=state.key(call, "undo" if part in ("undo", "undo_reconcile") else "do"),
        timeout=timing.timeout,
        background=_context(journal, call),
        tool_digest=digest if before_the_write or part == "undo" else None,
        result=None if before_the_write else call.result or ToolResult(absent=True),
        user=state.request.user,
        tenant=state.request.tenant,
        role=state.request.role,
        agents_above=state.agents[:-1],
        replaces={each.tool: with_edits(each, call) for each in state.replaced_by(call)},
        approved_caps=approved_caps(call),
        standing_approval=call.approval.standing if call.approval else None,
        omitted=_omitted(state, call) if part == "call" else [],
    )


def call_summary(state: GuardState, part: m.Part, call: Call) -> str:
    """What the Temporal Web UI shows for the activity."""
    what = describe_call(state, call, 110)
    if part != "call":
        return f"{part} {call.id}: {what}"
    return f"{call.id}: {what}" + (f" · {Mask(state).text(call.proposal.reason)}" if call.proposal.reason else "")


def with_edits(replaced: Call, call: Call) -> Arguments:
    """The arguments of a call that the fallback `call` replaces, with any edit that a person made to the fallback."""
    edited = call.arguments if call.approval and call.approval.edited else {}
    return {name: edited.get(name, value) for name, value in replaced.arguments.items()}


def _omitted(state: GuardState, call: Call) -> list[str]:
    """The arguments that the decision left out. A fallback or a re-read copies an earlier call, with its defaults."""
    omitted = [name for name in call.arguments if name not in call.proposal.arguments]
    source = state.calls.get(call.fallback_for or call.reread_of or "")
    if source is None:
        return omitted
    return omitted + [name for name in _omitted(state, source) if name in call.proposal.arguments]


def _context(journal: Journal, call: Call) -> m.RunContext | m.JournalTail:
    """What `ctx` needs. The worker builds a large context from the journal, so that history does not repeat it."""
    state = journal.state
    if len(state.effects) * 80 + len(state.request.goal) <= _INLINE_CONTEXT_BYTES:
        context = run_context(state, call.id)
        if len(context.model_dump_json()) <= _INLINE_CONTEXT_BYTES:
            return context
    return journal.take_unsent()
