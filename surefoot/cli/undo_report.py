"""Prints the plan and the result of `surefoot undo`."""

from collections import defaultdict

from surefoot.cli.asks import local_time
from surefoot.cli.screen import Screen
from surefoot.cli.text import counted, signature, tally
from surefoot.client.undo_jobs import REASONS, UndoJob
from surefoot.client.undo_plans import PlannedUndo, UndoPlan

_MAX_LISTED = 20


def print_plan(screen: Screen, plan: UndoPlan, *, whole: bool) -> None:
    groups: dict[str, list[PlannedUndo]] = defaultdict(list)
    for effect in plan.effects:
        groups[REASONS[effect.obstacle] if effect.obstacle else ""].append(effect)
    for reason, effects in sorted(groups.items()):
        writes = f"{counted(len(effects), 'write')} in {counted(len({each.run for each in effects}), 'run')}"
        title = (f"Leave {writes}", "bold red") if reason else (f"Undo {writes}, newest first", "bold")
        screen.say(title, f": {tally(each.tool for each in effects)}. {reason}".rstrip())
        for effect in effects if whole else effects[:_MAX_LISTED]:
            _print_effect(screen, effect)
        if not whole and len(effects) > _MAX_LISTED:
            screen.say(f"and {len(effects) - _MAX_LISTED:,} more, which --dry-run lists", indent=2)
    if not plan.effects:
        screen.say("There is nothing to undo: no matching write is in effect.")
    screen.warn(plan.warnings)


def print_job(screen: Screen, job: UndoJob) -> None:
    screen.verbatim()
    style = "bold green" if job.undone == job.total else "bold red"
    unfinished = "" if job.status == "ended" else f" The undo has not finished. Its id is {job.id}."
    screen.say((f"Undid {job.undone:,} of {counted(job.total, 'write')}.", style), unfinished)
    groups: dict[str, list[str]] = defaultdict(list)
    for write in job.left:
        groups[write.reason].append(f"{write.run} {write.call}")
    for reason, writes in groups.items():
        screen.say((f"{len(writes):,} not undone: ", "red"), reason, hang=2)
        for line in writes[:_MAX_LISTED]:
            screen.verbatim(line, indent=2)
        if len(writes) > _MAX_LISTED:
            screen.say(f"and {len(writes) - _MAX_LISTED:,} more, which --json lists", indent=2)
    screen.warn(job.warnings)


def _print_effect(screen: Screen, effect: PlannedUndo) -> None:
    notes = "" if effect.state == "done" else f"  ({effect.state})"
    if effect.obstacle == "overwritten" and effect.later:
        notes += f"  (changed again by {effect.later.run} {effect.later.call})"
    where = f"{local_time(effect.time)}  {effect.run} {effect.call}  "
    screen.verbatim((where, "dim"), signature(effect.tool, effect.arguments), (notes, "yellow"), indent=2)
