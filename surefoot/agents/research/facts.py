"""Finds a source's type and its facts in its text. It does no I/O."""

import itertools
import re
import unicodedata
from collections.abc import Iterator
from itertools import islice
from typing import get_args

from snowballstemmer.english_stemmer import EnglishStemmer

from surefoot.agents.research.records import Fact, Source, Statement

YEAR = re.compile(r"(?<![\d.,])(?:19|20)\d\d(?!\d|[.,]\d{3})")
FIGURE = re.compile(r"[-\u2212(]?[$€£¥]? ?\(?\d(?:[\d.,']*\d)?\)?")

_ITEMS = {
    "revenue": r"(total )?(net |operating )?(revenues?|sales|turnover)|营业总?收入",
    "operating income": r"operating (income|profit|loss)|(income|profit|loss) from operations|营业利润",
    "net income": r"net (income|profit|earnings|loss)|(profit|loss) (for the (year|period)|after tax)|净利润",
    "assets": r"total assets|资产总计",
    "liabilities": r"total liabilities|负债合计",
    "equity": r"(total )?((share|stock)holders['\u2019]? )?equity|(所有者|股东)权益合计",
    "operating cash": r"(net )?cash [a-z /]{0,40}(operating activities|operations)|operating cash flows?"
    r"|经营活动产生的现金流量净额",
    "capital expenditure": r"capital expenditures?|capex",
    "free cash": r"free cash flow",
}
_LABELS = {item: re.compile(pattern, re.IGNORECASE) for item, pattern in _ITEMS.items()}
# A source counts as a statement only if it has these rows of figures, not if it merely mentions the statement.
_SHOWN_BY: dict[Statement, list[set[str]]] = {
    "income statement": [{"revenue"}, {"net income", "operating income"}],
    "balance sheet": [{"assets"}, {"liabilities", "equity"}],
    "cash flow statement": [{"operating cash"}],
}
_ASIDE = re.compile(r"\([^()]*[^\W\d][^()]*\)|^[\s|*#-]+|[*_.:/\s]+$|^\w、")
_ONLY_FIGURES = re.compile(r"(?:[\d\W]|USD|EUR|GBP|CNY|[mbt]illion|thousand|bn|n/a|[kmb万亿元])*+", re.IGNORECASE)
_UNITS = re.compile(
    r"\b((USD|EUR|GBP|CNY|CHF|JPY|in) )+(thousands|millions|billions)\b|单位.[千万亿]?元", re.IGNORECASE
)
_ASSERTION = re.compile(
    r"\b(expects?|will|forecasts?|believes?|aims?|plans? to|guarantee[sd]?|leading|best|unrivall?ed)\b|预计|领先", re.I
)
_INVESTING = re.compile(
    r"\binvest(ing|ments?|ors?)?\b|\bacqui(re|ring|sition)\b|\b(buy|sell)\b.{0,40}\b(stock|shares|company)\b"
    r"|\b(stock|shares|company)\b.{0,40}\bbuy|financially|投资",
    re.IGNORECASE,
)
_NOT_A_YEAR = re.compile(r"[qh]\d|quarter|half|month|budget|forecast|estimate|plan|\d{4}[a-z/-]|[季月]", re.IGNORECASE)
_LONGEST = 300
_STOP_WORDS = """
    a about after again all also am an and any anything are as at be because been before being between both but by can
    could d did do does doing done during each for from get got had has have he her here him his how i if in into is it
    its just let ll m many may me might more most much must my no not now of off on only or other our out over own
    please re s shall she should so some something such t than thanks that the their them then there these they this
    those through to too under until up us ve very was we were what when where whether which while who whom whose why
    will with within without would yet you your
"""
_CJK_STOP_WORDS = re.compile(
    "为什么|什么|怎么|如何|哪里|多少|我们|这个|可以|没有|请问|是否|[的了吗呢是我你这那哪在和有何\u3041-\u3096]"
)
_CJK = re.compile("[\u3041-\u30fc\u3400-\u9fff\uac00-\ud7a3]+")


def needs_of(question: str) -> list[Statement]:
    return list(get_args(Statement)) if _INVESTING.search(question) else []


