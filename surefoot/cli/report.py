"""A run as a person sees it: what `show` prints, and what `run` ends with."""

from collections.abc import Sequence

from surefoot.cli.asks import local, show_ask, show_commands
from surefoot.cli.cards import card
from surefoot.cli.screen import Part, Screen
from surefoot.cli.text import as_json, command, counted, one_line, signature, tally
from surefoot.client.parts import Child
from surefoot.client.views import Run
from surefoot.core.base import truncate
from surefoot.runtime.loading import READY_MADE

COLOURS = {
    **dict.fromkeys(("ok", "done", "accepted"), "green"),
    **dict.fromkeys(("running", "undoing", "undone", "queued"), "cyan"),
    **dict.fromkeys(("needs_human", "waiting", "stopped", "refused"), "yellow"),
    **dict.fromkeys(("failed", "unknown", "undo_failed", "ignored"), "red"),
}
_MOST = 20
"""Of calls and effects. A longer list is summed up, and `--json` has it all."""
_FEW = 10


def worker_command(agent: str, spec: str | None) -> str:
    return command("worker", spec or (agent if agent in READY_MADE else "FILE.py"))


def decider(model: str) -> str:
    return "the agent's rules, with no model" if model == "rules" else model


def show_run(screen: Screen, run: Run, children: Sequence[Child] = ()) -> None:
    screen.verbatim((run.id, "bold"), "  ", _status(run))
    facts = {
        "Goal": run.goal,
        "Agent": run.agent,
        "Model": decider(run.model) if run.model else None if run.closed_at else "no worker has taken the run in yet",
        "User": run.user,
        "Role": run.role,
        "Env": run.environment,
        "Parent": run.parent,
        "Fork of": run.forked_from,
        "Items": ", ".join(f"{name} (version {version})" for name, version in run.workspace.items()),
        "Started": local(run.started_at),
        "Ended": run.closed_at and local(run.closed_at),
    }
    for label, fact in facts.items():
        if fact:
            screen.say((f"{label:9}", "dim"), fact, hang=9)
    _conversation(screen, run)
    _outcome(screen, run)
    _calls(screen, run, "Calls")
    _children(screen, children)
    show_effects(screen, run)
    if run.ignored:
        heading(screen, "Ignored signals")
    _left_out(screen, len(run.ignored) - _FEW, "earlier signal")
    for signal in run.ignored[-_FEW:]:
        about = one_line(f"{signal.signal} {signal.ask or ''} by {signal.by or 'no name'}")
        screen.say((f"{local(signal.at)} ", "dim"), f"{about}: {one_line(signal.reason)}", indent=2, hang=2)
    show_asks(screen, run)
    show_footer(screen, run)


def show_ending(screen: Screen, run: Run, *, commands: bool = True) -> None:
    screen.verbatim()
    screen.verbatim((run.id, "bold"), "  ", _status(run))
    _outcome(screen, run)
    if run.status in ("stopped", "failed"):
        _calls(screen, run, "What it had done")
    show_effects(screen, run)
    if commands:
        show_asks(screen, run)
    show_footer(screen, run)


def show_asks(screen: Screen, run: Run) -> None:
    for ask in run.pending[:_FEW]:
        screen.verbatim()
        show_ask(screen, ask, run.id)
        show_commands(screen, ask)
    if more := run.pending[_FEW:]:
        screen.verbatim()
        screen.say(f"And {counted(len(more), 'more ask')}. To see them all:")
        screen.verbatim((command("pending"), "bold"), indent=2)


def show_effects(screen: Screen, run: Run) -> None:
    effects, delegations = run.effects, {call.id for call in run.calls if call.children}
    if effects:
        heading(screen, "Effects")
    troubled = [each for each in effects if each.state not in ("done", "undone") or each.verified is False]
    shown = {each.call for each in [*troubled[-_MOST:], *effects[-_MOST:]]}
    hidden = [each.state for each in effects if each.call not in shown]
    _left_out(screen, len(hidden), "earlier effect", f": {tally(hidden)}. `show --json` has them all")
    for effect in (each for each in effects if each.call in shown):
        state = (effect.state, COLOURS[effect.state]) if effect.origin == "own" else (effect.origin, "magenta")
        screen.say((f"{effect.call} ", "dim"), state, " ", signature(effect.tool, effect.arguments), indent=2, hang=3)
        notes = [f"approved by {effect.approved_by}"] if effect.approved_by else []
        if effect.verified is not None:
            notes.append("verified" if effect.verified else "failed its verification")
        if effect.origin != "own":
            notes.append("not run: nothing was changed" if effect.origin == "stub" else "the original's to undo")
        elif effect.state == "done" and effect.call in delegations:
            notes.append("by sub-agents: `rollback` shows what can be undone in them")
        elif effect.state == "done":
            notes.append("can be undone" if effect.undoable else "cannot be undone")
        for note, style in ((", ".join(notes), "red" if effect.verified is False else "dim"), (effect.note, "")):
            if note:
                screen.say((one_line(note), style), indent=5)


