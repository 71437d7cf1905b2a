"""Prints a line or two for each event of a run's trace that matters to a person."""

from collections import Counter
from datetime import datetime
from typing import Any, TypeAlias

from surefoot.cli.asks import local_time
from surefoot.cli.report import describe_model
from surefoot.cli.screen import Screen
from surefoot.cli.text import one_line, signature, to_json
from surefoot.client.views import Run
from surefoot.core.built_ins import AskUser, FinalAnswer, GiveUp
from surefoot.core.calls import UNCONFIRMED

Event: TypeAlias = dict[str, Any]

_PASSED = {
    "check": "passed its check",
    "verify": "verified",
    "evidence": "its evidence was read again, and is unchanged",
}
_SOURCES = {
    "cache": "from the cache",
    "reconcile": "found by its reconcile hook",
    "person": "by a person's word",
    "stub": "stub, not run",
    "original": "the original's result, not run again",
}
_MAX_CHILD_LINES = 10
"""How many sub-agents of one call get their own lines. After that, only failures and a periodic count are printed."""


class EventPrinter:
    def __init__(self, screen: Screen) -> None:
        self._screen = screen
        self._attempts: Counter[tuple[str, str]] = Counter()
        self._waiting_lines: dict[str | int, str] = {}
        self._started: Counter[str] = Counter()
        self._ended: Counter[str] = Counter()
        self._child_asks: set[str] = set()

    def print_event(self, event: Event) -> None:
        """A failed validation is printed through the refusal that follows it. Only `verify` has no such refusal."""
        match event:
            case {"event": "contracted", "model": model}:
                self._screen.say((f"Deciding with {describe_model(model)}.", "dim"))
            case {"event": "decided"}:
                self._decided(event)
            case {"event": "messaged", "text": text}:
                self._line(event, "»", "cyan", f"message: {text}")
            case {"event": "replied", "text": text}:
                self._line(event, "»", "cyan", f"replied: {text}")
            case {"event": "not_replied", "reason": reason}:
                self._line(event, "!", "yellow", f"the message has no reply yet: {reason}")
            case {"event": "attached" | "requested", "files": files}:
                self._line(event, "·", "cyan", f"files: {', '.join(file['name'] for file in files)}")
            case {"event": "files_left_out", "reason": reason}:
                self._line(event, "·", "yellow", f"a file was not given to the model: {reason}")
            case {"event": "recalled", "memories": [*memories]} if memories:
                self._line(event, "·", "cyan", f"recalled {', '.join(memory['key'] for memory in memories)}")
            case {"event": "expired", "calls": calls}:
                self._line(event, "·", "yellow", f"no longer evidence: {', '.join(calls)}")
            case {"event": "compacted", "through": through, "summary": summary} if through:
                self._line(event, "·", "cyan", f"steps 1 to {through} {'summarised' if summary else 'set aside'}")
            case {"event": "model_unavailable", "reason": reason}:
                self._line(event, "!", "yellow", f"the model is unavailable, and the run keeps trying: {reason}")
            case {"event": "held" | "over_cap" as name, "call": call, "reason": reason}:
                self._attempts[call, "do"] = max(self._attempts[call, "do"] - 1, 0)
                self._line(event, "!", "yellow", f"{'held' if name == 'held' else 'not begun'}: {reason}")
            case {"event": "repeated", "earlier": {"call": earlier}}:
                self._line(event, "!", "yellow", f"repeats {earlier}")
            case {"event": "missed", "unconfirmed": True}:
                self._line(event, "!", "yellow", UNCONFIRMED)
            case {"event": "routed", "model": model, "reason": reason}:
                self._line(event, "→", "yellow", f"{model or 'the main model'} decides. {reason}")
            case {"event": "validated", "what": "evidence", "passed": False, "problem": problem}:
                self._line(event, "!", "yellow", problem)
            case {"event": "corrected", "text": text}:
                self._line(event, "✗", "yellow", f"not taken as an answer: {text}")
            case {"event": "validated", "what": "verify", "passed": False, "problem": problem}:
                self._line(event, "✗", "red", f"failed its verification: {problem}")
            case {"event": "validated", "what": "answer", "passed": True}:
                self._line(event, "✓", "green", "the answer passed its checks")
            case {"event": "validated", "what": what, "passed": True} if what in _PASSED:
                self._line(event, "✓", "green", _PASSED[what])
            case {"event": "asked", "kind": kind}:
                self._line(event, "?", "yellow", f"waits for a person ({kind})")
            case {"event": "answered"}:
                self._answered(event)
            case {"event": "partly_approved", "by": by}:
                self._line(event, "✓", "green", f"approved by {by}, and waits for another person")
            case {"event": "standing_applied", "id": id, "by": by}:
                self._line(event, "✓", "green", f"covered by the standing approval {id}, from {by}")
            case {"event": "standing_ended", "reason": reason}:
                self._line(event, "?", "yellow", reason)
            case {"event": "escalated", "role": role}:
                self._line(event, "?", "yellow", f"escalated to {role}")
            case {"event": "ignored", "signal": signal, "reason": reason}:
                self._line(event, "✗", "yellow", f"{signal} ignored: {reason}")
            case {"event": "attempted", "would_ask": True}:
                self._line(event, "?", "yellow", "would have asked for approval, but it is a stub")
            case {"event": "attempted", "stood_in": False}:
                self._attempted(event)
            case {"event": "returned", "tool": tool} if tool not in (AskUser.name, FinalAnswer.name, GiveUp.name):
                self._returned(event)
            case {"event": "failed", "call": call, "failure": {"code": code, "message": message}}:
                how = "failed" if self._attempts[call, "do"] else "withdrawn" if code == "withdrawn" else "refused"
                how += "" if code == how else f" ({code})"
                self._line(event, "✗", "red", "not run" if code == "rejected" else f"{how}: {message}")
            case {"event": "doubted", "failure": {"message": message}}:
                self._line(event, "!", "red", f"outcome unknown: {message}")
            case {
                "event": "missed",
                "failure": {"code": "not_happened" | "unavailable" | "held_up", "message": message},
            }:
                self._line(event, "·", "yellow", f"changed nothing: {message}")
            case {"event": "fell_back", "fallback": tool, "to": call}:
                self._line(event, "→", "yellow", f"falls back to {call} {tool}")
            case {"event": "spawned", "call": call, "child": child}:
                self._started[call] += 1
                if self._started[call] <= _MAX_CHILD_LINES:
                    self._line(event, "→", "cyan", f"started {child}")
            case {"event": "relayed", "child": child, "asks": asks}:
                if event.get("held"):
                    self._line(event, "!", "yellow", f"{child} is held: {event['reason']}")
                for ask in asks:
                    if ask["ask"] not in self._child_asks:
                        self._child_asks.add(ask["ask"])
                        self._line(event, "?", "yellow", f"{child} waits for a person ({ask['kind']})")
            case {"event": "joined"}:
                self._joined(event)
            case {"event": "shared", "item": item, "version": version}:
                self._line(event, "·", "cyan", f"workspace item {item}, version {version}")
            case {"event": "slept", "until": until}:
                self._line(event, "·", "cyan", f"sleeps until {local_time(datetime.fromisoformat(until))}")
            case {"event": "rollback_asked", "by": by}:
                self._line(event, "↩", "cyan", f"rolling back, as asked by {by or 'a person'}")
            case {"event": "undo_asked", "by": by, "calls": calls}:
                self._line(event, "↩", "cyan", f"undoing {', '.join(calls)}, as asked by {by or 'a person'}")
            case {"event": "resume_asked", "by": by}:
                self._line(event, "·", "cyan", f"resumed by {by or 'a person'}")
            case {"event": "undone"}:
                self._line(event, "↩", "green", "undone")
            case {"event": "undo_failed", "failure": {"message": message}}:
                self._line(event, "✗", "red", f"not undone: {message}")

    def print_waiting(self, run: Run) -> None:
        """Print what a run with no recent events is waiting for, unless that was printed before."""
        unfinished = [call for call in run.calls if call.state in ("waiting", "running")]
        news: dict[str | int, str] = {
            call.id: f"{call.id} {call.tool}: {call.progress or self._child_progress(call.id) or 'still running'}"
            for call in unfinished
            if call.state == "running"
        }
        if run.model and not (unfinished or run.pending or run.stop_reason or run.answer is not None):
            news[run.usage.steps] = f"waiting for {run.model}"
        for key, text in news.items():
            if self._waiting_lines.get(key) != text:
                self._screen.say(self._screen.mark("… "), (one_line(text), "dim"), indent=2, hang=2)
        self._waiting_lines |= news

    def _child_progress(self, call: str) -> str:
        started = self._started[call]
        return f"{self._ended[call]:,} of the {started:,} sub-agents started have ended" if started > 1 else ""

    def _joined(self, event: Event) -> None:
        call, status = event["call"], event["child_status"]
        self._ended[call] += 1
        if status != "ok":
            self._line(event, "✗", "yellow", f"{event['child']} {status}")
        elif self._ended[call] <= _MAX_CHILD_LINES:
            self._line(event, "✓", "green", f"{event['child']} ok")
        elif self._ended[call] % _MAX_CHILD_LINES == 0:
            self._line(event, "·", "cyan", self._child_progress(call))

    def _decided(self, event: Event) -> None:
        screen, calls = self._screen, event["calls"]
        screen.verbatim()
        screen.verbatim((f"Step {event['step']}", "bold"), (f"  {one_line(event['model'])}{_took(event)}", "dim"))
        if not (calls or event["problem"] or event["while_waiting"]):
            screen.say(screen.mark("→ ", "cyan"), "answers", indent=2)
        if event["warning"]:
            self._line(event, "!", "yellow", event["warning"])
        reason = None
        for call in calls:
            if call["reason"] and call["reason"] != reason:
                screen.say((one_line(call["reason"]), "italic"), indent=2)
            reason = call["reason"]
            ending = {FinalAnswer.name: "answers", GiveUp.name: "gives up"}.get(call["tool"])
            label = "" if ending else f"{call['id']} "
            rest = ending or signature(call["tool"], call["arguments"])
            screen.truncated(screen.mark("→ ", "cyan"), (label, "dim"), rest=rest, indent=2)

    def _answered(self, event: Event) -> None:
        verdict = event["verdict"]
        said = verdict.replace("_", " ") + (f" by {event['by']}" if event["by"] else "")
        if event["edited"]:
            said += f", edited to {signature(event['tool'], event['arguments'])}"
        said += "".join(f", {call} edited" for call in event["edits"])
        said += "".join(f", {call} struck out" for call in event["struck"])
        glyph, colour = ("✗", "yellow") if verdict in ("rejected", "expired", "withdrawn") else ("✓", "green")
        self._line(event, glyph, colour, said + (f": {event['text']}" if event["text"] else ""))

    def _attempted(self, event: Event) -> None:
        self._attempts[event["call"], event["action"]] += 1
        count = self._attempts[event["call"], event["action"]]
        if event["effect"] or count > 1:
            doing = "running" if event["action"] == "do" else "undoing"
            self._line(event, "·", "cyan", doing + (f", attempt {count}" if count > 1 else ""))

    def _returned(self, event: Event) -> None:
        source = f" ({_SOURCES[event['source']]})" if event["source"] in _SOURCES else _took(event)
        result = "done" if event["result"] is None and event["effect"] else to_json(event["result"])
        head = (f"{event['call']} ", "dim"), f"{event['tool']}{source}: "
        self._screen.truncated(self._screen.mark("✓ ", "green"), *head, rest=(result, "dim"), indent=2)

    def _line(self, event: Event, glyph: str, colour: str, text: str) -> None:
        call, tool = (f"{event['call']} ", f"{one_line(event['tool'])}: ") if event.get("tool") else ("", "")
        self._screen.say(self._screen.mark(f"{glyph} ", colour), (call, "dim"), tool, one_line(text), indent=2, hang=2)


def _took(event: Event) -> str:
    return f" ({event['duration']:.1f} s)" if (event["duration"] or 0) >= 1 else ""
