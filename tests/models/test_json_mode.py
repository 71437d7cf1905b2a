import json
from datetime import date
from decimal import Decimal
from typing import Any, Literal

import jsonschema
import pytest
from pydantic import BaseModel, Field, create_model

from surefoot.core.model import Exchange, ToolSpec, Turn
from surefoot.models import ModelError
from tests.models.mock import Call, Raw, Say
from tests.models.packets import LOOKUP, PACKET, after, with_tools, with_turns

LLAMA = {"server": "llama.cpp"}
CALL = '{"reason":"To see it.","tool":"lookup","arguments":{"id":7}}'
ANSWER = '{"reason":"It says so.","answer":"Shipped."}'


@pytest.fixture(params=["openai-chat", "ollama"])
def api(request):
    return request.param


@pytest.fixture
def model(make, api):
    return make(api, json_mode=True)


def bound_by(body):
    return body["format"] if "format" in body else body["response_format"]["json_schema"]["schema"]


def properties(tools):
    return Raw({"chat_template_caps": {"supports_tools": tools}, "default_generation_settings": {"n_ctx": 8192}})


async def test_call_carries_its_reason_and_comes_back_as_plain_messages(server, model):
    server.script(Say(CALL), Say(ANSWER))
    reply = await model.complete(PACKET)
    assert reply.text == ""
    assert [(c.tool, c.arguments) for c in reply.calls] == [
        ("lookup", {"id": 7, "_decision": {"reason": "To see it."}})
    ]

    reply = await model.complete(after(PACKET, reply, "Be brief."))
    assert (reply.text, reply.reasoning, reply.calls) == ("Shipped.", "It says so.", [])
    first, second = (request.body for request in server.requests)
    assert "tools" not in second
    assert second["messages"] == [
        *first["messages"],
        {"role": "assistant", "content": CALL},
        {"role": "user", "content": 'Result of lookup: {"result":1}\n\nBe brief.'},
    ]


async def test_turns_of_a_native_model_are_shown_one_call_at_a_time(server, model):
    calls = [Exchange(id=f"c{n}", tool="lookup", arguments={"id": n}, content=str(n)) for n in (1, 2)]
    server.script(Say(ANSWER))
    await model.complete(with_turns(Turn(calls=calls), Turn(text="Shipped.", correction="Give evidence.")))
    assert [message["content"] for message in server.requests[0].body["messages"][2:]] == [
        '{"tool":"lookup","arguments":{"id":1}}',
        "Result of lookup: 1",
        '{"tool":"lookup","arguments":{"id":2}}',
        "Result of lookup: 2",
        '{"answer":"Shipped."}',
        "Give evidence.",
    ]


async def test_model_may_still_ask_for_confirmation(server, model):
    decision = {"reason": "Risky.", "tool": "lookup", "arguments": {"id": 7, "_decision": {"confirm": True}}}
    server.script(Say(json.dumps(decision)))
    (call,) = (await model.complete(PACKET)).calls
    jsonschema.validate(decision, bound_by(server.requests[0].body))
    assert call.arguments["_decision"] == {"confirm": True, "reason": "Risky."}


class Part(BaseModel):
    name: str
    parts: list["Part"] = []


class Order(BaseModel):
    amount: Decimal = Field(description="In dollars.")
    code: str = Field(pattern=r"\d+", max_length=5000)
    speed: Literal["slow", "fast"] = "slow"
    part: Part
    place: tuple[int, str]
    counts: dict[str, int] = {}
    due: date | None = None
    note: Any = None


ORDER = ToolSpec(name="shop.order", description="Order a part.\n\nIt is final.", parameters=Order.model_json_schema())
_OTHER_PART = create_model("Repair", part=(create_model("Part", serial=(int, ...)), ...))
REPAIR = ToolSpec(name="repair", description="", parameters=_OTHER_PART.model_json_schema())