def show_footer(screen: Screen, run: Run) -> None:
    usage = run.usage
    spent = [counted(usage.steps, "step"), counted(usage.calls, "call")]
    if run.model == "rules":
        spent.append("no tokens (rules)")
    elif usage.steps:
        spent.append(("about " if usage.estimated else "") + counted(usage.tokens, "token"))
        spent.append("price unknown" if usage.usd is None else f"${usage.usd:.4f}")
    screen.verbatim()
    screen.say(("Usage: ", "dim"), ", ".join([*spent, f"{usage.seconds:.1f} s"]), hang=2)
    if run.link:
        screen.verbatim(("Web UI: ", "dim"), run.link)


def _status(run: Run) -> Part:
    reason = f" ({run.stop_reason})" if run.stop_reason else ""
    return run.status + reason, f"bold {COLOURS[run.status]}"


def heading(screen: Screen, title: str) -> None:
    screen.verbatim()
    screen.verbatim((title, "bold"))


def _left_out(screen: Screen, count: int, noun: str, rest: str = "") -> None:
    if count > 0:
        screen.say(screen.mark("… "), (f"{counted(count, noun)}{rest}.", "dim"), indent=2, hang=2)


def _conversation(screen: Screen, run: Run) -> None:
    """Where there is more to it than the goal and the answer, which have places of their own."""
    if not any(message.role == "user" for message in run.conversation[1:]):
        return
    messages = (
        run.conversation[:-1] if run.answer is not None and run.conversation[-1].role == "agent" else run.conversation
    )
    heading(screen, "Conversation")
    _left_out(screen, len(messages) - _FEW, "earlier message")
    for message in messages[-_FEW:]:
        text = message.content if isinstance(message.content, str) else as_json(message.content)
        screen.say((f"{message.role + ':':7}", "cyan"), truncate(text, 1000), indent=2, hang=7)


def _children(screen: Screen, children: Sequence[Child]) -> None:
    if not children:
        return
    heading(screen, f"Sub-agents: {tally(child.status for child in children)}")
    order = ("failed", "stopped", "needs_human", "running", "ok")
    if len(children) > _FEW:
        children = sorted(children, key=lambda child: order.index(child.status))
    for child in children[:_FEW]:
        screen.verbatim((f"{child.call} ", "dim"), (child.status, COLOURS[child.status]), " ", child.id, indent=2)
    _left_out(screen, len(children) - _FEW, "more run", f": {tally(child.status for child in children[_FEW:])}")


def _outcome(screen: Screen, run: Run) -> None:
    if run.asleep_until:
        heading(screen, f"Asleep until {local(run.asleep_until)}")
    for warning in run.warnings:
        screen.verbatim()
        screen.say(("Warning: ", "yellow"), one_line(warning), hang=2)
    if run.stop_detail:
        heading(screen, "Why it failed" if run.status == "failed" else "Why it stopped")
        screen.say(run.stop_detail, indent=2)
    if run.answer is not None:
        heading(screen, "Answer, from rules" if run.model == "rules" else "Answer")
        card(screen, run.answer)


def _calls(screen: Screen, run: Run, title: str) -> None:
    if run.calls:
        heading(screen, title)
    earlier = [call.tool for call in run.calls[:-_MOST]]
    _left_out(screen, len(earlier), "earlier call", f": {tally(earlier)}. `show --step N` has any step")
    for call in run.calls[-_MOST:]:
        state = (call.origin, "magenta") if call.origin != "own" else (call.state, COLOURS[call.state])
        rest = signature(call.tool, call.arguments)
        screen.glimpse((f"{call.id} ", "dim"), state, " ", rest=rest, indent=2)
        if call.message:
            screen.say((one_line(call.message), "dim"), indent=5)
        elif call.progress:
            screen.say((one_line(call.progress), "cyan"), indent=5)
        elif call.state == "ok" and call.result is not None:
            screen.glimpse(screen.mark("→ "), rest=(as_json(call.result), "dim"), indent=5)
