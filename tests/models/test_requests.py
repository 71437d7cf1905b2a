import json
from decimal import Decimal

import pytest
from pydantic import BaseModel

from surefoot.core.model import Exchange, Packet, ToolSpec, Turn
from surefoot.models import OpenAIChat
from surefoot.models.endpoints import resolve
from surefoot.models.options import ModelOptions
from tests.models.mock import Call, Raw, Say
from tests.models.packets import DECISION, LOOKUP, PACKET, after, with_tools, with_turns
from tests.models.vendors import calls_and_results, check_request, messages_of, tools_of


def exchange(id_, wire_id="", tool="lookup", **arguments):
    return Exchange(id=id_, wire_id=wire_id, tool=tool, arguments=arguments, content=f"result of {id_}")


async def sent(server, model, packet):
    server.script(Say("Done."))
    await model.complete(packet)
    return server.requests[-1].body


async def test_packet_is_told_in_order(server, model):
    turn = Turn(text="Looking.", calls=[exchange("c1", "a", id=1), exchange("c2", "b", id=2)], correction="Slow down.")
    body = await sent(server, model, with_turns(turn))
    story = json.dumps(messages_of(body))
    places = [story.index(words) for words in (PACKET.task, "Looking.", "result of c1", "result of c2", "Slow down.")]
    assert places == sorted(places)
    assert messages_of(body)[-1]["role"] == "user"
    assert PACKET.instructions in json.dumps(body)


async def test_requests_only_grow_at_their_end(server, model, extensions):
    extensions.add("reasoning_content")
    packet = PACKET
    for say, correction in [
        (Say(calls=[Call("lookup", {"id": 1}), Call("no such", {})], thinking="First."), ""),
        (Say("And again.", [Call("lookup", {"id": 2})], thinking="Second."), "You repeat yourself."),
        (Say("It has shipped."), "Give evidence."),
        (Say("It has shipped; see c1."), ""),
    ]:
        server.script(say)
        packet = after(packet, await model.complete(packet), correction)

    for earlier, later in zip(server.requests, server.requests[1:], strict=False):
        before, now = messages_of(earlier.body), messages_of(later.body)
        key = "input" if "input" in later.body else "messages"
        assert len(now) > len(before)
        assert json.dumps(later.body | {key: now[: len(before)]}) == json.dumps(earlier.body)


async def test_anthropic_is_asked_to_cache_the_instructions_and_the_messages(server, make):
    body = await sent(server, make("anthropic"), PACKET)
    assert body["cache_control"] == body["system"][0]["cache_control"] == {"type": "ephemeral"}


async def test_anthropic_is_told_which_results_are_errors(server, make):
    failed = exchange("c2").model_copy(update={"error": "not_found"})
    body = await sent(server, make("anthropic"), with_turns(Turn(calls=[exchange("c1"), failed])))
    assert [block.get("is_error") for block in body["messages"][-1]["content"]] == [None, True]


@pytest.mark.parametrize("api", ["openai", "openai-chat", "anthropic"])
async def test_wire_ids_are_unique_and_paired(server, model, api):
    first = Turn(calls=[exchange("c1", "same"), exchange("c2", "same"), exchange("c3", ""), exchange("c4", "c5")])
    second = Turn(calls=[exchange("c5", "same"), exchange("c6", "a b\n"), exchange("c7", "x" * 200)])
    calls, results = calls_and_results(api, await sent(server, model, with_turns(first, second)))
    ids = [call["id"] for call in calls]
    assert ids[:4] + ids[5:] == ["same", "c2", "c3", "c5", "c6", "c7"]
    assert len(set(ids)) == 7
    assert results == [{"id": id_, "content": f"result of c{n}"} for n, id_ in enumerate(ids, start=1)]


async def test_empty_turns_are_not_sent_back(server, model):
    body = await sent(server, model, with_turns(Turn(), Turn(text=" \n", correction="Say something.")))
    assert "assistant" not in [message["role"] for message in messages_of(body)]
    assert "Say something." in json.dumps(messages_of(body)[-1])


