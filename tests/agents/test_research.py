import contextlib
import io
import os

import pytest
from pypdf import PdfWriter
from pypdf.generic import DictionaryObject, NameObject, StreamObject

from surefoot import ToolContext, ToolError
from surefoot.agents.research import agent
from surefoot.agents.research.facts import by_year, source_of
from surefoot.agents.research.reader import named_in, open_settings, text_of
from surefoot.agents.research.records import Findings
from surefoot.agents.research.tools import claims_are_supported, gather_evidence, read_source
from tests.agents.helpers import decide
from tests.toolkits.website import page, serving

GOAL = "Is this company worth investing in?"
INCOME = "Item,2024,2025\nRevenue,4200,5040\nNet income,290,-395\n"
CASH = "<table><tr><th><th>2025<tr><td>Net cash provided by operating activities<td>$<td>1,410</table>"


@pytest.fixture(autouse=True)
def papers(monkeypatch, tmp_path):
    for name in [name for name in os.environ if name.startswith("SUREFOOT_RESEARCH_")]:
        monkeypatch.delenv(name)
    (tmp_path / "income.csv").write_text(INCOME)
    (tmp_path / "balance sheet.md").write_text("Total assets: 3,650\nTotal liabilities: 1,855\nCash flow was strong.")
    return f'{GOAL} See {tmp_path}/income.csv and "{tmp_path}/balance sheet.md".'


@pytest.fixture
def gathered():
    with contextlib.ExitStack() as stack:

        async def gather(goal):
            ctx = ToolContext(goal=goal, deps=stack.enter_context(open_settings()))
            return await gather_evidence(ctx), ctx

        yield gather


def answer(claim, source, *quotes, **more):
    supported = [{"claim": claim, "source": str(source), "quotes": quotes, **more}]
    return {"summary": "It grows.", "supported": supported, "unsupported": [], "next_step": "Ask."}


async def test_it_stops_without_the_cash_flow_statement_and_answers_once_it_is_given(harness, papers):
    run = await harness.run(agent, papers)
    assert (run.status, run.stop_reason) == ("stopped", "insufficient_evidence")
    assert run.stop_detail.endswith("Missing: the cash flow statement.")
    with serving() as site:
        site.pages["/cash"] = page(CASH, content_type="text/html")
        run = await harness.send(run, f"It is at {site.url}/cash.")
    assert run.status == "ok", run.stop_detail
    assert (run.answer["supported"][-1]["source"], run.answer["supported"][-1]["claim"]) == (
        f"{site.url}/cash",
        "Net cash provided by operating activities: 1,410 in 2025",
    )


async def test_each_figure_of_a_claim_is_in_its_own_quotes_from_its_own_source(gathered, papers, tmp_path):
    _, ctx = await gathered(papers)
    income, row = tmp_path / "income.csv", "Revenue | 4200 | 5040"
    growth = [{"figure": "20%", "formula": "(5040 - 4200) / 4200"}]
    claims_are_supported(Findings(**answer("Revenue grew 20%", income, row, derived=growth)), ctx)
    for wrong, said in [
        (answer("Revenue was 3,650", income, row), "do not hold the figure 3,650"),
        (answer("Revenue grew 20%", income, row), "do not hold"),
        (answer("Assets were 3,650", income, "Total assets: 3,650"), "does not have the words"),
        (answer("Revenue was 504", income, "4200 | 504"), "does not have the words"),
        (answer("It earned 395", income, "395"), "does not have the words"),
        (answer("Revenue was 5040", "elsewhere", row), "not one of the sources"),
    ]:
        with pytest.raises(ValueError, match=said):
            claims_are_supported(Findings(**wrong), ctx)
    assert "5040" in read_source(str(income), ctx, find="revenue")["text"]
    with pytest.raises(ToolError, match="not one of the sources"):
        read_source(str(tmp_path / "other.txt"), ctx)


