"""Arguments on their way in, and results on their way out."""

import json
from datetime import date
from decimal import Decimal
from enum import Enum
from typing import Annotated

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import AfterValidator, BaseModel, ValidationError

from surefoot import tool
from surefoot.activities.agent.proposals import decision_from
from surefoot.activities.values.arguments import normalise
from surefoot.activities.values.parsing import parse
from surefoot.activities.values.to_json import jsonable
from surefoot.authoring.tools import implementation_of
from surefoot.core.base import compact_json, json_problem
from surefoot.core.preview import preview
from surefoot.models import Packet, ProposedCall, Reply


class Colour(Enum):
    RED = "red"


class Line(BaseModel):
    sku: str
    count: int = 1


def read(kind, value):
    def work(x): ...

    work.__annotations__ = {"x": kind}
    signature = implementation_of(tool(work)).signature
    stored = normalise(signature.adapter, signature.parameters, {"x": value})
    return signature.values(parse(signature.adapter, stored))["x"]


@pytest.mark.parametrize(
    ("kind", "given_", "meant"),
    [
        (list[int], "[1,2]", [1, 2]),
        (str, "[3]", "[3]"),
        (str | list[int], "[3]", "[3]"),
        (list[Line] | None, ['{"sku": 7, "count": "2"}'], [Line(sku="7", count=2)]),
        (dict[str, int], '{"a": "1"}', {"a": 1}),
        (tuple[int, str], ["1", 2], (1, "2")),
        (int, 5.0, 5),
        (float, 5, 5.0),
        (bool, "true", True),
        (Decimal, 19.99, Decimal("19.99")),
        (date, "2026-01-02", date(2026, 1, 2)),
        (Colour, "red", Colour.RED),
        (Annotated[int, AfterValidator(lambda dollars: dollars * 100)], 3, 300),
    ],
)
def test_argument_with_one_reading_is_taken(kind, given_, meant):
    assert read(kind, given_) == meant


@pytest.mark.parametrize(
    ("kind", "given_"),
    [
        (int, True),
        (int, 5.5),
        (int, "007"),
        (int, "1,000"),
        (float, "NaN"),
        (bool, "yes"),
        (bool, 1),
        (str, 1.10),
        (str, None),
        (date, 1700000000),
        (date, "01/02/2026"),
        (Decimal, "lots"),
        (Decimal, "NaN"),
        (list[int], 1),
        (Line, {"sku": "a", "cuont": 2}),
    ],
)
def test_argument_that_needs_a_guess_is_refused(kind, given_):
    with pytest.raises(ValidationError):
        read(kind, given_)


leaves = (
    st.text(st.characters())
    | st.floats()
    | st.integers()
    | st.binary()
    | st.decimals()
    | st.datetimes()
    | st.builds(object)
)
anything = st.recursive(
    leaves, lambda inner: st.lists(inner) | st.dictionaries(st.integers() | st.text(), inner), max_leaves=20
)


@settings(derandomize=True, max_examples=200, deadline=None)
@given(anything, st.integers(200, 2000))
def test_any_result_becomes_storable_json_with_a_bounded_preview(value, size):
    plain = jsonable(value)
    assert (json_problem(plain), json.loads(json.dumps(plain, allow_nan=False))) == (None, plain)
    assert len(compact_json(preview(plain, size)).encode()) <= size


def test_result_that_holds_itself_or_cannot_be_read_is_still_stored():
    class Broken:
        def __str__(self):
            raise OSError

    circle = []
    circle.append(circle)
    assert jsonable([circle, Broken()]) == [
        ["[nested too deeply, or in a circle]"],
        "[a Broken that could not be read]",
    ]


PACKET = Packet(instructions="", task="", tools=[{"name": "lookup", "description": "", "parameters": {}}])


@pytest.mark.parametrize(
    ("text", "is_answer"),
    [
        ('{"name":"lookup","arguments":{"id":7}}', False),
        ('```json\n[{"type":"function","function":{"name":"lookup","arguments":"{}"}}]\n```', False),
        ('Let me look.\n{"name":"lookup","parameters":{"id":7}}', False),
        ("<tool_call>\nlookup\n</tool_call>", False),
        ("lookup(id=7)", False),
        ('{"name": "Widget", "price": 3}', True),
        ("I used lookup(id=7), and the order has shipped.", True),
    ],
)
def test_call_written_as_text_is_told_from_an_answer(text, is_answer):
    assert (decision_from(Reply(text=text), PACKET, 100, "m", 0).problem is None) == is_answer


def test_calls_get_our_own_ids_and_unstorable_arguments_never_run():
    calls = [
        ProposedCall(tool="lookup", wire_id="x", arguments=each) for each in ({}, {"a": "\ud83d"}, {"a": "x" * 300_000})
    ]
    decision = decision_from(Reply(calls=calls), PACKET, 100, "m", 4)
    assert [(call.id, bool(call.problem)) for call in decision.calls] == [("c5", False), ("c6", True), ("c7", True)]
