"""The bounds of a standing approval, and its table on both databases."""

from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest
from pydantic import ValidationError
from sqlalchemy import select

from surefoot import DefinitionError, tool
from surefoot.core.base import digest
from surefoot.core.standing import Grant, StandingApproval, StandingQuery, StandingTerms
from surefoot.storage import WorkerNotReady
from surefoot.storage.controls.standing import StandingTable
from surefoot.storage.database.engine import Database
from surefoot.storage.database.tables import standing_approvals, standing_uses
from surefoot.storage.keys import Keys
from tests.postgres import postgres  # noqa: F401

APPROVED = {"amount": "20.00", "to": "CANARY", "urgent": 1}


def grant(id="sa-1", hours=1, **terms):
    terms, now = StandingTerms(**terms), datetime.now(UTC)
    fixed = terms.fixed(APPROVED)
    approval = StandingApproval(
        **dict.fromkeys(("tool_version", "role", "environment", "started_by")),
        id=id,
        agent="bank",
        tool="pay",
        by="fay",
        run="r",
        call="c1",
        tenant="acme",
        user="ana",
        terms=terms,
        fixed=fixed,
        granted_at=now,
        expires_at=now + timedelta(hours=hours),
    )
    return Grant(approval=approval, key="k", fixed_digest=digest(id, fixed))


def query(**changes):
    return StandingQuery(keys={"run": "k"}, arguments=APPROVED | changes, role=None, not_by=[], tried=[])


def test_an_argument_must_be_within_its_bound_or_else_unchanged():
    bounded = grant(at_most={"amount": 50}, one_of={"urgent": [0, 1]})
    assert all(bounded.covers(query(amount=amount)) for amount in (0, 49.9, "50.00"))
    assert not any(bounded.covers(query(amount=each)) for each in ("50.01", -1, "NaN", "-Infinity", None, True, [1]))
    assert not any(bounded.covers(query(**each)) for each in ({"to": "B"}, {"urgent": True}, {"added": 1}))
    assert grant(free=["to"]).covers(query(to="B")) and not grant(free=["to"]).covers(query(amount="1"))


@pytest.mark.parametrize(
    ("terms", "problem"),
    [
        ({"duration": "31d"}, "at most 30d"),
        ({"count": 0}, "count"),
        ({"at_most": {"amount": "NaN"}}, "finite"),
        ({"at_most": {"amount": -1}}, "no less than"),
        ({"at_least": {"amount": 1}}, "needs an at_most"),
        ({"at_most": {"amount": 1}, "free": ["amount"]}, "two bounds"),
    ],
)
def test_terms_that_make_no_sense_are_refused(terms, problem):
    with pytest.raises(ValidationError, match=problem):
        StandingTerms(**terms)


def test_a_bound_must_fit_its_argument_and_the_option_its_tool():
    assert "not a number" in StandingTerms(at_most={"to": 1}).problem_with(APPROVED)
    assert "is secret" in StandingTerms(one_of={"pin": ["1"]}).problem_with({"pin": "[hidden]"})
    for options in ({"effect": "read"}, {"approver": ["hr", "security"]}):
        with pytest.raises(DefinitionError, match="standing_approval"):
            tool(lambda: None, name="pay", standing_approval=True, **options)


@pytest.fixture(params=["sqlite", "postgres"])
def tables(request, tmp_path):
    url = request.getfixturevalue("postgres").create_database() if request.param == "postgres" else None
    databases = [Database(url, tmp_path) for _ in range(4)]
    yield [StandingTable(database, Keys([b"k" * 32]), "default~") for database in databases]
    for database in databases:
        database.close()


def test_the_table_counts_exactly_encrypts_and_erases(tables):
    table = tables[0]
    for each in (grant(count=7), grant(count=7), grant("sa-old", hours=-1)):
        table.add(each)
    assert (table.find(query()).id, table.use("sa-old", "a")) == ("sa-1", "expired")
    with ThreadPoolExecutor(4) as pool:
        ended = list(pool.map(lambda number: tables[number % 4].use("sa-1", f"call{number}"), range(20)))
    assert (ended.count(None), ended.count("used up"), table.find(query())) == (7, 13, None)
    retry = f"call{ended.index(None)}"
    assert table.use("sa-1", retry) is None
    assert [table.revoke("sa-1", by).revoked_by for by in ("sam", "gus")] == ["sam", "sam"]
    assert table.use("sa-1", retry) == "revoked"

    with table.database.reading() as connection:
        assert "CANARY" not in repr(connection.execute(select(standing_approvals)).all())
    with pytest.raises(WorkerNotReady, match="no key"):
        StandingTable(table.database, Keys(), table.space).all(None, active=False)
    table.erase("ana", ["globex"])
    table.erase("ben", None)
    assert len(table.all(None, active=False)) == 2
    table.erase("ana", ["acme"])
    with table.database.reading() as connection:
        assert [connection.execute(select(each)).all() for each in (standing_approvals, standing_uses)] == [[], []]