async def test_a_source_that_cannot_or_may_not_be_read_is_missing(gathered, monkeypatch, tmp_path):
    (inside := tmp_path / "inside").mkdir()
    (inside / "link.csv").symlink_to(tmp_path / "income.csv")
    (inside / "empty.txt").touch()
    (inside / "torn.pdf").write_bytes(b"%PDF-1.7 torn")
    monkeypatch.setenv("SUREFOOT_RESEARCH_FOLDERS", str(inside))
    with serving() as site, serving() as other:
        site.pages["/away"] = page(status=302, location=other.url)
        reasons = {f"{site.url}/gone": "404", f"{site.url}/away": "not followed", f"{inside}/link.csv": "outside"}
        reasons |= {f"{inside}/empty.txt": "no text", f"{inside}/torn.pdf": "PDF", f"{inside}/no.md": "no file"}
        evidence, _ = await gathered(" ".join(reasons))
        assert all(said in gap for said, gap in zip(reasons.values(), evidence.missing, strict=True))
        monkeypatch.setenv("SUREFOOT_RESEARCH_HOSTS", site.url)
        assert "not a listed host" in (await gathered(other.url))[0].missing[0]
    assert other.requests == []


@pytest.mark.parametrize(
    ("question", "action"), [("Where is the factory?", "final_answer"), ("Who founded it?", "give_up")]
)
async def test_another_question_needs_only_a_passage_that_bears_on_it(gathered, tmp_path, question, action):
    (tmp_path / "about.txt").write_text("We make kettles. Our factory is in Leeds.")
    evidence, _ = await gathered(f"{question} {tmp_path}/about.txt {tmp_path}/income.csv")
    assert decide(agent, question, {"tool": "gather_evidence", "result": evidence.model_dump()})[0].tool == action


def test_sources_are_found_in_a_sentence():
    goal = "What's up (see https://a.test/x_(y)), in a.csv,b.PDF and 'my notes.txt'? Or https://a.test/r.pdf. Not a.com"
    assert named_in(goal) == ["https://a.test/x_(y)", "a.csv", "b.PDF", "my notes.txt", "https://a.test/r.pdf"]


def pdf(*lines):
    writer, stream, saved = PdfWriter(), StreamObject(), io.BytesIO()
    sheet = writer.add_blank_page(300, 300)
    font = {NameObject("/Subtype"): NameObject("/Type1"), NameObject("/BaseFont"): NameObject("/Helvetica")}
    fonts = DictionaryObject({NameObject("/F"): DictionaryObject(font)})
    sheet[NameObject("/Resources")] = DictionaryObject({NameObject("/Font"): fonts})
    stream.set_data(f"BT /F 9 Tf 9 200 Td {' '.join(f'({line}) Tj 0 -20 Td' for line in lines)} ET".encode())
    sheet.replace_contents(stream)
    writer.write(saved)
    return saved.getvalue()


@pytest.mark.parametrize(
    ("content", "suffix"),
    [
        (f"Accounts\n\n{INCOME}".replace(",", ";").replace("\n", "\r\n").encode("utf-16"), "csv"),
        (b"year,revenue,net_income\n2024,4200,290\n2025,5040,395\n", "csv"),
        (b"2025,Note,Item\n5040,audited,Revenue\n395,audited,Net income\n", "csv"),
        (b'{"revenue": 5040, "net_income": 395}', "json"),
        ("项目,2024,2025\n一、营业收入,4200,5040\n净利润,290,395\n".encode("gbk"), "csv"),
        (b"| **Total revenue** | $5040 |\n| Net income (loss) | (395) |", "md"),
        (pdf("Net sales 4200 5040", "Net profit 290 395"), "pdf"),
    ],
    ids=["spreadsheet", "by-year", "label-last", "json", "gbk", "markdown", "pdf"],
)
def test_a_statement_is_known_however_it_is_saved(content, suffix):
    source = source_of("file", text_of(content, suffix), GOAL, financial=True)
    assert (source.types, "5040" in source.facts[0].quote) == (["income statement"], True)


def test_a_figure_gets_a_year_only_where_that_is_certain():
    assert by_year("Revenue | 4 | 50 | 42", "Item | Note | 2025 | 2024") == [("2024", "42"), ("2025", "50")]
    assert by_year("Revenue | 4 | | 42", "Item | Note | 2025 | 2024") == []
    assert by_year("Revenue 42 50", "2024 Q1 2025") == by_year("Revenue 4 200 5 040", "2024 2025") == []