def source_of(location: str, text: str, question: str, *, financial: bool) -> Source:
    """If the question is not `financial`, keep only the figures that the question names."""
    lines = text.split("\n")
    figures: dict[str, Fact] = {}
    for item, fact in _figures(lines):
        figures.setdefault(item, fact)
    types = [name for name, needed in _SHOWN_BY.items() if all(either & figures.keys() for either in needed)]
    rows, wanted = {each.quote for each in figures.values()}, keywords_of(question)
    sentences = [each for line in lines if line not in rows for each in re.split(r"(?<=[a-z\d%)][.!?]) |(?<=。)", line)]
    sentences = list(dict.fromkeys(each for each in sentences if 8 <= len(each) <= _LONGEST))
    asserted = list(islice(filter(_ASSERTION.search, sentences), 3))
    overlap = {each: _matches(wanted, each) for each in sentences if not _ASSERTION.search(each)}
    best = sorted(overlap, key=lambda each: -overlap[each])[:3]
    facts = [
        each for item, each in figures.items() if financial or _matches(wanted, f"{item} {split_row(each.quote)[0]}")
    ]
    facts += [Fact(kind="passage", quote=each) for each in best if overlap[each] * 2 >= max(len(wanted), 1)]
    facts += [Fact(kind="assertion", quote=each) for each in asserted]
    return Source(location=location, types=[*types] or ["web page" if "://" in location else "document"], facts=facts)


def split_row(line: str) -> tuple[str, str]:
    """The label and the figures. In a table the label can be in any column, and other text is left out."""
    cells = [cell.strip() for cell in line.split("|")]
    if len(cells) > 1 and (label := next(filter(_item, cells), None)):
        figures = [each for each in cells if FIGURE.search(each) and _ONLY_FIGURES.fullmatch(each)]
        return label.strip("*"), " | ".join(figures)
    first = FIGURE.search(line)
    return (line[: first.start()].strip(" |:*"), line[first.start() :]) if first else (line, "")


def by_year(row: str, periods: str) -> list[tuple[str, str]]:
    """Pairs of year and figure, oldest first. Empty if the heading does not clearly match years to figures."""
    rest, years = split_row(row)[1], YEAR.findall(periods)
    figures = [each.strip() for each in FIGURE.findall(rest)]
    if "|" in row and row.count("|") == periods.count("|"):
        cells = zip(periods.split("|"), row.split("|"), strict=True)
        figures = [cell.strip() for head, cell in cells if YEAR.search(head) and FIGURE.fullmatch(cell.strip())]
    if _NOT_A_YEAR.search(periods) or re.search(r"[^\W\d]", rest) or not len(figures) == len(set(years)) == len(years):
        return []
    return sorted(zip(years, figures, strict=True))


def _matches(stems: set[str], text: str) -> int:
    plain = text.casefold()
    return sum(stem in plain for stem in stems)


def _figures(lines: list[str]) -> Iterator[tuple[str, Fact]]:
    periods = units = ""
    columns: list[tuple[str, str]] = []
    for line in (each for each in lines if len(each) <= _LONGEST):
        units = found[0] if (found := _UNITS.search(line)) else units
        label, rest = split_row(line)
        if (item := _item(label)) and rest and _ONLY_FIGURES.fullmatch(rest):
            yield item, Fact(kind="figure", quote=line, periods=periods, units=units)
        elif not rest and "|" in line:
            columns = [(item, line) for cell in line.split("|") if (item := _item(cell))]
        elif columns and "|" in line:
            # This table has a column for each item, so quote its last row together with its header.
            last = _rows_from(lines, line)[-1]
            yield from ((item, Fact(kind="figure", quote=last, periods=head, units=units)) for item, head in columns)
            columns = []
        elif YEAR.search(line) and not re.search(r"\d{3}", YEAR.sub("", line)):
            periods = line


def _rows_from(lines: list[str], first: str) -> list[str]:
    rest = lines[lines.index(first) :]
    return rest[: next((n for n, line in enumerate(rest) if line.count("|") != first.count("|")), len(rest))]


def _item(label: str) -> str | None:
    plain = " ".join(_ASIDE.sub("", _ASIDE.sub("", label)).replace("_", " ").split())
    return next((item for item, pattern in _LABELS.items() if pattern.fullmatch(plain)), None)


def keywords_of(question: str) -> set[str]:
    """Word stems. Chinese, Japanese and Korean text gives pairs of characters, since spaces do not mark its words."""
    text = unicodedata.normalize("NFKC", question).casefold()
    words = set(re.findall(r"[^\W_]+", _CJK.sub(" ", text))) - set(_STOP_WORDS.split())
    runs = _CJK.findall(_CJK_STOP_WORDS.sub(" ", text))
    # The stem of "factory" is "factori", which is not a part of the word itself.
    stems = {stem.removesuffix("i") for stem in EnglishStemmer().stemWords(words)}
    return stems | {"".join(pair) for run in runs for pair in itertools.pairwise(run)}
