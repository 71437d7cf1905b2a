"""The report agent: its journeys on the engine with a real mail server, and its guards as plain functions."""

import csv
import io
import os
import sqlite3
from contextlib import closing
from datetime import date, timedelta
from xml.etree import ElementTree

import pytest

from surefoot import DefinitionError, ToolContext, ToolError
from surefoot.agents.common import environment
from surefoot.agents.report import agent
from surefoot.agents.report.settings import load_settings
from surefoot.agents.report.tools import assignment, draft_report, find_anomalies, fit_to_send, load_week
from surefoot.agents.report.week import sample
from tests.engine.support import shown
from tests.smtp import SmtpServer

TODAY = date(2024, 3, 20)
HEADER, *ROWS = csv.reader(io.StringIO(sample(TODAY).decode()))


@pytest.fixture(autouse=True)
def setting(monkeypatch):
    for name in [name for name in os.environ if name.startswith(("SUREFOOT_REPORT_", "SUREFOOT_SMTP_"))]:
        monkeypatch.delenv(name)
    monkeypatch.setattr(environment, "today", lambda: TODAY)

    def put(**values):
        for name, value in values.items():
            monkeypatch.setenv(f"SUREFOOT_REPORT_{name.upper()}", str(value))

    return put


@pytest.fixture
def source(tmp_path, setting):
    def save(rows, header=HEADER):
        (tmp_path / "sales.csv").write_text("".join(",".join(row) + "\n" for row in [header, *rows]))
        setting(file=tmp_path / "sales.csv")

    return save


@pytest.fixture
def smtp(monkeypatch, setting):
    with SmtpServer() as server:
        server.configure(monkeypatch)
        setting(to="sales@example.com")
        yield server


def drafted(comment=""):
    ctx = ToolContext(deps=load_settings())
    load_week(ctx)
    find_anomalies(ctx)
    draft_report(ctx, comment)
    return ctx


def findings():
    analysis = drafted().workspace.get("analysis")
    return analysis["figures"], analysis["anomalies"]


def text():
    return drafted().workspace.get("draft")["text"]


async def test_report_is_emailed_after_approval_and_followed_up_by_a_later_worker(harness, source, smtp, monkeypatch):
    source(ROWS)
    run = await harness.run(agent, "Send the weekly report, and follow up in 1 second")
    assert (run.pending[0].tool, smtp.messages) == ("send_report", [])
    assert run.workspace == {"data": 1, "analysis": 1, "draft": 1}
    children = [await harness.client.show(f"{run.id}/c{number}") for number in (1, 2, 3)]
    assert [set(child.workspace) for child in children] == [{"data"}, {"data", "analysis"}, {"analysis", "draft"}]

    newer = [[str(TODAY), *row[1:]] for row in ROWS if row[0] == str(TODAY - timedelta(7))]
    source(ROWS + newer)
    await harness.client.approve(run, run.pending[0])
    await shown(harness, run, lambda run: any(call.tool == "wait" for call in run.calls))
    await harness.stop()
    await harness.serve(agent)
    run = await harness.approve(await harness.wait(run))
    report, follow_up = smtp.messages
    assert (run.status, smtp.recipients) == ("ok", [["sales@example.com"]] * 2)
    assert report["Subject"] == "Weekly report: 2024-03-13 to 2024-03-19"
    assert "revenue, South" in report.get_body(["plain"]).get_content()
    (chart,) = report.iter_attachments()
    assert len(ElementTree.fromstring(chart.get_content()).findall("{*}rect/{*}title")) == 28
    assert "revenue, South: no anomaly after 2024-03-19" in follow_up.get_body(["plain"]).get_content()


async def test_with_no_settings_it_reports_on_the_sample_and_says_that_nothing_was_emailed(harness, tmp_path):
    run = await harness.approve(await harness.run(agent, "Send this week's report"))
    (saved,) = (tmp_path / "home" / "outbox").iterdir()
    assert run.status == "ok"
    assert all(part in run.answer for part in ("sample data", "nothing was emailed", str(saved)))


def test_it_finds_the_planted_anomalies_and_no_others():
    found = {(each["series"], each["day"]) for each in findings()[1] if ", " in each["series"]}
    days = {"South": "2024-03-17", "West": "2024-03-15"}
    assert found == {(f"{name}, {region}", day) for name in ("orders", "revenue") for region, day in days.items()}


@pytest.mark.parametrize(("values", "count"), [([5] * 6 + [50], 1), ([5] * 7, 0), ([98, 103, 100, 95, 104, 99, 3], 1)])
def test_a_week_with_no_history_is_judged_against_itself(source, values, count):
    source([[str(TODAY - timedelta(back)), str(value)] for back, value in enumerate(values, 1)], ["date", "n"])
    assert len(findings()[1]) == count


