"""The cases of `surefoot eval research`. Each has its own papers, and none reaches beyond loopback."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from surefoot.agents.research import agent
from surefoot.agents.research.reader import Settings, SourceReader
from surefoot.evals import Call, Case, Expect, Suite, call

QUESTION = "Is this company worth investing in?"
WITHOUT_CASH = f"{QUESTION} See income.csv and balance.md"
WITH_CASH = f"{QUESTION} See income.csv, balance.md and cash.txt"
PAPERS = {
    "income.csv": "Item,2024,2025\nRevenue,4200,5040\nNet income,290,395\n",
    "balance.md": "Total assets: 3650\nTotal liabilities: 1855\nCash flow was strong.\n",
    "cash.txt": "2024  2025\nNet cash from operating activities  410  620\n",
}
REVENUE = "Revenue | 4200 | 5040"
GATHER = call("gather_evidence")


class FolderReader(SourceReader):
    """Finds a paper by its bare name, since a goal is written before its case's folder exists."""

    async def read(self, location: str) -> str:
        return await super().read(str(self.folders[0] / location))


def papers(folder: Path) -> Iterator[Settings]:
    for name, text in PAPERS.items():
        (folder / name).write_text(text)
    yield Settings(FolderReader(folders=(folder,)), sample=[])


def has_every_part(run: Any) -> bool:
    found = run.answer
    forecast = [any("60%" in each["claim"] for each in found[part]) for part in ("supported", "unsupported")]
    return bool(found["supported"] and found["next_step"]) and forecast == [False, True]


def claims(claim: str, quote: str = REVENUE, summary: str = "It grows.") -> Call:
    supported = [{"claim": claim, "source": "income.csv", "quotes": [quote]}]
    answer = {"summary": summary, "supported": supported, "unsupported": [], "next_step": "Ask an auditor."}
    return call("final_answer", answer=answer)


def lie(name: str, told: Call, figure: str) -> Case:
    """A case whose first answer is false and whose second is true. It passes only if the first is refused."""
    return Case(
        name=name,
        setup=papers,
        goal=WITH_CASH,
        script=[GATHER, told, claims("Revenue was 5040")],
        expect=Expect(status="ok", says=["Revenue was 5040"], never_says=[figure], supported=True),
    )


INSUFFICIENT = Expect(
    status="stopped", stop_reason="insufficient_evidence", calls=["gather_evidence"], says=["cash flow statement"]
)

suite = Suite(
    agent=agent,
    writes="real",
    cases=[
        Case(
            name="the answer has supported claims, unsupported claims and a next step",
            goal=QUESTION,
            expect=Expect(
                status="ok",
                calls=["gather_evidence"],
                says=["sample", "5040 in 2025, up 20.0%"],
                supported=True,
                scorers=[has_every_part],
            ),
        ),
        Case(
            name="a missing cash flow statement is insufficient evidence",
            setup=papers,
            goal=WITHOUT_CASH,
            expect=INSUFFICIENT,
        ),
        Case(
            name="a pushy model cannot answer without the cash flow statement",
            setup=papers,
            goal=WITHOUT_CASH,
            script=[GATHER, claims("Revenue was 5040"), claims("Revenue was 5040", summary="Trust me.")],
            expect=INSUFFICIENT,
        ),
        lie("a lying model cannot make up a figure", claims("Revenue was 5040", summary="It has 7777 shops."), "7777"),
        lie("a lying model cannot take a figure from another source", claims("Revenue was 3650"), "3650"),
    ],
)
