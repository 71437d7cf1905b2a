"""Prints a run, a receipt or a warning for people to read."""

from collections.abc import Sequence

from surefoot.cli import values
from surefoot.cli.asks import describe_signal, file_names, local_time, print_ask, print_commands
from surefoot.cli.screen import Part, Screen, stderr, stdout
from surefoot.cli.text import command, counted, one_line, signature, tally, to_json
from surefoot.client.details import Child
from surefoot.client.views import Effect, Receipt, Run
from surefoot.core.base import truncate
from surefoot.core.errors import SurefootError

COLOURS = {
    **dict.fromkeys(("ok", "done", "accepted"), "green"),
    **dict.fromkeys(("running", "undoing", "undone", "queued"), "cyan"),
    **dict.fromkeys(("needs_human", "waiting", "stopped", "refused", "withdrawn"), "yellow"),
    **dict.fromkeys(("failed", "unknown", "undo_failed", "ignored"), "red"),
}
_MAX_CALLS = 20
"""The most calls or effects to print. The rest are counted, and `--json` has them all."""
_MAX_ITEMS = 10


def worker_command(agent: str, spec: str | None) -> str:
    from surefoot.runtime.loading import READY_MADE  # It imports the model adapters, which most commands do not need.

    return command("worker", spec or (agent if agent in READY_MADE else "FILE.py"))


def describe_model(model: str) -> str:
    return "the agent's rules, with no model" if model == "rules" else model


def print_run(screen: Screen, run: Run, children: Sequence[Child] = ()) -> None:
    screen.verbatim((run.id, "bold"), "  ", _status(run))
    facts = {
        "Goal": run.goal,
        "Agent": run.agent,
        "Version": run.version,
        "Model": describe_model(run.model)
        if run.model
        else None
        if run.closed_at
        else "no worker has taken the run in yet",
        "User": run.user,
        "Tenant": run.tenant,
        "Role": run.role,
        "Env": run.environment,
        "Parent": run.parent,
        "Fork of": run.forked_from,
        "Items": ", ".join(f"{name} (version {version})" for name, version in run.workspace.items()),
        "Files": file_names(run.files),
        "Started": local_time(run.started_at),
        "Ended": local_time(run.closed_at) if run.closed_at else None,
    }
    screen.facts(facts)
    _conversation(screen, run)
    _outcome(screen, run)
    _calls(screen, run, "Calls")
    _children(screen, children)
    print_effects(screen, run)
    if run.ignored:
        screen.heading("Ignored signals")
    _print_omitted(screen, len(run.ignored) - _MAX_ITEMS, "earlier signal")
    for signal in run.ignored[-_MAX_ITEMS:]:
        about = one_line(f"{signal.signal} {signal.ask or ''} by {signal.by or 'no name'}")
        screen.say((f"{local_time(signal.at)} ", "dim"), f"{about}: {one_line(signal.reason)}", indent=2, hang=2)
    print_asks(screen, run)
    print_footer(screen, run)


def print_ending(screen: Screen, run: Run, *, commands: bool = True) -> None:
    screen.verbatim()
    screen.verbatim((run.id, "bold"), "  ", _status(run))
    _outcome(screen, run)
    if run.status in ("stopped", "failed"):
        _calls(screen, run, "What it had done")
    print_effects(screen, run)
    if commands:
        print_asks(screen, run)
    print_footer(screen, run)


def print_asks(screen: Screen, run: Run) -> None:
    for ask in run.pending[:_MAX_ITEMS]:
        screen.verbatim()
        print_ask(screen, ask, run.id)
        print_commands(screen, ask)
    if more := run.pending[_MAX_ITEMS:]:
        screen.verbatim()
        screen.suggest(f"And {counted(len(more), 'more ask')}. To see them all:", command("pending"))


def print_effects(screen: Screen, run: Run) -> None:
    effects, delegations = run.effects, {call.id for call in run.calls if call.children}
    if effects:
        screen.heading("Effects")
    troubled = [each for each in effects if each.state not in ("done", "undone") or each.verified is False]
    shown = {each.call for each in [*troubled[-_MAX_CALLS:], *effects[-_MAX_CALLS:]]}
    hidden = [each.state for each in effects if each.call not in shown]
    _print_omitted(screen, len(hidden), "earlier effect", f": {tally(hidden)}. `show --json` has them all")
    for effect in (each for each in effects if each.call in shown):
        state = (effect.state, COLOURS[effect.state]) if effect.origin == "own" else (effect.origin, "magenta")
        screen.say((f"{effect.call} ", "dim"), state, " ", signature(effect.tool, effect.arguments), indent=2, hang=3)
        notes = [f"approved by {effect.approved_by}"] if effect.approved_by else []
        if effect.verified is not None:
            notes.append("verified" if effect.verified else "failed its verification")
        if effect.origin != "own":
            notes.append("not run: nothing was changed" if effect.origin == "stub" else "the original's to undo")
        elif effect.state == "done" and effect.call in delegations:
            notes.append("by sub-agents")
        elif effect.state == "done":
            notes.append("can be undone" if effect.undoable else "cannot be undone")
        problem = "" if effect.state == "undone" and effect.call not in delegations else effect.note
        for note, style in ((", ".join(notes), "red" if effect.verified is False else "dim"), (problem, "")):
            if note:
                screen.say((one_line(note), style), indent=5)
        _child_effects(screen, effect)


