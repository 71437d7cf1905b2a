"""Arguments against a JSON Schema, and conditions on a reply."""

import pytest

from surefoot import DefinitionError
from surefoot.activities.values.arguments import accept
from surefoot.authoring.schema_signatures import InvalidArguments, SchemaSignature
from surefoot.mcp.replies import value_of
from surefoot.mcp.settings import Condition
from surefoot.mcp.templates import holds, render

LINE = {"type": "object", "properties": {"count": {"type": "integer", "minimum": 1, "default": 1}}}
ORDER = {
    "$schema": "http://json-schema.org/draft-07/schema#",
    "type": "object",
    "definitions": {"Line": LINE},
    "properties": {
        "id": {"type": "string", "pattern": r"^\p{N}+$"},
        "lines": {"type": "array", "items": {"$ref": "#/definitions/Line"}},
        "note": {"type": "string", "default": None},
        "rush": {"type": "boolean", "default": False},
        "labels": {"type": "object"},
    },
    "required": ["id"],
}


def test_lossless_conversions_are_made_and_only_top_level_defaults_filled_in():
    given = {"id": 7, "lines": [{"count": "2"}, {}], "labels": {"any": 1}}
    meant = {"id": "7", "lines": [{"count": 2}, {}], "labels": {"any": 1}, "rush": False}
    assert accept(SchemaSignature("Tool", "", ORDER), given) == meant


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({}, "'id' is a required property"),
        ({"id": "7", "force": True}, "force: there is no such field"),
        ({"id": "7", "lines": [{"cont": 2}]}, "lines.0.cont: there is no such field"),
        ({"id": "7", "lines": [{"count": 0}]}, "lines.0.count: 0 is less than"),
        ({"id": "7", "lines": [{"count": True}]}, "not of type 'integer'"),
        ({"id": "7", "rush": "yes"}, "not of type 'boolean'"),
    ],
)
def test_guesses_and_unknown_arguments_are_refused(given, message):
    with pytest.raises(InvalidArguments, match=message):
        accept(SchemaSignature("Tool", "", ORDER), given)


@pytest.mark.parametrize(
    ("field", "message"), [({"$ref": "other.json#/Line"}, "never fetched"), ({"type": "text"}, "not valid")]
)
def test_unusable_schema_is_refused(field, message):
    with pytest.raises(DefinitionError, match=message):
        SchemaSignature("Tool", "", {"properties": {"default": field}})


def test_plain_value_that_a_server_wrapped_is_unwrapped():
    from mcp.types import CallToolResult

    reply = CallToolResult(content=[], structured_content={"result": 3})
    assert value_of(reply, {"properties": {"result": {"type": "integer"}}}) == 3
    assert value_of(reply, {"properties": {"result": {}, "warning": {}}}) == {"result": 3}


def test_reference_keeps_its_type_unless_within_a_text():
    known = {"arguments": {"n": 7}, "result": {"ids": ["a"]}}
    assert render(["$arguments.n", "$$$arguments.n for $result.ids.0."], known) == [7, "$7 for a."]


@pytest.mark.parametrize(
    ("condition", "value", "error", "expected"),
    [
        ({"contains": "paid"}, {"status": "unpaid"}, None, False),
        ({"contains": "branch fix"}, "On branch fix-2", None, False),
        ({"contains": "branch fix"}, "On branch fix.", None, True),
        ({"contains": "paid"}, None, "Cannot tell if it is paid", False),
        ({"fields": {"a.total": "1.50"}}, {"a": {"total": 1.5}}, None, True),
        ({"fields": {"done": True}}, {"done": 1}, None, False),
        ({"fields": {"owner": None}}, {}, None, False),
        ({"equals": []}, [], None, True),
        ({"error": "No such payment"}, None, "The database is down", False),
        ({"error": "No such payment"}, "No such payment", None, False),
    ],
)
def test_condition_holds_only_when_it_is_sure(condition, value, error, expected):
    assert holds(Condition(**condition), value, error, {}) is expected
