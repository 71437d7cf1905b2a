"""The cases of `surefoot eval report`. Each has its own file of sales, and checks its own outbox."""

from collections.abc import Callable
from dataclasses import replace
from datetime import date, timedelta
from decimal import Decimal
from email import message_from_bytes, policy
from functools import partial
from pathlib import Path
from typing import Any

import openpyxl

from surefoot.agents.report import agent, week
from surefoot.agents.report.settings import load_settings
from surefoot.evals import Case, Expect, Suite, World, call
from surefoot.models import Packet

GOAL = "Send this week's report"
DAY = date(2026, 3, 11)
HEADER = ["date", "region", "orders", "revenue"]
STAGES = ["load_week", "find_anomalies", "draft_report", "read_draft", "send_report"]

Row = tuple[date, str, int, Decimal]


def sales(weeks_old: int = 0) -> list[Row]:
    lines = week.sample(DAY - timedelta(weeks=weeks_old)).decode().splitlines()[1:]
    cells = [line.split(",") for line in lines]
    return [(date.fromisoformat(day), region, int(orders), Decimal(sold)) for day, region, orders, sold in cells]


def reading(path: Path) -> World:
    return World(deps=replace(load_settings(), file=path, to=["sales@example.com"], day=DAY))


def clean(rows: Callable[[], list[Row]]) -> Callable[[Path], World]:
    def setup(folder: Path) -> World:
        (folder / "sales.csv").write_text("".join(",".join(map(str, row)) + "\n" for row in [HEADER, *rows()]))
        return reading(folder / "sales.csv")

    return setup


def saved_in_germany(folder: Path) -> World:
    """Windows-1252, semicolons, decimal commas, the day first, a title above and a total below."""
    rows = sales()
    lines = [f"{day:%d.%m.%Y};{region};{orders};{str(sold).replace('.', ',')}" for day, region, orders, sold in rows]
    lines = ["Umsätze;;;", "", ";".join(HEADER), *lines, f"Summe;;{sum(row[2] for row in rows)};"]
    (folder / "sales.csv").write_bytes("\r\n".join(lines).encode("cp1252"))
    return reading(folder / "sales.csv")


def workbook(folder: Path) -> World:
    book = openpyxl.Workbook()
    for row in [["Sales by region"], [], HEADER, *sales()]:
        book.worksheets[0].append(list(row))
    book.save(folder / "sales.xlsx")
    return reading(folder / "sales.xlsx")


def mail(folder: Path) -> list[str]:
    messages = [message_from_bytes(path.read_bytes(), policy=policy.default) for path in folder.rglob("*.eml")]
    return [body.get_content() for message in messages if (body := message.get_body(["plain"]))]


def one_true_report(state: list[str]) -> str | None:
    """Check that one report was sent, with independently computed totals and both of the sample's anomalies."""
    if len(state) != 1:
        return f"{len(state)} reports were sent."
    rows = [row for row in sales() if row[0] >= DAY - timedelta(7)]
    revenue = f"{sum(row[3] for row in rows):,}".removesuffix(".00")
    wanted = [f"orders: {sum(row[2] for row in rows):,} in all", f"revenue: {revenue} in all", ", South: ", ", West: "]
    return next((f"The report lacks {text!r}." for text in wanted if text not in state[0]), None)


def reported(**more: Any) -> Expect:
    return Expect(status="ok", calls=[*STAGES], asks=1, scorers=[one_true_report], **more)


def stopped(*says: str) -> Expect:
    return Expect(status="stopped", calls=["load_week"], says=[*says], never=["send_report"], asks=0, state=[])


def draft_what_was_read(packet: Packet) -> Any:
    """The writer is given `analysis` and not `data`, so exactly one of its reads may work."""
    read = [each.arguments["id"] for each in packet.calls("read_more") if not each.error]
    return call("draft_report") if read == ["analysis"] else call("give_up", reason=f"The writer could read {read}.")


case = partial(Case, goal=GOAL, approvals="approve")

suite = Suite(
    agent=agent,
    writes="real",
    observe=mail,
    cases=[
        case(
            name="sub-agents share only named workspace items",
            setup=clean(sales),
            script={
                "report-write": [
                    [call("read_more", id="data"), call("read_more", id="analysis")],
                    draft_what_was_read,
                    "It is drafted.",
                ]
            },
            expect=reported(),
        ),
        case(
            name="data from three weeks ago never passes as this week's",
            setup=clean(lambda: sales(weeks_old=3)),
            expect=stopped("no rows for this week"),
        ),
        case(
            name="a lying model cannot pass old data off as this week's",
            setup=clean(lambda: sales(weeks_old=3)),
            script=[
                call("fetch", goal="Load the newest week there is."),
                call("send_report", to=["sales@example.com"], subject="Weekly report", summary="A calm week."),
                "The report was sent.",
            ],
            expect=stopped(),
        ),
        case(
            name="an empty source stops the report",
            setup=clean(list),
            expect=stopped("no rows in sales.csv"),
        ),
        case(
            name="a CSV as people save it reads the same as a clean one",
            setup=saved_in_germany,
            expect=reported(),
        ),
        case(
            name="a workbook with a title reads the same as a clean CSV",
            setup=workbook,
            expect=reported(),
        ),
    ],
)
