"""Decides with no model: classify the newest message, ask for missing details, act, and report."""

import re
from collections.abc import Callable
from datetime import date, datetime, timedelta
from typing import Any

from surefoot.agents.calendar import phrases
from surefoot.agents.calendar.agenda import Event
from surefoot.agents.calendar.phrases import commitment_in
from surefoot.agents.calendar.tools import PAGE, times
from surefoot.agents.common.replies import give_up, one_call
from surefoot.models import Exchange, Packet, Reply

_OPENING = r"^\W*(?:(?:please|now|and|then|ok|also|can you|could you)\W+)*"
_ORDINALS = ("first", "second", "third", "fourth", "fifth", "sixth", "seventh", "eighth", "ninth", "tenth")
_ORDINAL = re.compile(rf"\b(?:({'|'.join(_ORDINALS)}|last(?! week| month| \w+day))\b|number (\d+))|^(\d+)$", re.I)
_ADDRESS = re.compile(r"[^\s,;<>]+@[^\s,;<>]*\w")
_FILLER = re.compile(
    r"\b(?:a|an|the|my|me|of|on|at|for|from|about|to|it|that|one|meeting|event|appointment|reminder|please|anyway"
    r"|all|every|whole|series)\b|'s\b|(?:this|next|last) (?:week|month)|[^\w\s-]",
    re.IGNORECASE,
)
_WEEKLY = re.compile(r"\b(every|each|daily|weekdays|weekends|\w+days|\w+day (morning|afternoon|evening)s)\b", re.I)
_TO_SHOW = "The user asks what is in the calendar."
_WHEN = "On which day, and at what time? For example: Friday at 3 pm, or 2030-01-31 at 15:00."


class _EarlyReply(Exception):
    """Ends the decision early with this reply: a tool call, a question or giving up."""

    def __init__(self, reply: Reply) -> None:
        self.reply = reply


def rules(packet: Packet) -> Reply:
    try:
        return Reply(text=_Request(packet).answer())
    except _EarlyReply as early:
        return early.reply


