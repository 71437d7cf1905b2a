"""Each event of the trace. The real `Tracer` gets a sample of each entry, so these are the fields that it prints."""

from typing import Literal, get_args, get_origin
from unittest import mock

from pydantic import BaseModel

from surefoot.client import trace
from surefoot.core import entries
from tests.docs.reference.markdown import UNDESCRIBED, code, prose, table
from tests.docs.reference.source import docstring

_OF_A_CALL = {
    "call": ("str", "The call's id, such as `c3`."),
    "tool": ("str", "The tool's name."),
    "arguments": ("dict", "The call's arguments, with secret fields masked."),
    "effect": ("str | None", "The state of the write after this event. It is null until a write is attempted."),
}
_CHILD = "str", "The id of the sub-agent's run."
# The fields that `Tracer` computes. Every other field is copied from the entry, or from a record inside the entry.
_COMPUTED = {
    "answered.edited": ("bool", "The person changed the arguments."),
    "answered.partial": ("bool", "Present if the edited call needs another approval, in a new ask."),
    "answered.previews": ("dict", "The preview of each call that was edited, by the call's id."),
    "answered.result": ("Any", "The result that the person gave for a write."),
    "answered.sent_at": ("str | None", "When the answer was sent, in ISO 8601."),
    "asked.ask": ("str", "The ask's id."),
    "contracted.tools": ("list[str]", "The tools that the run may use."),
    "decided.calls": (
        "list[dict]",
        "Each has `id`, `tool`, `arguments`, `reason`, `evidence`, `risk`, `confirm` and `problem`.",
    ),
    "decided.reason": ("str", "The reasons that the model gave for its calls."),
    "doubted.settles_at": ("str", "The end of the settling time, in ISO 8601."),
    "fell_back.fallback": ("str", "The fallback tool."),
    "fell_back.to": ("str", "The id of the fallback's call."),
    "joined.child": _CHILD,
    "joined.child_status": ("str", "How the sub-agent's run ended."),
    "model_unavailable.gives_up_at": ("str", "When the run stops trying, in ISO 8601."),
    "over_cap.reason": ("str", "Which cap is exceeded, with the figures."),
    "prepared.calls": ("list[dict]", "Each has `id` and `tool`."),
    "previewed.preview": ("dict", "The same object as an ask's `preview`."),
    "relayed.asks": ("list[dict]", "Each has `ask`, `kind` and `prompt`."),
    "relayed.child": _CHILD,
    "relayed.held": ("bool", "Present if a write of the sub-agent is held."),
    "relayed.reason": ("str", "Why that write is held."),
    "reread.by": ("str", "The id of the call that reads it again."),
    "returned.result": ("Any", "What the tool returned. A long result is a preview."),
    "returned.size": ("int | None", "The size in bytes of the whole result, if `result` is a preview."),
    "shared.item": ("str", "The item's name."),
    "shared.version": ("int", "The item's new version."),
    "slept.until": ("str", "When the run wakes, in ISO 8601."),
    "spawned.child": _CHILD,
    "validated.passed": ("bool", "Whether the check passed."),
}
_HEADING = ("Field", "Type", "Meaning")


def page(source):
    common = source.members(source.find("surefoot.web.bodies.TraceEvent"))
    yield "# Trace events"
    yield (
        "`surefoot trace RUN` prints one JSON object for each event of a run. `Client.trace`, `Client.watch` and the "
        "HTTP API give the same objects. A release may add events and fields, so ignore those that you do not know. "
        "A field such as `expires_at` or `until` that is a number holds seconds since the epoch."
    )
    yield from ("## Common fields", "Every event has these fields.", table(_HEADING, map(source.field_row, common)))
    yield "An event about one call, or about the ask for one call, also has these fields."
    yield table(_HEADING, [(code(name), code(kind), meaning) for name, (kind, meaning) in _OF_A_CALL.items()])
    yield "## Events"
    internal = ", ".join(map(code, sorted(trace.INTERNAL_EVENTS)))
    yield f"A trace may also have these internal events, which any release may change or remove: {internal}."
    kinds = {kind.model_fields["type"].default: kind for kind in get_args(get_args(entries.Entry)[0])}
    for event, kind in sorted(kinds.items()):
        if event in trace.INTERNAL_EVENTS:
            continue
        entry = _sample(kind)
        names = [*_fields_of(entry), *(name.partition(".")[2] for name in _COMPUTED if name.startswith(f"{event}."))]
        hidden = {each.name for each in common} | (_OF_A_CALL.keys() if hasattr(entry, "call") else set())
        yield f"### {event}"
        # Later paragraphs are for those who change the engine.
        yield prose(docstring(_class_of(source, entry)).partition("\n\n")[0]) or UNDESCRIBED
        yield table(_HEADING, [_row(source, entry, name) for name in dict.fromkeys(names) if name not in hidden])


def _fields_of(entry):
    with mock.patch.object(trace, "masked"), mock.patch.object(trace, "masked_arguments"):
        return trace.Tracer._fields_of(mock.MagicMock(), entry)


def _class_of(source, record):
    return source.find(f"{type(record).__module__}.{type(record).__name__}")


def _row(source, entry, name):
    if computed := _COMPUTED.get(f"{entry.type}.{name}"):
        return code(name), code(computed[0]), computed[1]
    for record in (entry, *(value for _, value in entry if isinstance(value, BaseModel))):
        for attribute, field in type(record).model_fields.items():
            if name == (field.alias or attribute):
                return code(name), *source.field_row(_class_of(source, record).all_members[attribute], "python/")[1:]
    return code(name), "", UNDESCRIBED


def _sample(kind):
    origin = get_origin(kind)
    if origin is Literal:
        return get_args(kind)[0]
    if origin in (list, dict, tuple):
        return origin()
    if origin:  # A union, or `Annotated`.
        return _sample(get_args(kind)[0])
    if isinstance(kind, type) and issubclass(kind, BaseModel):
        required = {name: field for name, field in kind.model_fields.items() if field.is_required()}
        return kind.model_construct(**{name: _sample(field.annotation) for name, field in required.items()})
    return kind() if kind in (str, int, float, bool) else None
