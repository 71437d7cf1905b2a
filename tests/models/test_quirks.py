"""Servers that demand more than their API does, as one model takes over a run from another."""

import json
import re

import pytest

from surefoot.models import Exchange, ModelError, ToolSpec, Turn
from tests.models.mock import Call, Raw, Say
from tests.models.packets import PACKET, after, with_tools, with_turns
from tests.models.vendors import calls_and_results, messages_of, tools_of

RESULT = Exchange(id="c1", wire_id="toolu_01", tool="lookup", arguments={"id": 7}, content="Shipped.")
TAKEN_OVER = with_turns(Turn(calls=[RESULT], messages=["Hurry."]), Turn(text="It has shipped.", messages=["When?"]))


def refusal(message):
    return Raw({"error": {"message": message}}, 400)


def replies(request):
    return [message for message in messages_of(request.body) if message.get("role") == "assistant"]


def calls(request):
    return [call for message in replies(request) for call in message.get("tool_calls", [])]


def deepseek(request):
    if all(message.get("reasoning_content") for message in replies(request)):
        return Say("Done.")
    return refusal("The `reasoning_content` in the thinking mode must be passed back to the API.")


def gemini(request):
    signature = {"google": {"thought_signature": "skip_thought_signature_validator"}}
    if all(call.get("extra_content") == signature for call in calls(request)):
        return Say("Done.")
    return refusal("Function call is missing a thought_signature in functionCall parts.")


def mistral(request):
    if all(re.fullmatch("[a-zA-Z0-9]{9}", call["id"]) for call in calls(request)):
        return Say("Done.")
    return refusal("Tool call id was toolu_01 but must be a-z, A-Z, 0-9, with a length of 9.")


@pytest.mark.parametrize("strict", [deepseek, gemini, mistral])
@pytest.mark.parametrize("named", [True, False])
async def test_other_models_turns_get_what_the_server_wants(server, make, extensions, strict, named):
    extensions.update({"reasoning_content", "extra_content"})
    server.default = strict
    model = make("openai-chat", f"{strict.__name__}-pro" if named else "alias")
    assert [(await model.complete(TAKEN_OVER)).text for _ in range(2)] == ["Done.", "Done."]
    assert len(server.requests) == (2 if named else 3), "An alias costs one refused request, once."


@pytest.mark.parametrize(("api", "block"), [("anthropic", '"thinking"'), ("openai", '"reasoning_text"')])
async def test_reasoning_is_stood_in_for_in_the_other_apis_too(server, make, api, block):
    server.script(refusal("The `content[].thinking` in the thinking mode must be passed back to the API."), Say("Ok."))
    await make(api).complete(TAKEN_OVER)
    assert [json.dumps(request.body).count(f'"type": {block}') for request in server.requests] == [0, 2]


async def test_placeholder_is_dropped_for_a_host_that_refuses_it(server, make, extensions):
    extensions.add("reasoning_content")
    server.script(refusal("'messages.2': property 'reasoning_content' is unsupported"), Say("Done."))
    await make("openai-chat", "deepseek-distill").complete(TAKEN_OVER)
    assert ["reasoning_content" in json.dumps(request.body) for request in server.requests] == [True, False]


async def test_server_that_is_never_satisfied_is_not_asked_for_ever(server, make, extensions):
    extensions.add("reasoning_content")
    server.default = refusal("Missing `reasoning_content` field in the assistant message.")
    with pytest.raises(ModelError) as caught:
        await make("openai-chat").complete(TAKEN_OVER)
    assert (caught.value.kind, len(server.requests)) == ("fatal", 2)


@pytest.mark.parametrize(
    ("api", "json_mode"), [("openai-chat", False), ("openai-chat", True), ("ollama", False), ("anthropic", None)]
)
async def test_roles_alternate_and_no_message_is_lost(server, make, api, json_mode):
    turns = [Turn(correction="First."), *TAKEN_OVER.turns, Turn(correction="Empty."), Turn(messages=["Last."])]
    server.script(Say("Done."))
    await make(api, json_mode=json_mode).complete(with_turns(*turns))
    messages = messages_of(server.requests[0].body)
    roles = "".join(message["role"][0] for message in messages)
    assert re.fullmatch("s?u((at+)*au)+", roles), roles
    assert all(words in json.dumps(messages) for words in ("First.", "Hurry.", "When?", "Empty.", "Last."))


ODD = ["größe", "$filter", "ids[]", "ids()", "two words", "x" * 65]
SEARCH = ToolSpec(
    name="search",
    description="",
    parameters={
        "type": "object",
        "properties": {name: {"type": "string"} for name in ODD}
        | {"rows": {"type": "array", "items": {"properties": {"größe": {"$ref": "#/properties/gr%C3%B6%C3%9Fe"}}}}},
        "required": ["$filter"],
    },
)


@pytest.mark.parametrize(("api", "name"), [("anthropic", "m"), ("openai-chat", "anthropic/claude-sonnet-5")])
async def test_property_names_that_claude_refuses_are_mapped_there_and_back(server, make, api, name):
    def fill_in(request):
        names = list(tools_of(api, request.body)[0]["schema"]["properties"])[:-1]
        return Say(calls=[Call("search", dict(zip(names, ODD, strict=True)) | {"rows": [{names[0]: "L"}]})])

    server.script(fill_in, Say("Done."))
    model, packet = make(api, name), with_tools(SEARCH)
    reply = await model.complete(packet)
    assert reply.calls[0].arguments == {name: name for name in ODD} | {"rows": [{"größe": "L"}]}

    await model.complete(after(packet, reply))
    schema = tools_of(api, server.requests[1].body)[0]["schema"]
    size, filter_, *_ = names = list(schema["properties"])
    assert all(re.fullmatch(r"[a-zA-Z0-9_.-]{1,64}", name) for name in names)
    assert (schema["required"], schema["properties"][size]["description"]) == ([filter_], "Stands for `größe`.")
    assert schema["properties"]["rows"]["items"]["properties"][size]["$ref"] == f"#/properties/{size}"
    earlier = calls_and_results(api, server.requests[1].body)[0][0]["arguments"]
    assert list(json.loads(earlier) if isinstance(earlier, str) else earlier) == names


async def test_field_given_under_both_of_its_names_does_not_run(server, make):
    def twice(request):
        stand_in = next(iter(tools_of("anthropic", request.body)[0]["schema"]["properties"]))
        return Say(calls=[Call("search", {stand_in: "L", "größe": "S"})])

    server.script(twice)
    call = (await make("anthropic").complete(with_tools(SEARCH))).calls[0]
    assert (call.arguments, "two names" in call.problem) == ({}, True)


async def test_other_models_see_the_real_property_names(server, make):
    server.script(Say("Done."))
    await make("openai").complete(with_tools(SEARCH))
    assert list(tools_of("openai", server.requests[0].body)[0]["schema"]["properties"])[:-1] == ODD


async def test_text_that_a_filter_stopped_is_not_sent_back(server, make):
    body = Say("Half of something vile").body("openai-chat")
    body["choices"][0]["finish_reason"] = "content_filter"
    server.script(Raw(body), Say("Done."))
    model = make("openai-chat")
    reply = await model.complete(PACKET)
    await model.complete(after(PACKET, reply, reply.problem))
    assert "vile" not in json.dumps(server.requests[1].body)
