"""The look-up, the three edits and the reminder, with their guards."""

import re
from collections.abc import Callable
from datetime import UTC, date, datetime, timedelta
from typing import Annotated

from pydantic import AfterValidator, BaseModel, Field

from surefoot import NOT_HAPPENED, ToolContext, ToolError, tool
from surefoot import Change as Difference
from surefoot.agents.calendar import edits
from surefoot.agents.calendar.agenda import Agenda, Event, Occurrence, id_of
from surefoot.agents.calendar.document import Document, Swap, line_of, uid_of
from surefoot.agents.calendar.phrases import commitment_in
from surefoot.agents.calendar.storage import Change, Storage
from surefoot.toolkits import Mailer, Sent

PAGE = 20
MAX_DAYS = 366


def _when(text: str) -> date:
    return datetime.fromisoformat(text) if "T" in text else date.fromisoformat(text)


def _checked(text: str) -> str:
    if not re.fullmatch(r"(19|2\d)\d\d-\d\d-\d\d(T\d\d:\d\d(:00)?)?", text):
        raise ValueError("write it as 2030-01-31T15:00 in the user's zone, or as 2030-01-31 for all day")
    _when(text)
    return text[:16]


Start = Annotated[str, AfterValidator(_checked), Field(description="As 2030-01-31T15:00, or 2030-01-31 for all day")]
Day = Annotated[date, Field(ge=date(1900, 1, 1), le=date(2999, 12, 31))]
Minutes = Annotated[int, Field(gt=0, le=MAX_DAYS * 1440)]
Title = Annotated[str, Field(max_length=500, pattern=r"^[^\x00-\x1f\x7f]*[^\x00-\x20\x7f][^\x00-\x1f\x7f]*$")]
Place = Annotated[str, Field(max_length=500, pattern=r"^[^\x00-\x1f\x7f]*$")]


class Today(BaseModel):
    date: str
    weekday: str
    time: str
    zone: str


class Page(BaseModel):
    events: list[Event]
    total: int
    next_page: int | None
    unreadable: list[str]


@tool(effect="read")
def today(ctx: ToolContext) -> Today:
    """The user's date, time and zone."""
    now = datetime.now(ctx.deps.zone)
    return Today(date=f"{now:%Y-%m-%d}", weekday=f"{now:%A}", time=f"{now:%H:%M}", zone=str(ctx.deps.zone))


# Whoever sent an invitation wrote its title and its place.
@tool(effect="read", untrusted=True)
def list_events(
    first_day: Day, last_day: Day, ctx: ToolContext, words: str = "", page: Annotated[int, Field(ge=1)] = 1
) -> Page:
    """List the events on these days, earliest first, 20 to a page. Tell the user of any that are `unreadable`.

    Args:
        words: Only events whose title or place has all of these.
    """
    if not 0 <= (last_day - first_day).days < MAX_DAYS:
        raise ToolError(f"{first_day} to {last_day} is not a span of 1 to {MAX_DAYS} days.")
    found, unreadable = _agenda(ctx).between(first_day, last_day)
    wanted = words.casefold().split()
    found = [each for each in found if all(word in f"{each.title} {each.location}".casefold() for word in wanted)]
    more = [f"And {len(unreadable) - 5} more."] * (len(unreadable) > 5)
    return Page(
        events=found[(page - 1) * PAGE : page * PAGE],
        total=len(found),
        next_page=page + 1 if page * PAGE < len(found) else None,
        unreadable=unreadable[:5] + more,
    )


def _overrides_commitments(despite_commitments: bool) -> bool:
    return despite_commitments


@tool(risk="low", approval=_overrides_commitments)
def create_event(
    title: Title,
    start: Start,
    ctx: ToolContext,
    minutes: Minutes = 60,
    location: Place = "",
    despite_commitments: bool = False,
) -> Change:
    """Add one event, which does not repeat. It is refused during one of the user's standing commitments.

    Args:
        minutes: How long it lasts. For all day, 1440 for each day.
        despite_commitments: Only if the user insists after such a refusal. A person must then approve.
    """
    uid = f"{ctx.idempotency_key}@surefoot"

    def plan(agenda: Agenda) -> list[Swap]:
        return edits.create(agenda, uid, title, *_new_span(agenda, start, minutes), location)

    return _edit(ctx, plan, lambda agenda: _placed(agenda, id_of(uid), start))


@create_event.check
def may_create(start: str, minutes: int, despite_commitments: bool, ctx: ToolContext) -> None:
    span = _new_span(_agenda(ctx), start, minutes)
    if not despite_commitments:
        _keep_commitments(*span, ctx)


