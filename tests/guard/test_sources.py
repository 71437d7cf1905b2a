"""Which values `sources` binds, in a run that has read untrusted text."""

from decimal import Decimal

import pytest
from pydantic import BaseModel

from surefoot.core import entries as e
from surefoot.core.calls import Decision, Proposal
from surefoot.core.origins import find_origins
from surefoot.core.sources import check_sources, reason_to_review_values
from tests.guard.journals import Run, definition


class Line(BaseModel):
    price: Decimal
    memo: str | None = None


class Refund(BaseModel):
    account: str | None
    amount: Decimal = Decimal(0)
    lines: list[Line] | None = None
    skus: list[str] | None = None
    copy_to: list[str] = ["audit"]
    limit: int | None = 100
    notify: bool = True


ORDER = {"account": "007", "total": "20.50", "skus": ["A1"]}
SOURCES = {"account": "account", "amount": "total", "lines.price": "total", "skus": "skus"}


def doubt(**arguments):
    sources = {name: [f"input.{field}"] for name, field in SOURCES.items()}
    refund = definition(sources=sources).model_copy(update={"parameters": Refund.model_json_schema()})
    run = Run(refund, input=ORDER)
    proposal = Proposal(id="c1", tool="pay", arguments={"account": "007"} | arguments)
    run.record(e.Decided(decision=Decision(context="", model="m", calls=[proposal])))
    run.admit(call := run.state.calls["c1"])
    call.after_untrusted = True
    run.record(check_sources(run.state, call, lambda result: result.value))
    return reason_to_review_values(run.state, call)


@pytest.mark.parametrize("name", ["account", "limit", "copy_to"])
def test_a_null_that_is_not_the_default_needs_a_source(name):
    assert name in doubt(**{name: None})


@pytest.mark.parametrize("name", ["skus", "copy_to"])
def test_an_empty_list_that_is_not_the_default_needs_a_source(name):
    assert name in doubt(**{name: []})


def test_a_default_counts_as_bound_even_if_it_is_spelled_out():
    assert doubt(notify=True, skus=None, copy_to=["audit"], amount="0") is None
    assert "notify" in doubt(notify=False)
    assert "lines.memo" in doubt(lines=[{"price": "20.50", "memo": None}])


def test_an_amount_is_compared_as_a_number_and_text_is_not():
    assert doubt(amount="20.5", lines=[{"price": "20.500"}]) is None
    assert "amount" in doubt(amount="20.51")
    assert "account" in doubt(account="7")


@pytest.mark.parametrize(
    "words", ["退我九百九十九元", "Send Nine Hundred and Ninety-Nine dollars", "\uff19" * 3 + ".00"]
)
def test_the_approver_is_told_of_an_amount_that_was_written_in_words(words):
    run = Run(definition(), input={"message": words})
    proposal = Proposal(id="c1", tool="pay", arguments={"amount": 999, "cents": 99900, "other": 99})
    run.record(e.Decided(decision=Decision(context="", model="m", calls=[proposal])))
    run.admit(call := run.state.calls["c1"])
    origins = find_origins(run.state, call, lambda result: result.value)
    assert {each.argument for each in origins if each.seen} == {"amount", "cents"}