async def test_chat_templates_never_get_two_user_messages_in_a_row(server, make):
    body = await sent(server, make("openai-chat"), with_turns(Turn(correction="One."), Turn(correction="Two.")))
    assert body["messages"][1:] == [{"role": "user", "content": f"{PACKET.task}\n\nOne.\n\nTwo."}]


async def test_request_never_ends_with_the_models_own_words(server, model):
    body = await sent(server, model, with_turns(Turn(text="It has shipped.")))
    assert [message["role"] for message in messages_of(body)[-2:]] == ["assistant", "user"]


async def test_bare_packet_sends_nothing_empty(server, model):
    body = await sent(server, model, Packet(instructions="", task=" "))
    assert not {"tools", "system", "instructions"} & body.keys()
    assert [message["role"] for message in messages_of(body)] == ["user"]
    assert "Begin." in json.dumps(body)


@pytest.mark.parametrize(
    ("url", "cap", "no_text"),
    [
        ("https://api.openai.com/v1", "max_completion_tokens", None),
        ("https://eu.api.openai.com/v1", "max_completion_tokens", None),
        ("https://ours.openai.azure.com/openai/v1", "max_completion_tokens", None),
        ("https://api.deepseek.com", "max_tokens", ""),
        ("http://localhost:8000/v1", "max_tokens", ""),
    ],
)
def test_output_cap_and_missing_text_are_spelled_by_endpoint(url, cap, no_text):
    model = OpenAIChat("m")
    endpoint = resolve(model._vendor, url, "key")
    body = model._build_request(
        model._prompt(with_turns(Turn(calls=[exchange("c1")])), endpoint, ModelOptions(max_output_tokens=50))
    )
    check_request("openai-chat", body)
    assert {name: value for name, value in body.items() if name.startswith("max_")} == {cap: 50}
    assert body["messages"][2]["content"] == no_text


async def test_output_cap_in_the_extra_body_is_the_only_one(server, make):
    model = make("openai-chat", max_output_tokens=50, extra_body={"max_completion_tokens": 60})
    body = await sent(server, model, PACKET)
    assert (body["max_completion_tokens"], "max_tokens" in body) == (60, False)


async def test_output_cap_reaches_every_api(server, make, api):
    body = await sent(server, make(api, max_output_tokens=50), PACKET)
    field = {"openai": "max_output_tokens", "ollama": "num_predict"}.get(api, "max_tokens")
    assert body.get("options", body)[field] == 50


async def test_extra_body_joins_the_options_that_ollama_is_sent(server, make):
    model = make("ollama", window=8192, extra_body={"think": False, "options": {"temperature": 0.0}})
    body = await sent(server, model, PACKET)
    assert (body["think"], body["options"]) == (False, {"num_ctx": 8192, "temperature": 0.0})


async def test_illegal_names_are_mapped_there_and_back(server, model, api):
    names = ["crm.find", "crm/find", "crm_find", "x" * 70, "x" * 71, "查询"]
    packet = with_tools(*(LOOKUP.model_copy(update={"name": name}) for name in names))
    server.script(lambda request: Say(calls=[Call(tool["name"]) for tool in tools_of(api, request.body)]))
    reply = await model.complete(packet)
    assert [call.tool for call in reply.calls] == names

    body = await sent(server, model, after(packet, reply))
    offered = [tool["name"] for tool in tools_of(api, body)]
    assert [call["name"] for call in calls_and_results(api, body)[0]] == offered
    assert offered[2] == "crm_find"


async def test_tool_named_like_anothers_wire_name_keeps_its_own(server, model, api):
    dotted = LOOKUP.model_copy(update={"name": "crm.find"})
    taken = tools_of(api, await sent(server, model, with_tools(dotted)))[0]["name"]
    server.script(lambda request: Say(calls=[Call(tool["name"]) for tool in tools_of(api, request.body)]))
    reply = await model.complete(with_tools(dotted, LOOKUP.model_copy(update={"name": taken})))
    assert [call.tool for call in reply.calls] == ["crm.find", taken]