@create_event.preview
def what_is_added(title: str, start: str, minutes: int, location: str, ctx: ToolContext) -> Difference:
    begins, ends = _new_span(_agenda(ctx), start, minutes)
    return Difference(after={"title": title, "place": location} | _span_fields(begins, ends))


@tool(risk="low", approval=_overrides_commitments, requires=[list_events])
def move_event(
    event_id: str, start: Start, ctx: ToolContext, minutes: Minutes | None = None, despite_commitments: bool = False
) -> Change:
    """Move an event. Of a series, only this occurrence moves. It is refused during a standing commitment.

    Args:
        minutes: Its new length, if that changes.
        despite_commitments: Only if the user insists after such a refusal. A person must then approve.
    """

    def plan(agenda: Agenda) -> list[Swap]:
        found = _existing(agenda, event_id)
        return edits.move(agenda, found, *_moved_span(agenda, found, start, minutes))

    return _edit(ctx, plan, lambda agenda: _placed(agenda, event_id, start))


@move_event.check
def may_move(event_id: str, start: str, minutes: int | None, despite_commitments: bool, ctx: ToolContext) -> None:
    agenda = _agenda(ctx)
    span = _moved_span(agenda, _existing(agenda, event_id), start, minutes)
    if not despite_commitments:
        _keep_commitments(*span, ctx)


@move_event.preview
def what_moves(event_id: str, start: str, minutes: int | None, ctx: ToolContext) -> Difference:
    agenda = _agenda(ctx)
    found = _existing(agenda, event_id)
    before = _fields(found.shown)
    return Difference(before=before, after=before | _span_fields(*_moved_span(agenda, found, start, minutes)))


@tool(risk="medium", requires=[list_events])
def delete_event(event_id: str, title: str, ctx: ToolContext, whole_series: bool = False) -> Change:
    """Delete an event, once a person has approved. Of a series, only this occurrence, unless `whole_series`.

    Args:
        title: The event's, as it was listed, so that the person sees what goes.
    """
    deleted: list[Event] = []

    def plan(agenda: Agenda) -> list[Swap]:
        found = _existing(agenda, event_id, title)
        deleted.append(found.shown)
        return edits.delete(agenda, found, whole_series=whole_series)

    return _edit(ctx, plan, lambda agenda: _gone(agenda, deleted[0]))


@delete_event.check
def is_that_event(event_id: str, title: str, ctx: ToolContext) -> None:
    _existing(_agenda(ctx), event_id, title)


@delete_event.preview
def what_goes(event_id: str, whole_series: bool, ctx: ToolContext) -> Difference:
    event = _existing(_agenda(ctx), event_id).shown
    series = {"series": "every occurrence" if whole_series else "only this occurrence"} if event.repeats else {}
    return Difference(before=_fields(event) | series)


@delete_event.verify
def is_gone(result: Change, ctx: ToolContext) -> None:
    _gone(_agenda(ctx), result.event)


@create_event.verify
@move_event.verify
def is_there(result: Change, ctx: ToolContext) -> None:
    _placed(_agenda(ctx), result.event.id, result.event.start)


def find_edit(ctx: ToolContext) -> object:
    return Storage(ctx.deps.path).find(ctx.idempotency_key) or NOT_HAPPENED


def take_back(result: Change, ctx: ToolContext) -> None:
    storage = Storage(ctx.deps.path)

    def plan(document: Document) -> tuple[list[Swap], Callable[[], Event]]:
        swaps, series = storage.record(result).swaps(), document.series()
        for old, new, _ in swaps:
            existing = [] if old else [line_of(text, "RECURRENCE-ID") for text in series.get(uid_of(new), [])]
            if (old and old not in document.events) or line_of(new, "RECURRENCE-ID") in existing:
                raise ToolError(f"{result.event.title!r} has been changed since, and an undo would lose that change.")
        return swaps, lambda: result.event

    storage.edit(ctx.idempotency_key, plan)


for _tool in (create_event, move_event, delete_event):
    _tool.reconcile(find_edit)
    _tool.undo(idempotent=True)(take_back)


@tool(risk="medium", requires=[list_events])
def send_reminder(event_id: str, title: str, to: list[str], ctx: ToolContext) -> Sent:
    """Email a reminder of an event now, once a person has approved. Its time and place are taken from the calendar.

    Args:
        title: The event's, as it was listed, so that the person sees what is sent.
        to: Addresses that the user gave.
    """
    event = _existing(_agenda(ctx), event_id, title).shown
    text = reminder_text(event_id, ctx)
    # The mailer refuses "=?" in a subject, because mail programs would decode it as an encoded word.
    sent: Sent = ctx.deps.mailer.send(ctx, to, f"Reminder: {event.title.replace('=?', '= ?')}", text)
    return sent


