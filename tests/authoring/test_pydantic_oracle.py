"""Generated types and signatures. Pydantic alone says what a tool must receive, and what its result must look like."""

import asyncio
import inspect
import json
from datetime import date
from decimal import Decimal
from enum import Enum
from typing import Annotated, Literal

import pydantic as p
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from typing_extensions import TypedDict

from surefoot import tool
from tests.authoring.support import Worker

QUICK = settings(
    derandomize=True,
    max_examples=60,
    phases=[Phase.generate],
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)


class Size(Enum):
    SMALL = "s"
    LARGE = "l"


numbers, words = st.integers(0, 9), st.sampled_from(["", "a", " B ", "7"])
days = st.sampled_from(["2026-01-02", "2030-12-31"])
LEAVES = [
    (int, numbers),
    (str, words),
    (bool, st.booleans()),
    (float, numbers | st.just(1.5)),
    (Decimal, st.sampled_from([3, "1.50"])),
    (date, days),
    (Size, st.sampled_from(["s", "l"])),
    (Literal["x", "y"], st.sampled_from(["x", "y"])),
    (int | str, numbers | words),
    (set[int], st.lists(numbers, max_size=3)),
    (Annotated[int, p.AfterValidator(lambda value: value * 100)], numbers),
    (Annotated[str, p.AfterValidator(str.strip)], words),
    (Annotated[date, p.BeforeValidator(lambda value: value)], days),
    (Annotated[int, p.BeforeValidator(lambda text: text.replace(",", ""))], st.sampled_from(["1,000", "5"])),
    (Annotated[int, p.WrapValidator(lambda value, handler: handler(value) + 1)], numbers),
    (Annotated[str, p.PlainValidator(lambda value: f"<{value}>")], words),
    (Annotated[int, p.PlainSerializer(lambda value: f"${value}")], numbers),
]
ALIASES = [
    lambda name: ({}, name),
    lambda name: ({"alias": name.upper()}, name.upper()),
    lambda name: ({"serialization_alias": f"{name}_out"}, name),
    lambda name: ({"validation_alias": p.AliasChoices(f"{name}1", f"{name}2")}, f"{name}2"),
    lambda name: ({"exclude": True}, name),
]
CONFIGS = [{}, {"extra": "allow"}, {"extra": "forbid"}, {"populate_by_name": True}, {"use_enum_values": True}]


@st.composite
def objects(draw, inner):
    kind = draw(st.sampled_from(["model", "model", "model", "dataclass", "typed dict"]))
    config, fields, required, optional = draw(st.sampled_from(CONFIGS)), {}, {}, {}
    for name in "abc"[: draw(st.integers(1, 3))]:
        annotation, values = draw(inner)
        options, key = draw(st.sampled_from(ALIASES))(name)
        default = (
            {} if kind == "typed dict" else draw(st.sampled_from([{}, {"default": None}, {"default_factory": list}]))
        )
        if default:
            annotation = annotation | None if "default" in default else list[annotation]
            values = values | st.none() if "default" in default else st.lists(values, max_size=2)
        fields[name] = annotation, p.Field(**options, **default)
        (optional if default else required)[key] = values
    if kind == "typed dict":
        made = TypedDict("Entry", {name: Annotated[field] for name, field in fields.items()})
    elif kind == "dataclass":
        namespace = {"__annotations__": {name: field[0] for name, field in fields.items()}}
        made = type("Record", (), namespace | {name: field[1] for name, field in fields.items()})
        made = p.dataclasses.dataclass(made, kw_only=True)
    else:
        extras = {
            "before": p.model_validator(mode="before")(lambda value: value),
            "count": p.computed_field(return_type=int)(property(lambda self: 1)),
        }
        chosen = {name: extras[name] for name in draw(st.sets(st.sampled_from(sorted(extras))))}
        made = p.create_model("Model", __config__=config, __validators__=chosen, **fields)
        optional |= {"more": numbers} if config.get("extra") == "allow" else {}
    return made, st.fixed_dictionaries(required, optional=optional)


def containers(inner):
    return (
        objects(inner)
        | inner.map(lambda each: (list[each[0]], st.lists(each[1], max_size=2)))
        | inner.map(lambda each: (dict[str, each[0]], st.dictionaries(words, each[1], max_size=2)))
    )


leaves = st.sampled_from(LEAVES)
types = leaves | objects(leaves) | containers(leaves | objects(leaves))


def described(value):
    """Everything that a tool could tell about the value, including which fields are set."""
    if hasattr(value, "__pydantic_fields__"):
        extra = getattr(value, "model_extra", None)
        return type(value), getattr(value, "model_fields_set", None), extra, described(vars(value))
    if isinstance(value, dict):
        return {key: described(item) for key, item in value.items()}
    return [described(item) for item in value] if isinstance(value, list) else (type(value), value)


@QUICK
@given(st.lists(types, min_size=1, max_size=2), st.data())
def test_tool_receives_what_pydantic_alone_would_give_it(tmp_path, kinds, data):
    received, sent, expected, parameters = [], {}, {}, []
    for name, (annotation, values) in zip(["json", "y"], kinds, strict=False):
        sent[name] = data.draw(values)
        expected[name] = p.TypeAdapter(annotation).validate_json(json.dumps(sent[name]))
        parameters.append(inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, annotation=annotation))

    def work(**arguments):
        received.append(arguments)

    limit = inspect.Parameter("limit", inspect.Parameter.KEYWORD_ONLY, annotation=float, default=5)
    work.__signature__ = inspect.Signature([*parameters, limit])
    worker = Worker(tool(work), tmp_path)

    async def check():
        stored = await worker.accept(sent)
        assert stored["limit"] == 5
        # An edit, a fallback, a re-read and a deploy all validate the stored form again.
        for same_call in (stored, sent | {"limit": 5}):
            assert json.dumps(await worker.accept(same_call)) == json.dumps(stored)
        assert (await worker.invoke("call", stored)).failure is None

    asyncio.run(check())
    assert described(received) == described([expected | {"limit": 5.0}])


@QUICK
@given(objects(leaves | objects(leaves)), st.booleans(), st.data())
def test_result_reaches_the_model_serialised_and_a_hook_as_it_was_returned(tmp_path, kind, in_list, data):
    model = p.create_model("Result", item=(kind[0], ...))
    value = model.model_validate_json(json.dumps({"item": data.draw(kind[1])}))
    annotation, value = (list[model], [value]) if in_list else (model, value)
    undone = []

    def work():
        return value

    work.__annotations__ = {"return": annotation}
    worker = Worker(tool(work), tmp_path)
    worker.tool.undo(lambda result: undone.append(result))
    report = asyncio.run(worker.call())
    assert report.failure is None
    assert report.result.value == p.TypeAdapter(annotation).dump_python(
        value, mode="json", by_alias=True, warnings=False
    )
    assert asyncio.run(worker.invoke("undo", {}, report.result)).failure is None
    assert described(undone) == described([value])