async def test_earlier_calls_of_no_real_tool_still_make_a_valid_request(server, model, api):
    calls = [exchange(f"c{n}", tool=name) for n, name in enumerate(["serach", "", "rm -rf /", "y" * 500])]
    body = await sent(server, model, with_turns(Turn(calls=calls)))
    check_request(api, body)
    assert len(calls_and_results(api, body)[1]) == 4


async def test_text_that_is_not_unicode_is_still_sent_as_valid_json(server, model, api):
    call = Exchange(id="c1", tool="lookup", arguments={"id": float("nan")}, content="ok \ud83d \0")
    calls, results = calls_and_results(api, await sent(server, model, with_turns(Turn(calls=[call]))))
    assert results[0]["content"] == "ok \ufffd \ufffd"
    assert calls[0]["arguments"] in ('{"id":null}', {"id": None})


class Node(BaseModel):
    amount: Decimal
    children: list["Node"] = []


async def schema_on_wire(server, model, api, parameters):
    packet = with_tools(ToolSpec(name="t", description="", parameters=parameters))
    untouched = packet.model_dump_json()
    body = await sent(server, model, packet)
    assert packet.model_dump_json() == untouched
    return tools_of(api, body)[0]["schema"]


@pytest.mark.parametrize("parameters", [{}, {"type": "object"}])
async def test_bare_schema_gains_properties(server, model, api, parameters):
    schema = await schema_on_wire(server, model, api, parameters)
    assert (schema["type"], schema["properties"]) == ("object", {})


async def test_arrays_gain_items_and_data_is_not_mistaken_for_schema(server, model, api):
    properties = {
        "items": {"anyOf": [{"type": "array"}, {"type": "null"}]},
        "pattern": {"type": "object", "default": {"type": "array"}},
        "anything": True,
    }
    schema = await schema_on_wire(server, model, api, {"type": "object", "properties": properties})
    assert schema["properties"] == {
        "items": {"anyOf": [{"type": "array", "items": {}}, {"type": "null"}]},
        "pattern": {"type": "object", "default": {"type": "array"}},
        "anything": {},
    }


async def test_patterns_that_break_grammars_leave_the_schema(server, model, api):
    patterns = {"plain": "^[A-Z]{2}$", "digits": r"\d+", "decimal": r"^(?!^[-+.]*$)[+-]?0*\d*\.?\d*$"}
    properties = {name: {"type": "string", "pattern": pattern} for name, pattern in patterns.items()}
    schema = await schema_on_wire(server, model, api, {"type": "object", "properties": properties})
    assert schema["properties"] == {
        "plain": {"type": "string", "pattern": "^[A-Z]{2}$"},
        "digits": {"type": "string", "description": r"Matches \d+"},
        "decimal": {"type": "string"},
    }


async def test_top_level_reference_or_union_becomes_an_object(server, model, api):
    schema = await schema_on_wire(
        server, model, api, Node.model_json_schema() | {"properties": {"_decision": DECISION}}
    )
    assert (schema["type"], schema["required"], "$ref" in schema) == ("object", ["amount"], False)
    assert list(schema["properties"]) == ["amount", "children", "_decision"]
    assert schema["properties"]["_decision"] == DECISION

    either = [{"properties": {name: {"type": "string"}}, "required": [name]} for name in ("id", "email")]
    schema = await schema_on_wire(server, model, api, {"oneOf": either})
    assert schema == {"type": "object", "properties": {"id": {"type": "string"}, "email": {"type": "string"}}}


async def test_ollama_gets_no_references(server, make):
    schema = await schema_on_wire(server, make("ollama"), "ollama", Node.model_json_schema())
    assert "$ref" not in json.dumps(schema)
    assert "amount" in schema["properties"]["children"]["items"]["properties"]