@send_reminder.preview
def reminder_text(event_id: str, ctx: ToolContext) -> str:
    event = _existing(_agenda(ctx), event_id).shown
    where = f"Where: {event.location}\n" if event.location else ""
    return f"{event.title}\nWhen: {times(event)} ({ctx.deps.zone})\n{where}"


@send_reminder.check
def may_remind(event_id: str, title: str, to: list[str], ctx: ToolContext) -> None:
    if not Mailer.addresses(to):
        raise ToolError("The reminder has no recipient. Ask the user for an address.")
    is_that_event(event_id, title, ctx)


def times(event: Event) -> str:
    start = f"{_when(event.start):%a} {event.start.replace('T', ' ')}"
    if "T" not in event.start:
        return f"{start}{f' to {event.end}' * (event.end != event.start)}, all day"
    return f"{start} to {event.end.removeprefix(event.start[:11]).replace('T', ' ')}"


def _fields(event: Event) -> dict[str, str]:
    return {"title": event.title, "place": event.location, "from": event.start, "until": event.end}


def _span_fields(start: date, end: date) -> dict[str, str]:
    """The times as an `Event` has them. An all-day event shows the last day that it covers."""
    if isinstance(start, datetime):
        return {"from": f"{start:%Y-%m-%dT%H:%M}", "until": f"{end:%Y-%m-%dT%H:%M}"}
    return {"from": str(start), "until": str(end - timedelta(1))}


def _agenda(ctx: ToolContext) -> Agenda:
    return Agenda(Document.read(ctx.deps.path), ctx.deps.zone)


def _edit(ctx: ToolContext, plan: Callable[[Agenda], list[Swap]], outcome: Callable[[Agenda], Event]) -> Change:
    """Make an edit. `outcome` checks the new text before it is saved, so an unreadable edit is never saved."""

    def planned(document: Document) -> tuple[list[Swap], Callable[[], Event]]:
        agenda = Agenda(document, ctx.deps.zone)
        return plan(agenda), lambda: outcome(agenda)

    return Storage(ctx.deps.path).edit(ctx.idempotency_key, planned)


def _existing(agenda: Agenda, event_id: str, title: str | None = None) -> Occurrence:
    found = agenda.find(event_id)
    if found is None:
        raise ToolError(f"There is no event {event_id!r}.", kind="not_found", advice="List the events again.")
    if title not in (None, found.shown.title):
        raise ToolError(f"That event is {found.shown.title!r}, not {title!r}.")
    return found


def _placed(agenda: Agenda, event_id: str, start: str) -> Event:
    found = agenda.find(event_id)
    if found is None or found.shown.start != start:
        raise ToolError(f"The calendar does not read back with the event at {start}.")
    return found.shown


def _gone(agenda: Agenda, event: Event) -> Event:
    if agenda.find(event.id):
        raise ToolError(f"The calendar still reads back with {event.title!r}.")
    return event


def _new_span(agenda: Agenda, start: str, minutes: int) -> tuple[date, date]:
    length = timedelta(minutes=minutes) if "T" in start else timedelta(days=-(-minutes // 1440))
    return edits.span(agenda, _when(start), length)


def _moved_span(agenda: Agenda, found: Occurrence, start: str, minutes: int | None) -> tuple[date, date]:
    if ("T" in start) != ("T" in found.shown.start):
        form = "lasts all day, so give it a day alone" if "T" in start else "has a time, so give it a day and a time"
        raise ToolError(f"{found.shown.title!r} {form}.")
    if minutes:
        return _new_span(agenda, start, minutes)
    if "T" not in start:
        return edits.span(agenda, _when(start), max(found.end - found.start, timedelta(1)))
    began, ended = (agenda.moment(each).astimezone(UTC) for each in (found.start, found.end))
    return edits.span(agenda, _when(start), ended - began)


def _keep_commitments(start: date, end: date, ctx: ToolContext) -> None:
    """Refuse a time that overlaps a remembered commitment. An all-day event, such as a birthday, never does."""
    if isinstance(start, datetime) and isinstance(end, datetime):
        for memory in ctx.memory.newest("preference", limit=1000):
            commitment = commitment_in(memory.text)
            if commitment and commitment.overlaps(start, end):
                raise ToolError(
                    f"{start:%A %H:%M} falls in a standing commitment: {memory.text!r}.",
                    advice="Ask the user for another time.",
                )
