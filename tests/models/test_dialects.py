"""Schemas of older drafts and other dialects keep their meaning as draft 2020-12."""

import copy

import pytest
from jsonschema import Draft202012Validator

from surefoot.authoring.schema_signatures import InvalidArguments, SchemaSignature
from surefoot.core.masking import secret_paths
from surefoot.core.schema_dialects import as_draft_2020
from surefoot.core.schema_refs import ref_to, resolve_ref
from surefoot.models import ToolSpec
from tests.models.mock import Say
from tests.models.packets import with_tools
from tests.models.vendors import tools_of

DRAFT_4 = "http://json-schema.org/draft-04/schema#"


def field(schema, **root):
    return {"type": "object", "properties": {"x": schema}} | root


# Each has a schema, a value of `x` that fits it, and a value that does not.
DIALECTS = {
    "exclusive bound": (field({"type": "number", "minimum": 0, "exclusiveMinimum": True}), 1, 0),
    "inclusive bound": (field({"type": "number", "maximum": 5, "exclusiveMaximum": False}), 5, 6),
    "tuple": (field({"type": "array", "items": [{"type": "string"}], "additionalItems": False}), ["a"], ["a", "b"]),
    "required flag": (field({"properties": {"y": {"type": "any", "required": True}}}), {"y": 1}, {}),
    "dependencies": (field({"dependencies": {"a": ["b"], "b": {"required": ["c"]}}}), {"b": 1, "c": 1}, {"b": 1}),
    "nullable": (field({"type": "string", "enum": ["a"], "nullable": True}), None, "b"),
    "nullable reference": (
        field({"$ref": "#/definitions/N", "nullable": True}, definitions={"N": {"type": "integer"}}),
        None,
        "a",
    ),
    "components": (
        field({"$ref": "#/components/schemas/N"}, components={"schemas": {"N": {"type": "int", "nullable": True}}}),
        None,
        "a",
    ),
    "anchor": (field({"$ref": "#n"}, definitions={"N": {"id": "#n", "type": "integer"}}), 1, "a"),
    "beside a reference": (
        field(
            {"$ref": "#/definitions/N", "maximum": 0}, definitions={"N": {"type": "integer"}}, **{"$schema": DRAFT_4}
        ),
        1,
        "a",
    ),
    "gemini": (field({"type": "ARRAY", "items": {"type": "STRING"}, "minItems": "1"}, type="OBJECT"), ["a"], []),
    "unset keywords": (field({"type": "string", "enum": None, "description": None}, required=None), "a", 1),
}


@pytest.mark.parametrize(("schema", "good", "bad"), DIALECTS.values(), ids=DIALECTS)
def test_schema_keeps_its_meaning(schema, good, bad):
    untouched = copy.deepcopy(schema)
    converted = as_draft_2020(schema)
    Draft202012Validator.check_schema(converted)
    assert [Draft202012Validator(converted).is_valid({"x": value}) for value in (good, bad)] == [True, False]
    assert (schema, as_draft_2020(converted)) == (untouched, converted)


@pytest.mark.parametrize(("schema", "good", "bad"), DIALECTS.values(), ids=DIALECTS)
def test_tool_with_such_a_schema_is_usable_and_checks_its_arguments(schema, good, bad):
    signature = SchemaSignature("Tool", "", schema)
    assert signature.complete({"x": good}) == {"x": good}
    with pytest.raises(InvalidArguments):
        signature.complete({"x": bad})


def test_valid_schema_stays_in_the_card_as_it_was_written():
    schema = field({"$ref": "#/definitions/N"}, definitions={"N": {"type": "integer", "nullable": True}})
    assert SchemaSignature("Tool", "", schema).parameters == schema | {"additionalProperties": False}


def test_property_that_is_named_like_a_keyword_is_left_alone():
    names = ("id", "nullable", "definitions", "required", "type", "dependencies", "extends")
    schema = {"properties": {name: {"default": {"nullable": True, "id": None}} for name in names}}
    assert as_draft_2020(schema) == schema


async def test_every_api_is_sent_draft_2020(server, model, api):
    tools = [ToolSpec(name=f"t{n}", description="", parameters=case[0]) for n, case in enumerate(DIALECTS.values())]
    server.script(Say("Done."))
    await model.complete(with_tools(*tools))
    for tool, (_, good, _) in zip(tools_of(api, server.requests[0].body), DIALECTS.values(), strict=True):
        Draft202012Validator.check_schema(tool["schema"])
        Draft202012Validator(tool["schema"]).validate({"x": good})


def test_reference_is_followed_through_escapes_and_lists_but_never_out_of_the_schema():
    secret, reference = {"type": "string", "writeOnly": True}, ref_to(["$defs", "a/b ~c", "anyOf", "0"])
    schema = field({"$ref": reference}, **{"$defs": {"a/b ~c": {"anyOf": [secret]}}})
    assert resolve_ref(schema, reference) is secret
    assert secret_paths(schema) == [["x"]]
    assert [resolve_ref(schema, stray) for stray in ("#/$defs/none", "other.json#/type", "#anchor", "")] == [None] * 4