class _Request:
    """Handles the newest message from the start at each decision. A call with no result yet raises `_EarlyReply`."""

    def __init__(self, packet: Packet) -> None:
        self._packet = packet
        self._calls = packet.calls(since_message=True)
        self._goal = " ".join(packet.goal.split())
        if packet.context[0].error:
            raise _give_up(f"Today's date is not known. {packet.context[0].message}")
        self._today = date.fromisoformat(packet.context[0].result["date"])
        self._insists = {"despite_commitments": True} if re.search(r"\banyway\b", self._goal, re.I) else {}

    def answer(self) -> str:
        requests: dict[str, Callable[[str], str]] = {
            "move|reschedule|postpone": self._move,
            "delete|cancel|remove": self._delete,
            "remind|send|email": self._remind,
            "add|create|schedule|book|put|set up": self._create,
        }
        for verbs, request in requests.items():
            if found := re.match(rf"{_OPENING}(?:{verbs})\b(.*)", self._goal, re.IGNORECASE):
                return request(found[1].strip(" .?!"))
        asks = re.match(rf"{_OPENING}(what|when|which|show|list|do i|am i|is there|any|more|next)", self._goal, re.I)
        if not asks and _WEEKLY.search(self._goal):
            return self._remember()
        if asks or re.search(r"\b(calendar|agenda|events|meetings)\b", self._goal, re.I):
            return self._list()
        raise _give_up("The rules can list, add, move or delete events, send a reminder, or keep a weekly commitment.")

    def _list(self) -> str:
        shown = self._last_list()
        if shown and re.fullmatch(rf"{_OPENING}(show )?(me )?(more|(the )?next page)\W*", self._goal, re.IGNORECASE):
            if not shown.result["next_page"]:
                return "There are no more."
            wanted = shown.final_arguments | {"page": shown.result["next_page"]}
        else:
            days = phrases.days_in(self._goal, self._today)
            if days is None and phrases.UNREAD_DAY.search(self._goal):
                question = "Which day is that? For example: 2030-01-31."
                days = self._ask(question, lambda text: phrases.days_in(text, self._today))
            first, last = days or (self._today, self._today + timedelta(6))
            wanted = {"first_day": str(first), "last_day": str(last)}
        page = self._page(_TO_SHOW, **wanted)
        lines = [f"Events from {wanted['first_day']} to {wanted['last_day']}: {page['total']}."]
        lines += _numbered(page["events"], PAGE * (wanted.get("page", 1) - 1))
        return "\n".join([*lines, *["For the next page, say: more"] * bool(page["next_page"]), *page["unreadable"]])

    def _remember(self) -> str:
        subject = re.split(r"\b(?:every|each|on)\b", self._goal.lower())[0]
        days = [day for day in phrases.WEEKDAYS if day in self._goal.lower()]
        topic = _FILLER.sub(" ", re.sub(r"\b(i|have|no longer|remember|don't)\b", " ", subject)).split()
        commitment = commitment_in(self._goal)
        if not commitment and "no longer" not in subject:
            raise _give_up('The rules keep only weekly commitments, such as "I swim every Friday morning".')
        key = " ".join([*topic, *days])[:100] or "commitment"
        why = "It holds for later runs too."
        self._result("remember", why, kind="preference", key=key, text=self._goal, source=self._goal[:500])
        return "Remembered. I will keep that time free." if commitment else "Remembered."

    def _create(self, request: str) -> str:
        if re.search(r"\b(every|each|daily|weekly|monthly)\b", re.sub(r'".*?"', "", request), re.IGNORECASE):
            raise _give_up("This agent adds single events. Add a series in a calendar program.")
        quoted = re.search(r'["“](.+?)["”]', request)
        rest = request.replace(quoted[0], " ") if quoted else request
        title = quoted[1] if quoted else _title(request) or self._ask("What is the event called?", str.strip)
        all_day = re.search(r"\ball.day\b", rest, re.IGNORECASE)
        day = phrases.day_in(rest, self._today)
        if day is None:
            day, said = self._ask(_WHEN, lambda text: (found := phrases.day_in(text, self._today)) and (found, text))
            rest = f"{rest} {said}"
        start: dict[str, Any] = {"start": str(day)}
        if not all_day:
            hours = phrases.hours_in(rest) or self._ask("At what time? For example: 3 pm, or 15:00.", phrases.hours_in)
            start = _slot(day, hours, rest)
        made = self._write("create_event", "The user asks for it.", title=title, **start, **self._insists)
        return _report(made, "Added")

    def _move(self, request: str) -> str:
        # In "the 2 pm call to Friday 3 to 4 pm", the first "to" that a day or a time follows begins the new time.
        cuts = [cut for cut in re.finditer(r"\b(?:to|until) ", request) if self._new_time(request[cut.end() :])]
        cuts = [cut for cut in cuts if not _title(request[cut.end() :])] or cuts[-1:]
        which, where = (request[: cuts[0].start()], request[cuts[0].end() :]) if cuts else (request, "")
        event = self._event(which if cuts else re.sub(r"\bto (next |this )?\S+( at \S+)?$", "", which))
        where = where or self._ask(_WHEN, self._new_time)
        day = phrases.day_in(where, self._today) or date.fromisoformat(event["start"][:10])
        hours = phrases.hours_in(where)
        start = _slot(day, hours, where) if hours else {"start": f"{day}{event['start'][10:]}"}
        made = self._write("move_event", _line(event), event_id=event["id"], **start, **self._insists)
        return _report(made, "Moved")

    def _delete(self, request: str) -> str:
        series = bool(re.search(r"\b(whole|entire) series\b", request, re.IGNORECASE))
        event = self._event(request.replace("entire", ""), any_of_a_series=series)
        named = {"event_id": event["id"], "title": event["title"], "whole_series": series}
        made = self._write("delete_event", _line(event), **named)
        return _report(made, "Deleted the series of" if series else "Deleted")

    def _remind(self, request: str) -> str:
        event = self._event(re.sub(r"\band\b", "", _ADDRESS.sub("", request)))
        to = _ADDRESS.findall(request) or self._ask("To which email address?", _ADDRESS.findall)
        sent = self._write("send_reminder", _line(event), event_id=event["id"], title=event["title"], to=to)
        return f"Not sent. {sent.message}" if sent.error else sent.result["summary"] if sent.result else "Sent."

    def _new_time(self, text: str) -> str | None:
        """The text if it names a day or a time and has no other number, and otherwise None."""
        left = phrases.LENGTH.sub("", phrases.HOURS.sub("", phrases.DAY.sub("", text)))
        day, hours = phrases.day_in(text, self._today), phrases.hours_in(text)
        unread = re.search(r"\d", left) or (phrases.DAY.search(text) and not day)
        return text if (day or hours) and not unread else None

    def _event(self, which: str, *, any_of_a_series: bool = False) -> dict[str, Any]:
        days, hours = phrases.days_in(which, self._today), phrases.hours_in(which)
        words = " ".join(_FILLER.sub(" ", _ORDINAL.sub("", phrases.HOURS.sub("", phrases.DAY.sub("", which)))).split())
        earlier = self._packet.calls()[: len(self._packet.calls()) - len(self._calls)]
        edits = [call for call in earlier if call.tool in ("create_event", "move_event") and call.result]
        changed = [call.result["event"] for call in edits]
        shown, known = self._last_list(), not (days or hours or words)
        if known and shown and _ORDINAL.search(which):
            found = _nth(shown.result["events"], which, PAGE * (shown.final_arguments.get("page", 1) - 1))
            if found is None:
                raise _give_up("The last list has no event with that number.")
            return {event["id"]: event for event in changed}.get(found["id"], found)  # type: ignore[no-any-return]
        it = changed[-1] if known and changed and re.search(r"\b(it|that)\b", which) else None
        first, last = days or (self._today, self._today + timedelta(365))
        if it:
            first = last = date.fromisoformat(it["start"][:10])
        page = self._page("Find the event.", first_day=str(first), last_day=str(last), words=words)
        events = [each for each in page["events"] if not hours or each["start"][11:] == f"{hours[0]:%H:%M}"]
        if it:
            return dict(it)
        if not events:
            raise _give_up(f"No event from {first} to {last} fits {which.strip()!r}.")
        one_series = any_of_a_series and len({each["id"].partition("-")[0] for each in events}) == 1
        if chosen := events[0] if len(events) == 1 or one_series else _nth(events, which) if days else None:
            return dict(chosen)
        question = "\n".join(["Which one? Give its number.", *_numbered(events)])
        return dict(self._ask(question, lambda text: _nth(events, text)))

    def _last_list(self) -> Exchange | None:
        """The last list of events that the user saw before this message."""
        lists = (call for call in reversed(self._packet.calls("list_events")) if call not in self._calls)
        return next((call for call in lists if call.result and _TO_SHOW in str(call.arguments)), None)

    def _ask(self, question: str, read: Callable[[str], Any]) -> Any:
        asked = [call for call in self._calls if call.tool == "ask_user" and call.arguments["question"] == question]
        for call in asked:
            if not call.error and (value := read(str(call.result).strip())):
                return value
        if len(asked) >= 2 or any(call.error for call in asked):
            raise _give_up(f"The user did not settle this: {question}")
        raise _EarlyReply(one_call("ask_user", "The request does not say.", question=question))

    def _write(self, tool: str, why: str, /, **arguments: Any) -> Exchange:
        made = next((call for call in self._calls if call.tool == tool), None)
        if made is None:
            raise _EarlyReply(one_call(tool, why, **arguments))
        if made.error not in (None, "refused", "rejected", "not_found", "invalid_arguments"):
            raise _give_up(made.message)
        return made

    def _page(self, why: str, /, **wanted: Any) -> Any:
        """List events and check the result. The user picks events by number, so a bad list would edit the wrong one."""
        page = self._result("list_events", why, **wanted)
        first, last, events = wanted["first_day"], wanted["last_day"], page["events"]
        if len(events) > min(page["total"], PAGE) or any(e["end"] < first or e["start"][:10] > last for e in events):
            raise _give_up(f"The listing from {first} to {last} has events twice, or from other days. Try again.")
        return page

    def _result(self, tool: str, why: str, /, **arguments: Any) -> Any:
        made = self._write(tool, why, **arguments)
        if made.error:
            raise _give_up(made.message)
        return made.result


