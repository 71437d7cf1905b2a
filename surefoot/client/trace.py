"""A journal as a trace: one flat JSON object for each entry."""

from surefoot.client.reader import RunHistory
from surefoot.client.views import file_views, utc_time
from surefoot.core import entries as e
from surefoot.core.approvers import needs_another_ask
from surefoot.core.asks import Preview
from surefoot.core.base import Json
from surefoot.core.fold import apply
from surefoot.core.masking import masked, masked_arguments, masked_result
from surefoot.core.state import State

INTERNAL_EVENTS = frozenset(
    [
        "attached",
        "call_ended",
        "parent_messaged",
        "reply_started",
        "restored",
        "share_released",
        "undos_shown",
        "wait_ended",
    ]
)
"""These record only the engine's bookkeeping, so they are not public. A trace has them because it has every entry."""
_NOT_SHOWN = {"at", "seconds", "type", "token", "identity", "checkpoint", "agent_spec", "origins", "seen"}
# The fields of an event that hold what a person, a model or a tool said.
_CONTENT = (
    "answer",
    "arguments",
    "asks",
    "calls",
    "edits",
    "failure",
    "goal",
    "input",
    "memories",
    "messages",
    "note",
    "outcome",
    "parent",
    "problem",
    "prompt",
    "reason",
    "reasoning",
    "result",
    "subtasks",
    "summary",
    "text",
)


class Tracer:
    """Turns a run's entries, given in order, into events. Each has the common fields, then those of its type."""

    def __init__(self, history: RunHistory) -> None:
        """`history` tells which values are secret, so that they are masked even in the first events."""
        self._mask, self._agent_spec = history.mask(), history.state.accepted_spec
        self._state = State()
        self._count = 0

    def event(self, entry: e.Entry) -> dict[str, Json]:
        state = self._state
        asked = state.asks.get(entry.ask) if isinstance(entry, e.Answered | e.PartlyApproved | e.Escalated) else None
        apply(state, entry)
        self._mask.follow(state, entry)
        self._count += 1
        event: dict[str, Json] = {
            "run": state.run,
            "seq": self._count,
            "step": state.spent.steps,
            "context": state.steps[-1].decision.context if state.steps else None,
            "event": entry.type,
            "status": state.status,
            "time": utc_time(entry.at).isoformat(timespec="milliseconds"),
            "duration": None if entry.seconds is None else round(entry.seconds, 4),
        }
        ask = entry.ask if isinstance(entry, e.Asked) else asked
        if name := ask.call if ask else getattr(entry, "call", None):
            call = state.calls[name]
            event |= {
                "call": call.id,
                "tool": call.tool,
                "arguments": masked_arguments(state, call.tool, call.arguments),
                "effect": call.effect,
            }
        event |= {key: value for key, value in self._fields_of(entry).items() if key not in event}
        if isinstance(entry, e.Answered) and asked and needs_another_ask(asked, entry):
            event["partial"] = True
        if event.get("result") is not None:
            event["result"] = masked_result(state, event.get("tool", ""), event["result"])
        return event | {key: self._mask.value(event[key]) for key in _CONTENT if key in event}

    def _preview(self, preview: Preview) -> dict[str, Json]:
        return self._mask.preview(preview).model_dump(mode="json")

    def _fields_of(self, entry: e.Entry) -> dict[str, Json]:
        fields = entry.model_dump(mode="json", exclude=_NOT_SHOWN)
        if isinstance(entry, e.Attached | e.Messaged | e.Answered) and entry.files:
            fields["files"] = [each.model_dump() for each in file_views(entry.files)]
        match entry:
            case e.Requested():
                fields["request"].pop("chat", None)
                if entry.request.files:
                    fields["request"]["files"] = [each.model_dump() for each in file_views(entry.request.files)]
                # Until a worker accepts the run, the secret fields of the input are not known, so mask all.
                given = masked(entry.request.input, self._agent_spec.secret_input if self._agent_spec else [[]])
                unused = entry.request.model_dump(include={"tenant", "guard", "chat"})
                return {"agent": entry.agent, **unused, **fields["request"], "input": given}
            case e.SpecAccepted():
                return {"model": entry.agent_spec.model, "tools": self._state.offered()}
            case e.Decided():
                decision = fields["decision"]
                wanted = ("id", "tool", "arguments", "reason", "evidence", "risk", "confirm", "problem")
                calls = [{key: call[key] for key in wanted} for call in decision["calls"]]
                for call in calls:
                    call["arguments"] = masked_arguments(self._state, call["tool"], call["arguments"])
                reason = " ".join(dict.fromkeys(call["reason"] for call in calls)).strip()
                return {key: decision[key] for key in ("model", "text", "reasoning", "usage", "problem", "warning")} | {
                    "calls": calls,
                    "reason": reason,
                    "while_waiting": entry.while_waiting,
                }
            case e.Validated():
                return fields | {"passed": entry.problem is None}
            case e.Asked():
                ask = entry.ask
                return {"ask": ask.id, "kind": ask.kind, "prompt": ask.prompt, "approver": ask.approver}
            case e.Answered():
                result = entry.result.value if entry.result else None
                sent_at = entry.sent_at and utc_time(entry.sent_at).isoformat(timespec="milliseconds")
                fields["edits"] = {
                    name: masked_arguments(self._state, self._state.calls[name].tool, edit)
                    for name, edit in entry.edits.items()
                }
                fields["previews"] = {name: self._preview(each) for name, each in entry.previews.items()}
                return fields | {"edited": entry.arguments is not None, "result": result, "sent_at": sent_at}
            case e.Previewed():
                return fields | {"preview": self._preview(entry.preview)}
            case e.Returned():
                return fields | {"result": entry.result.value, "size": entry.result.size}
            case e.OutcomeUnknown():
                return fields | {"settles_at": utc_time(entry.settles_at).isoformat(timespec="milliseconds")}
            case e.ModelUnavailable():
                return fields | {"gives_up_at": utc_time(entry.gives_up_at).isoformat(timespec="seconds")}
            case e.ContextRequested():
                return {"calls": [{"id": call.id, "tool": call.tool} for call in entry.calls]}
            case e.ChildAsksChanged():
                asks = [{"ask": each.ask.id, "kind": each.ask.kind, "prompt": each.ask.prompt} for each in entry.asks]
                return {"child": entry.run, "asks": asks} | ({"held": True, "reason": entry.held} if entry.held else {})
            case e.CapExceeded():
                return {"reason": entry.over_cap.message}
            case e.ChildStarted():
                return fields | {"child": entry.run}
            case e.ChildEnded():
                return fields | {"child": entry.run, "child_status": entry.status}
            case e.ItemShared():
                return {"item": entry.name, "version": self._state.workspace[entry.name].version}
            case e.Slept():
                return {"until": utc_time(entry.until).isoformat(timespec="seconds")}
            case e.Reread():
                return {"evidence": entry.evidence, "by": entry.by.id}
            case e.Restored():
                return {"writes": len(entry.calls)}
            case e.FellBack():
                return {"to": entry.to.id, "fallback": entry.to.tool}
        return fields
