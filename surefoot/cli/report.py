"""A run as a person sees it: what `show` prints, and what `run` ends with."""

from collections.abc import Sequence

from surefoot.cli.asks import local, show_ask, show_commands
from surefoot.cli.cards import card
from surefoot.cli.screen import Part, Screen
from surefoot.cli.text import as_json, counted, one_line, signature
from surefoot.client.views import Effect, Run

COLOURS = {
    **dict.fromkeys(("ok", "done", "accepted"), "green"),
    **dict.fromkeys(("running", "undoing", "undone", "queued"), "cyan"),
    **dict.fromkeys(("needs_human", "waiting", "stopped", "refused"), "yellow"),
    **dict.fromkeys(("failed", "unknown", "undo_failed", "ignored"), "red"),
}


def decider(model: str) -> str:
    return "the agent's rules, with no model" if model == "rules" else model


def show_run(screen: Screen, run: Run) -> None:
    screen.verbatim((run.id, "bold"), "  ", _status(run))
    facts = {
        "Goal": run.goal,
        "Agent": run.agent,
        "Model": decider(run.model) if run.model else None if run.closed_at else "no worker has taken the run in yet",
        "User": run.user,
        "Role": run.role,
        "Started": local(run.started_at),
        "Ended": run.closed_at and local(run.closed_at),
    }
    for label, fact in facts.items():
        if fact:
            screen.say((f"{label:9}", "dim"), fact, hang=9)
    _outcome(screen, run)
    _calls(screen, run, "Calls")
    show_effects(screen, run.effects)
    if run.ignored:
        _heading(screen, "Ignored signals")
    for signal in run.ignored:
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
    show_effects(screen, run.effects)
    if commands:
        show_asks(screen, run)
    show_footer(screen, run)


def show_asks(screen: Screen, run: Run) -> None:
    for ask in run.pending:
        screen.verbatim()
        show_ask(screen, ask)
        show_commands(screen, ask)


def show_effects(screen: Screen, effects: Sequence[Effect]) -> None:
    if effects:
        _heading(screen, "Effects")
    for effect in effects:
        state = (effect.state, COLOURS[effect.state])
        screen.say((f"{effect.call} ", "dim"), state, " ", signature(effect.tool, effect.arguments), indent=2, hang=3)
        notes = [f"approved by {effect.approved_by}"] if effect.approved_by else []
        if effect.verified is not None:
            notes.append("verified" if effect.verified else "failed its verification")
        if effect.state == "done":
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


def _heading(screen: Screen, title: str) -> None:
    screen.verbatim()
    screen.verbatim((title, "bold"))


def _outcome(screen: Screen, run: Run) -> None:
    if run.stop_detail:
        _heading(screen, "Why it failed" if run.status == "failed" else "Why it stopped")
        screen.say(run.stop_detail, indent=2)
    if run.answer is not None:
        _heading(screen, "Answer, from rules" if run.model == "rules" else "Answer")
        card(screen, run.answer)


def _calls(screen: Screen, run: Run, title: str) -> None:
    if run.calls:
        _heading(screen, title)
    for call in run.calls:
        state = (call.state, COLOURS[call.state])
        rest = signature(call.tool, call.arguments)
        screen.glimpse((f"{call.id} ", "dim"), state, " ", rest=rest, indent=2)
        if call.message:
            screen.say((one_line(call.message), "dim"), indent=5)
        elif call.progress:
            screen.say((one_line(call.progress), "cyan"), indent=5)
        elif call.state == "ok" and call.result is not None:
            screen.glimpse(screen.mark("→ "), rest=(as_json(call.result), "dim"), indent=5)