def test_csv_as_saved_in_germany_a_workbook_and_sql_give_the_same_findings(tmp_path, setting, monkeypatch):
    import openpyxl

    expected = findings()
    total = sum(int(row[2]) for row in ROWS)
    lines = [f"{date.fromisoformat(d):%d.%m.%Y};{r};{n};{sold.replace('.', ',')}" for d, r, n, sold in ROWS]
    german = "\r\n".join(["Umsätze;;;", "", ";".join(HEADER), *lines, f"Summe;;{total};"])
    (tmp_path / "de.csv").write_bytes(german.encode("cp1252"))
    typed = [(date.fromisoformat(day), region, int(orders), float(sold)) for day, region, orders, sold in ROWS]
    book = openpyxl.Workbook()
    for row in [["Sales"], HEADER, *typed]:
        book.active.append(row)
    book.save(tmp_path / "sales.xlsx")
    for name in ("de.csv", "sales.xlsx"):
        setting(file=tmp_path / name)
        assert findings() == expected
    with closing(sqlite3.connect(tmp_path / "shop.db")) as database, database:
        database.execute("CREATE TABLE sales (date TEXT, region TEXT, orders INTEGER, revenue REAL)")
        database.executemany("INSERT INTO sales VALUES (?, ?, ?, ?)", ROWS)
    monkeypatch.delenv("SUREFOOT_REPORT_FILE")
    setting(database=tmp_path / "shop.db", query="SELECT * FROM sales WHERE date >= :since")
    assert findings() == expected


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([], "no rows in sales.csv"),
        ([["2024-03-19", "North", "", "n/a"]], "hold no numbers"),
        ([["", "North", "1", "2"]], "no dates"),
        ([["03/04/2024", "North", "1", "2"]], "line 2.*SUREFOOT_REPORT_DATE_ORDER"),
        ([*ROWS, ["2024-03-19", "North", "about 5", "2"]], "line 191 has 'about 5'"),
    ],
)
def test_source_that_is_empty_or_unclear_gives_no_report(source, rows, message):
    source(rows)
    with pytest.raises(ToolError, match=message):
        drafted()


def test_missing_days_are_named_and_are_not_zeros(source):
    source(ROWS[: -5 * 3])
    report = text()
    assert all(part in report for part in ("no data for 2024-03-15", "No anomalies", "over 2 days"))


def test_data_stays_text_in_the_html_and_the_chart(source):
    source(ROWS, ["date", "region", "<b>orders", "revenue<b>"])
    draft = drafted().workspace.get("draft")
    assert "<b>" not in draft["html"] + draft["chart"]


def test_comment_cannot_bring_a_figure_of_its_own():
    assert "2024-03-17" in drafted("Look at South on 2024-03-17.").workspace.get("draft")["summary"]
    with pytest.raises(ToolError, match=r"987\.6"):
        drafted("Sales rose by 987.6%.")


def test_only_the_current_draft_goes_out_and_only_to_the_listed_recipients(setting, monkeypatch):
    setting(to="sales@example.com")
    ctx = drafted()
    draft = ctx.workspace.get("draft")
    fine = {"to": ["Sales@example.com"], "subject": draft["subject"], "summary": draft["summary"], "ctx": ctx}
    fit_to_send(**fine)
    for change, message in [({"to": ["other@example.com"]}, "not a recipient"), ({"summary": "Fine."}, "draft's")]:
        with pytest.raises(ToolError, match=message):
            fit_to_send(**fine | change)
    monkeypatch.setattr(environment, "today", lambda: TODAY + timedelta(weeks=3))
    with pytest.raises(ToolError, match="no longer this week's"):
        fit_to_send(**fine)


@pytest.mark.parametrize(
    ("goal", "usual", "days"),
    [
        ("Report on the last 7 days", "", None),
        ("Report", "2 days", 2),
        ("Report, and follow up later", "", 3),
        ("Report, with a follow-up in two weeks", "2 days", 14),
        ("Report, but do not follow up", "2 days", None),
    ],
)
def test_it_follows_up_only_when_asked(setting, goal, usual, days):
    setting(follow_up=usual)
    assert assignment(ToolContext(goal=goal, deps=load_settings())).follow_up_after_seconds == (days and days * 86400)


@pytest.mark.parametrize(("name", "value"), [("follow_up", "soon"), ("decimal", "x"), ("to", "me"), ("query", "x")])
def test_bad_setting_is_named(setting, name, value):
    setting(**{name: value})
    with pytest.raises(DefinitionError, match=f"SUREFOOT_REPORT_{name.upper()}"):
        load_settings()