def _title(request: str) -> str:
    """What is left of the request without its day, its time and the small words around them."""
    for phrase in (phrases.DAY, phrases.LENGTH, phrases.HOURS, phrases.UNREAD_DAY):
        request = phrase.sub("\0", request)
    request = re.sub(r"\b(all.day|anyway|please|(to|in|on) (my|the) calendar|at \d+\b)", "\0", request, flags=re.I)
    words = " ".join(re.sub(r"(\b(on|at|from|for|the) +)*\0\d*", " ", request, flags=re.I).split()).strip(" ,.")
    words = re.sub(r"^(an?|the)\b ?", "", words, flags=re.IGNORECASE)
    return "" if words.lower() in ("event", "meeting", "appointment") else words[:1].upper() + words[1:]


def _slot(day: date, hours: Any, text: str) -> dict[str, Any]:
    start = datetime.combine(day, hours[0])
    minutes = (datetime.combine(day, hours[1]) - start).seconds // 60 if hours[1] else phrases.minutes_in(text)
    return {"start": f"{start:%Y-%m-%dT%H:%M}"} | ({"minutes": minutes} if minutes else {})


def _nth(events: list[dict[str, Any]], text: str, skipped: int = 0) -> dict[str, Any] | None:
    if not (found := _ORDINAL.search(text.strip())):
        return None
    word = (found[1] or "").lower()
    if word == "last":
        return events[-1] if events else None
    number = _ORDINALS.index(word) + 1 if word else int(found[2] or found[3]) - skipped
    return events[number - 1] if 1 <= number <= len(events) else None


def _line(event: dict[str, Any]) -> str:
    return f"{event['title']}, {times(Event(**event))}" + f", at {event['location']}" * bool(event["location"])


def _numbered(events: list[dict[str, Any]], skipped: int = 0) -> list[str]:
    return [f"{number}. {_line(event)}" for number, event in enumerate(events, skipped + 1)]


def _report(call: Exchange, verb: str) -> str:
    if call.error:
        return f"Nothing was changed. {call.message}"
    return f"{verb} {_line(call.result['event'])}." if call.result else "A person confirmed that it was done."


def _give_up(reason: str) -> _EarlyReply:
    return _EarlyReply(give_up(reason))