async def test_tools_are_described_in_few_words(server, model):
    server.script(Say(ANSWER))
    await model.complete(with_tools(LOOKUP, ORDER))
    instructions = server.requests[0].body["messages"][0]["content"]
    assert instructions.startswith(PACKET.instructions)
    assert [line for line in instructions.splitlines() if line.startswith("- ")] == [
        "- lookup {id: integer}: Look up one order.",
        r"- shop.order {amount: number|string (In dollars.), code: string (Matches \d+), "
        'speed?: "slow"|"fast" = "slow", part: Part {name: string, parts?: [Part, ...] = []}, '
        "place: [integer, string], counts?: {[key]: integer} = {}, due?: string date|null, note?: any}: "
        "Order a part. It is final.",
    ]


async def test_schema_allows_one_call_of_a_listed_tool_or_an_answer(server, model):
    server.script(Say(ANSWER))
    await model.complete(with_tools(LOOKUP, ORDER, REPAIR))
    schema = bound_by(server.requests[0].body)
    jsonschema.Draft202012Validator.check_schema(schema)

    def allowed(**decision):
        return jsonschema.Draft202012Validator(schema).is_valid({"reason": "Because."} | decision)

    order = {"amount": "1.50", "code": "7", "part": {"name": "a", "parts": [{"name": "b"}]}, "place": [1, "x"]}
    assert allowed(answer="Shipped.")
    assert allowed(tool="shop.order", arguments=order | {"counts": {"a": 1}, "note": [1], "due": None})
    assert allowed(tool="repair", arguments={"part": {"serial": 1}})
    assert not allowed(tool="repair", arguments={"part": {"name": "a"}})
    assert not allowed(tool="shop.order", arguments=order | {"speed": "warp"})
    assert not allowed(tool="lookup", arguments={})
    assert not allowed(tool="lookup", arguments={"id": 7, "invented": 1})
    assert not allowed(tool="serach", arguments={"id": 7})
    assert not allowed(tool="lookup", arguments={"id": 7}, answer="Shipped.")


async def test_schema_holds_nothing_that_a_grammar_cannot_compile(server, model):
    odd = {"far": {"$ref": "elsewhere.json"}, "never": {"not": {}}, "many": {"type": "array", "maxItems": 10**6}}
    server.script(Say(ANSWER))
    await model.complete(
        with_tools(ORDER, REPAIR, ToolSpec(name="odd", description="", parameters={"properties": odd}))
    )
    schema = bound_by(server.requests[0].body)
    written = json.dumps(schema)
    assert written.count('"$defs"') == 1
    assert "$defs" in schema
    assert not [word for word in ("pattern", "5000", "1000000", "elsewhere", '"not"', "title") if word in written]


@pytest.mark.parametrize(
    "say",
    [
        Say(CALL[:-3]),
        Say(CALL, cut_off=True),
        Say("I will look it up."),
        Say(f"[{CALL}]"),
        Say('{"reason":"Hm."}'),
        Say('{"tool":"lookup","arguments":{},"answer":"Shipped."}'),
        Say('{"tool":"lookup","tool":"refund","arguments":{}}'),
        Say('{"tool":"lookup","parameters":{"id":7}}'),
        Say("[" * 100_000),
    ],
)
async def test_what_is_no_decision_is_neither_run_nor_shown_again(server, model, say):
    server.script(say)
    reply = await model.complete(PACKET)
    assert (reply.text, reply.calls) == ("", [])
    assert reply.problem


async def test_ambiguous_arguments_never_run(server, model):
    server.script(Say('{"reason":"Hm.","tool":"lookup","arguments":{"id":1,"id":2}}'))
    (call,) = (await model.complete(PACKET)).calls
    assert (call.arguments, "same key twice" in call.problem) == ({}, True)