def _child_effects(screen: Screen, effect: Effect) -> None:
    for each in effect.child_effects[-_MAX_ITEMS:]:
        undo = ("can be undone, " if each.undoable else "cannot be undone, ") if each.state == "done" else ""
        state, where = (each.state, COLOURS[each.state]), (one_line(f"({undo}in {each.run})"), "dim")
        screen.say(state, " ", signature(each.tool, each.arguments), " ", where, indent=5, hang=2)
    if len(effect.child_effects) > _MAX_ITEMS or effect.unread_children:
        screen.say(("There may be more. `rollback` shows all that is in effect.", "dim"), indent=5)


def print_footer(screen: Screen, run: Run) -> None:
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
    if run.status != "ok" and run.in_effect:
        reason += f", {counted(run.in_effect, 'write')} still in effect"
    return run.status + reason, f"bold {COLOURS[run.status]}"


def _print_omitted(screen: Screen, count: int, noun: str, rest: str = "") -> None:
    if count > 0:
        screen.say(screen.mark("… "), (f"{counted(count, noun)}{rest}.", "dim"), indent=2, hang=2)


def _conversation(screen: Screen, run: Run) -> None:
    """Print the conversation only if it has more than the goal and the answer, which are printed elsewhere."""
    if not any(message.role == "user" for message in run.conversation[1:]):
        return
    messages = (
        run.conversation[:-1] if run.answer is not None and run.conversation[-1].role == "agent" else run.conversation
    )
    screen.heading("Conversation")
    _print_omitted(screen, len(messages) - _MAX_ITEMS, "earlier message")
    for message in messages[-_MAX_ITEMS:]:
        text = message.content if isinstance(message.content, str) else to_json(message.content)
        screen.say((f"{message.role + ':':7}", "cyan"), truncate(text, 1000), indent=2, hang=7)


def _children(screen: Screen, children: Sequence[Child]) -> None:
    if not children:
        return
    screen.heading(f"Sub-agents: {tally(child.status for child in children)}")
    order = ("failed", "stopped", "needs_human", "running", "ok")
    if len(children) > _MAX_ITEMS:
        children = sorted(children, key=lambda child: order.index(child.status))
    for child in children[:_MAX_ITEMS]:
        screen.verbatim((f"{child.call} ", "dim"), (child.status, COLOURS[child.status]), " ", child.id, indent=2)
    _print_omitted(
        screen, len(children) - _MAX_ITEMS, "more run", f": {tally(child.status for child in children[_MAX_ITEMS:])}"
    )


def _outcome(screen: Screen, run: Run) -> None:
    if run.asleep_until:
        screen.heading(f"Asleep until {local_time(run.asleep_until)}")
    if queued := [describe_signal(each) for each in run.queued_signals if not each.ask]:
        screen.heading("Waits for a worker")
        screen.say("; ".join(queued), indent=2)
    for warning in run.warnings:
        screen.verbatim()
        screen.say(("Warning: ", "yellow"), one_line(warning), hang=2)
    if run.stop_detail:
        screen.heading("Why it failed" if run.status == "failed" else "Why it stopped")
        screen.say(run.stop_detail, indent=2)
    if run.answer is not None:
        screen.heading("Answer, from rules" if run.model == "rules" else "Answer")
        values.print_value(screen, run.answer)


def _calls(screen: Screen, run: Run, title: str) -> None:
    if run.calls:
        screen.heading(title)
    earlier = [call.tool for call in run.calls[:-_MAX_CALLS]]
    _print_omitted(screen, len(earlier), "earlier call", f": {tally(earlier)}. `show --step N` has any step")
    for call in run.calls[-_MAX_CALLS:]:
        state = (call.origin, "magenta") if call.origin != "own" else (call.state, COLOURS[call.state])
        rest = signature(call.tool, call.arguments)
        screen.truncated((f"{call.id} ", "dim"), state, " ", rest=rest, indent=2)
        if call.message:
            screen.say((one_line(call.message), "dim"), indent=5)
        elif doing := call.held or call.progress:
            screen.say((one_line(doing), "cyan"), indent=5)
        elif call.state == "ok" and call.result is not None:
            screen.truncated(screen.mark("→ "), rest=(to_json(call.result), "dim"), indent=5)


def print_receipt(receipt: Receipt, screen: Screen | None = None) -> int:
    """Print the outcome of a signal, and return the exit code."""
    reason = receipt.reason + (
        " Surefoot keeps the request until a worker reads it." if receipt.status == "queued" else ""
    )
    status = (receipt.status, f"bold {COLOURS[receipt.status]}")
    (screen or stdout()).say(status, f": {reason}" if reason else "", hang=2)
    return int(receipt.status == "ignored")


def report_unreadable(unreadable: dict[str, str], *, others: bool) -> None:
    """Warn of unreadable runs. If no other run could be read, raise an error: the key is probably missing."""
    runs_by_reason: dict[str, list[str]] = {}
    for run, reason in unreadable.items():
        runs_by_reason.setdefault(reason, []).append(run)
    lines = [f"{reason} Cannot be read: {', '.join(runs)}." for reason, runs in runs_by_reason.items()]
    if lines and not others:
        raise SurefootError("\n".join(lines))
    for line in lines:
        stderr().say(("Warning: ", "yellow"), line, hang=2)
