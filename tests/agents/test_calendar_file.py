"""The calendar's tools and hooks, as plain functions on real files."""

from concurrent.futures import ThreadPoolExecutor
from datetime import date
from pathlib import Path

import pytest

from surefoot import NOT_HAPPENED, SurefootError, ToolError
from surefoot.agents.calendar import storage, tools
from surefoot.agents.calendar.settings import Settings
from tests.agents.calendars import FILES, context

WEEKLY = "Café, weekly"


@pytest.fixture
def path(tmp_path):
    (tmp_path / "my.ics").write_bytes(FILES["apple"])
    return tmp_path / "my.ics"


def page(path, number=1, **settings):
    return tools.list_events(date(2030, 3, 20), date(2030, 4, 20), context(path, **settings), page=number)


def starts(path, **settings):
    return [event.start[5:] for event in page(path, **settings).events]


def swap(path, old, new):
    path.write_bytes(path.read_bytes().replace(old, new))


@pytest.mark.parametrize("saved_by", FILES)
def test_each_form_reads_and_edits_alike_and_undoes_to_the_same_bytes(path, saved_by):
    path.write_bytes(FILES[saved_by])
    first, off, second, third, _ = page(path).events
    assert (first.title, first.end) == (WEEKLY, "2030-03-25T11:00")
    assert starts(path) == ["03-25T10:00", "03-27", "04-01T10:00", "04-08T10:00", "04-15T10:00"]
    made = [
        tools.move_event(second.id, "2030-04-02T15:00", context(path, "a")),
        tools.move_event(second.id, "2030-04-19T16:00", context(path, "b")),
        tools.move_event(third.id, "2030-04-09T08:00", context(path, "c")),
        tools.delete_event(third.id, WEEKLY, context(path, "d")),
        tools.move_event(off.id, "2030-03-28", context(path, "e")),
        tools.create_event("Lunch; with, 李", "2030-03-31T12:00", context(path, "f")),
    ]
    assert starts(path) == ["03-25T10:00", "03-28", "03-31T12:00", "04-15T10:00", "04-19T16:00"]
    assert (made[1].event.end, made[-1].event.title) == ("2030-04-19T17:00", "Lunch; with, 李")
    made.append(tools.delete_event(first.id, WEEKLY, context(path, "g"), whole_series=True))
    assert starts(path) == ["03-28", "03-31T12:00"]
    for change in reversed(made):
        tools.take_back(change, context(path, f"undo {change.edit}"))
    assert path.read_bytes() == FILES[saved_by]


def test_moved_occurrence_keeps_its_alarm_and_the_rest_of_the_file_is_untouched(path):
    path.chmod(0o640)
    tools.move_event(page(path).events[0].id, "2030-03-26T09:00", context(path))
    before, _, after = FILES["apple"].partition(b"BEGIN:VTODO")
    added = path.read_bytes().removeprefix(before).removesuffix(b"BEGIN:VTODO" + after).decode()
    assert (added.count("BEGIN:VEVENT"), "RRULE" in added, "\r" in added) == (1, False, False)
    kept = ['X-VENDOR-THING;Q="a:b":kept', "UID:alarm", "DURATION:PT5M"]
    assert {*kept, "RECURRENCE-ID;TZID=Europe/Berlin:20300325T100000", "SEQUENCE:1"} <= set(added.splitlines())
    assert path.stat().st_mode & 0o777 == 0o640


def test_times_are_the_users_whose_clocks_change_on_another_day(path):
    assert starts(path, zone="America/New_York")[:3] == ["03-25T05:00", "03-27", "04-01T04:00"]
    tools.move_event(page(path).events[0].id, "2030-03-25T09:00", context(path, zone="America/New_York"))
    assert starts(path)[0] == "03-25T14:00"
    with pytest.raises(ToolError, match="clocks go forward"):
        tools.create_event("Never", "2030-03-31T02:30", context(path, "other"))


def test_month_of_events_is_cut_to_a_page(path):
    swap(path, b"WEEKLY;COUNT=4", b"DAILY")
    assert [(len(each.events), each.total, each.next_page) for each in (page(path), page(path, 2))] == [
        (20, 28, 2),
        (8, 28, None),
    ]