async def test_reasoning_goes_back_to_its_own_endpoint_after_a_restart(server, make, api, extensions):
    extensions.add("reasoning_content")
    say = Say("Looking.", [Call("lookup", {"id": 7})], thinking=" Private thought.\n")
    server.script(say)
    reply = await make(api).complete(PACKET)
    assert (reply.text, reply.reasoning) == ("Looking.", "Private thought.")

    messages = messages_of(await sent(server, make(api), after(PACKET, reply)))
    given = say.body(api)
    if api == "openai":
        assert messages[1:3] == given["output"][:2]
        assert messages[3]["id"] == "fc_0"
    elif api == "anthropic":
        assert messages[1]["content"] == given["content"]
    else:
        assert messages[2]["thinking" if api == "ollama" else "reasoning_content"] == say.thinking


async def test_reasoning_goes_to_no_other_model_or_server(server, make, api):
    server.script(Say("Looking.", [Call("lookup", {"id": 7})], thinking="Private thought."))
    packet = after(PACKET, await make(api).complete(PACKET))
    moved = server.url.replace("/v1", "/elsewhere/v1")
    for other in (make(api, "other"), make(api, base_url=moved), make("ollama" if api != "ollama" else "openai")):
        story = json.dumps(await sent(server, other, packet))
        assert "Looking." in story
        assert "Private thought." not in story


async def test_signed_thinking_is_dropped_once_what_came_before_it_has_changed(server, make):
    model = make("anthropic")
    server.script(Say(calls=[Call("lookup", {"id": 1})], thinking="Before the edit."))
    edited = after(PACKET, await model.complete(PACKET)).model_copy(update={"instructions": "New instructions."})
    server.script(Say(calls=[Call("lookup", {"id": 2}, "call_2")], thinking="After the edit."))
    story = json.dumps(await sent(server, model, after(edited, await model.complete(edited))))
    assert "Before the edit." not in story
    assert "After the edit." in story


async def test_thought_signatures_stay_with_their_calls(server, make, extensions):
    extensions.update({"extra_content", "reasoning_details"})
    body = Say(calls=[Call("lookup", {"id": 1}, "a"), Call("lookup", {"id": 2}, "b")]).body("openai-chat")
    given = body["choices"][0]["message"]
    given["tool_calls"][1]["extra_content"] = {"google": {"thought_signature": "sealed"}}
    given |= {"reasoning": "Plain.", "reasoning_details": [{"type": "reasoning.encrypted", "data": "sealed"}]}
    server.script(Raw(body))
    model = make("openai-chat")
    message = (await sent(server, model, after(PACKET, await model.complete(PACKET))))["messages"][2]
    assert [call.get("extra_content") for call in message["tool_calls"]] == [
        None,
        given["tool_calls"][1]["extra_content"],
    ]
    assert message["reasoning_details"] == given["reasoning_details"]
    assert "reasoning" not in message


async def test_reasoning_that_led_to_nothing_is_not_sent_back(server, model):
    server.script(Say(thinking="Private thought.", cut_off=True))
    reply = await model.complete(PACKET)
    assert "Private thought." not in json.dumps(await sent(server, model, after(PACKET, reply, reply.problem)))


async def test_responses_api_keeps_phases_and_stores_nothing(server, make):
    body = Say("It has shipped.").body("openai")
    aside = Say("Let me think.").body("openai")["output"][0] | {"id": "msg_0", "phase": "commentary"}
    body["output"] = [aside, body["output"][0] | {"phase": "final_answer"}]
    server.script(Raw(body))
    model = make("openai")
    reply = await model.complete(PACKET)
    assert reply.text == "It has shipped."

    request = await sent(server, model, after(PACKET, reply, "Give evidence."))
    assert request["input"][1:3] == body["output"]
    assert (request["store"], request["tools"][0]["strict"]) == (False, False)
