import pytest

from surefoot.activities.agent.grounding import Sources
from surefoot.core.built_ins import Derived

SOURCES = [
    {
        "invoice": "INV-1042",
        "total": "1234.50",
        "revenue": 4_180_000,
        "last_year": 3_800_000,
        "margin": 0.127,
        "net": -52_000,
        "bytes": 2_147_483_648,
        "due": "2026-03-07T15:30:00Z",
        "lines": ["a", "b", "c"],
        "contact": "billing@shop.test",
        "note": "The board expects “modest growth”, despite\nhigher costs. 库存还有250件。Umsatz: 9.876,25 €",
    }
]


@pytest.mark.parametrize(
    "answer",
    [
        "Invoice inv-1042 comes to $1,234.50, or about 1,235.",
        "INV1042 is for 1.234,50 €.",
        "Revenue was $4.2 million (4.18M), at a margin of 12.7% or 13 percent.",
        "A loss of 52,000, that is -52k.",
        "It takes 2.0 GiB.",
        "At 2026-03-07T15:30:00+00:00, or 15:30:00,447 by the log.",
        "Due on March 7, 2026 at 3:30 pm (2026-03-07, 15:30).",
        "1. It has 3 lines.\n2. Write to billing@shop.test.",
        'They wrote "Modest growth, despite higher costs" and "the board ... higher costs".',
        "还有２５０件, 9,876.25",
        {"total": 1234.5, "items": [{"id": "INV-1042"}], "paid": False},
    ],
)
def test_what_the_sources_hold_is_found_however_it_is_written(answer):
    assert Sources(SOURCES).unsupported(answer) == []


@pytest.mark.parametrize(
    ("answer", "missing"),
    [
        ("It comes to $1,243.50.", "the figure 1,243.50"),
        ("It comes to 234.50.", "the figure 234.50"),
        ("Revenue was $4.3 million.", "the figure 4.3 million"),
        ("The total is -1234.50.", "the figure -1234.50"),
        ("A margin of 21%.", "the figure 21%"),
        ("Invoice INV-104.", "the id inv-104"),
        ("Order ORD-1042.", "the id ord-1042"),
        ("Write to help@shop.test.", "the id help@shop.test"),
        ("Due 2026-07-03.", "the date 2026-07-03"),
        ('They expect "strong growth".', 'the quotation "strong growth"'),
        ("还有350件", "the figure 350"),
        ({"total": 99}, "the figure 99"),
    ],
)
def test_what_they_do_not_hold_is_named(answer, missing):
    assert Sources(SOURCES).unsupported(answer) == [missing]


@pytest.mark.parametrize(
    ("formula", "problem"),
    [
        ("(4,180,000 - 3,800,000) / 3,800,000", None),
        ("(4180000 / 3800000 - 1) * 100", None),
        ("(4180000 - 3900000) / 3900000", "3900000 in the formula"),
        ("4180000 / 3800000", "whose formula gives 1.1"),
        ("10", "10 in the formula"),
        ("__import__('os')", "only numbers"),
        ("4180000 / 0", "only numbers"),
    ],
)
def test_derived_figure_must_follow_from_sourced_ones(formula, problem):
    problems = Sources(SOURCES).unsupported("It grew by 10%.", [Derived(figure="10%", formula=formula)])
    assert problem in problems[0] if problem else problems == []