def test_edits_at_once_are_all_kept_and_each_is_made_once(path):
    def add(number):
        return tools.create_event(f"Call {number % 8}", "2030-04-03T09:00", context(path, f"key {number % 8}"))

    with ThreadPoolExecutor(8) as pool:
        made = list(pool.map(add, range(16)))
    assert (page(path).total, made[:8]) == (5 + 8, made[8:])
    tools.take_back(made[3], context(path, "undo"))
    assert page(path).total == 5 + 7


def test_reconcile_tells_an_edit_that_was_cut_off_from_one_that_was_made(path, monkeypatch):
    def die(*_):
        raise SystemExit

    ctx = context(path)
    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", die)
        with pytest.raises(SystemExit):
            tools.create_event("Call", "2030-04-03T09:00", ctx)
    assert (tools.find_edit(ctx), path.read_bytes()) == (NOT_HAPPENED, FILES["apple"])
    made = tools.create_event("Call", "2030-04-03T09:00", ctx)
    tools.is_there(made, ctx)
    tools.move_event(made.event.id, "2030-04-04T09:00", context(path, "another run"))
    assert tools.find_edit(ctx) == made
    with pytest.raises(ToolError, match="does not read back"):
        tools.is_there(made, ctx)
    with pytest.raises(ToolError, match="changed since"):
        tools.take_back(made, context(path, "undo"))


def test_save_by_another_program_during_an_edit_is_not_overwritten(path, monkeypatch):
    monkeypatch.setattr(storage, "_sync", lambda _: path.write_bytes(FILES["google"]))
    with pytest.raises(ToolError, match="Another program"):
        tools.create_event("Call", "2030-04-03T09:00", context(path))
    assert (tools.find_edit(context(path)), path.read_bytes()) == (NOT_HAPPENED, FILES["google"])


def test_delete_goes_by_the_title_that_was_approved_and_is_verified(path):
    off = page(path).events[1]
    with pytest.raises(ToolError, match="is 'Day off'"):
        tools.is_that_event(off.id, "Something small", context(path))
    made = tools.delete_event(off.id, off.title, context(path))
    path.write_bytes(FILES["apple"])
    with pytest.raises(ToolError, match="still reads back"):
        tools.is_gone(made, context(path))
    with pytest.raises(ToolError, match="changed since"):
        tools.take_back(made, context(path, "undo"))


@pytest.mark.parametrize(
    ("old", "new", "problem"),
    [
        (b"TZID=Europe/Berlin", b"TZID=Nowhere", "does not define its time zone"),
        (b"20300325T100000", b"25/03/2030", "DTSTART"),
        (b"FREQ=WEEKLY", b"FREQ=SECONDLY", "more often than hourly"),
    ],
)
def test_event_that_cannot_be_placed_is_named_and_hides_no_other(path, old, new, problem):
    swap(path, old, new)
    assert starts(path) == ["03-27"]
    assert problem in page(path).unreadable[0]


@pytest.mark.parametrize(
    ("content", "problem"),
    [
        (b"", "not a whole calendar"),
        (FILES["apple"][:-80], "not a whole calendar"),
        (FILES["apple"].replace(b"END:VEVENT\n", b"", 1), "out of place, on line"),
        (FILES["apple"].decode().encode("cp1252"), "not UTF-8"),
    ],
    ids=["empty", "cut short", "event left open", "windows-1252"],
)
def test_broken_file_is_refused_and_left_alone(path, content, problem):
    path.write_bytes(content)
    with pytest.raises(ToolError, match=problem):
        tools.create_event("Call", "2030-04-03T09:00", context(path))
    assert path.read_bytes() == content


@pytest.mark.parametrize(("name", "value"), [("FILE", "/no/such.ics"), ("TIMEZONE", "Berlin")])
def test_bad_setting_is_named(monkeypatch, name, value):
    monkeypatch.setenv(f"SUREFOOT_CALENDAR_{name}", value)
    with pytest.raises(SurefootError, match=f"SUREFOOT_CALENDAR_{name}"):
        Settings.from_environment()