@pytest.mark.parametrize(
    ("text", "answer"),
    [
        (f"```json\n{ANSWER}\n```", "Shipped."),
        (f"<think>Hm.</think>{ANSWER}", "Shipped."),
        ('{"reason":"","answer":"Write </think> last."}', "Write </think> last."),
        ('{"tool":null,"answer":{"days":2}}', '{"days":2}'),
        (r'{"reason":"\ud83d","answer":"a\ud83d"}', "a\ufffd"),
        ("", ""),
    ],
)
async def test_answer_is_read_from_a_server_that_binds_loosely(server, model, text, answer):
    server.script(Say(text))
    reply = await model.complete(PACKET)
    assert (reply.text, reply.problem) == (answer, None)


async def test_output_is_capped_since_a_grammar_lets_a_model_ramble(server, model):
    server.script(Say(ANSWER))
    await model.complete(PACKET)
    body = server.requests[0].body
    assert (body.get("max_tokens") or body["options"]["num_predict"]) == 2048


async def test_packet_with_no_tools_is_answered_in_plain_text(server, model):
    server.script(Say("Shipped."))
    assert (await model.complete(with_tools())).text == "Shipped."


async def test_server_that_refuses_tools_gets_json_mode_from_then_on(server, make, api):
    model = make(api)
    server.script(Raw({"error": "registry.ollama.ai/library/m does not support tools"}, 400), Say(CALL), Say(ANSWER))
    reply = await model.complete(PACKET)
    assert reply.calls[0].tool == "lookup"
    assert (await model.complete(after(PACKET, reply))).text == "Shipped."
    assert ["tools" in request.body for request in server.requests] == [True, False, False]


async def test_json_mode_that_is_turned_off_stays_off(server, make, api):
    server.script(Raw({"error": "m does not support tools"}, 400))
    with pytest.raises(ModelError, match="does not support tools"):
        await make(api, json_mode=False).complete(PACKET)
    assert len(server.requests) == 1


@pytest.mark.parametrize("first", [Say("I cannot see orders.", headers=LLAMA), Raw({"error": "Bad role"}, 500, LLAMA)])
async def test_reply_of_a_llama_server_that_dropped_the_tools_is_no_answer(server, make, first):
    model = make("openai-chat")
    server.script(first, properties(tools=False), Say(CALL, headers=LLAMA), Say(ANSWER, headers=LLAMA))
    reply = await model.complete(PACKET)
    assert (reply.text, reply.calls[0].tool, model.window) == ("", "lookup", 8192)
    await model.complete(after(PACKET, reply))
    chat = "/v1/chat/completions"
    assert [request.path for request in server.requests] == [chat, "/props?model=m", chat, chat]


@pytest.mark.parametrize("described", [properties(tools=True), Raw({}), Raw(b"Not Found", 404)])
async def test_llama_server_keeps_native_tools_unless_it_says_it_has_none(server, make, described):
    server.script(Say("Shipped.", headers=LLAMA), described)
    assert (await make("openai-chat").complete(PACKET)).text == "Shipped."
    assert len(server.requests) == 2


async def test_text_is_no_answer_while_llama_server_cannot_say_whether_it_saw_the_tools(server, make):
    server.script(Say("I cannot see orders.", headers=LLAMA), Raw({"error": "Loading model"}, 503))
    with pytest.raises(ModelError, match="Loading model") as caught:
        await make("openai-chat").complete(PACKET)
    assert caught.value.kind == "retry"


@pytest.mark.parametrize("say", [Say("Shipped."), Say(calls=[Call("lookup", {"id": 7})], headers=LLAMA)])
async def test_no_extra_request_is_made_without_cause(server, make, api, say):
    server.script(say)
    await make(api).complete(PACKET)
    assert len(server.requests) == 1


async def test_variable_turns_json_mode_on_where_there_is_one(server, make, api, monkeypatch):
    monkeypatch.setenv("SUREFOOT_JSON_MODE", "on")
    server.default = Say(ANSWER)
    for model in (make(api), make(api, json_mode=False), make("anthropic"), make("openai")):
        await model.complete(PACKET)
    assert ["tools" in request.body for request in server.requests] == [False, True, True, True]
