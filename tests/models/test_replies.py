import copy
import json

import pytest

from surefoot.models import Model, ModelError, Reply
from tests.models.mock import Call, Raw, Say
from tests.models.packets import PACKET, after
from tests.models.vendors import calls_and_results, check_response


async def reply_to(server, model, response):
    server.script(response)
    return await model.complete(PACKET)


def chat(finish="stop", **message):
    return Raw({"choices": [{"message": {"role": "assistant"} | message, "finish_reason": finish}]})


async def test_text_and_calls_are_read(server, model, api):
    arguments = {"id": 7, "_decision": {"reason": "To see it."}}
    reply = await reply_to(server, model, Say("Looking.", [Call("lookup", arguments, "a"), Call("serach", {}, "b")]))
    assert isinstance(model, Model)
    assert (reply.text, reply.problem, reply.native) == ("Looking.", None, None)
    assert [(c.tool, c.arguments, c.problem) for c in reply.calls] == [
        ("lookup", arguments, None),
        ("serach", {}, None),
    ]
    assert [call.wire_id for call in reply.calls] == (["", ""] if api == "ollama" else ["a", "b"])


async def test_empty_reply_is_returned_empty(server, model):
    reply = await reply_to(server, model, Say(" \n"))
    assert reply.model_copy(update={"usage": None}) == Reply()


@pytest.mark.parametrize("arguments", ["", " ", None, "null", "{}"])
async def test_missing_arguments_mean_none(server, model, api, arguments):
    reply = await reply_to(server, model, Say(calls=[Call("lookup", arguments)]))
    assert (reply.calls[0].arguments, reply.calls[0].problem) == ({}, None)

    server.script(Say("Done."))
    await model.complete(after(PACKET, reply))
    returned = calls_and_results(api, server.requests[-1].body)[0][0]["arguments"]
    assert returned == ("{}" if api.startswith("openai") else {})


async def test_arguments_may_come_as_an_object_where_a_string_is_due(server, make):
    calls = [{"function": {"name": "lookup", "arguments": {"id": 7}}}]
    reply = await reply_to(server, make("openai-chat"), chat(tool_calls=calls))
    assert reply.calls[0].arguments == {"id": 7}


async def test_cut_off_arguments_never_run(server, model):
    calls = [Call("lookup", {"id": 7}, "a"), Call("write", '{"path":"a","text":"hel', "b")]
    reply = await reply_to(server, model, Say(calls=calls))
    assert reply.calls[0].problem is None
    assert reply.calls[1].arguments == {}
    assert "cut off" in reply.calls[1].problem

    server.script(Say("Done."))
    await model.complete(after(PACKET, reply))
    assert "hel" not in json.dumps(server.requests[-1].body).replace("ephemeral", "")


async def test_no_call_of_a_cut_off_reply_runs_even_if_it_parses(server, model):
    reply = await reply_to(server, model, Say(calls=[Call("lookup", {"id": 7}), Call("lookup", "")], cut_off=True))
    assert [("cut off" in call.problem, call.arguments) for call in reply.calls] == [(True, {})] * 2


async def test_cut_off_text_is_no_answer(server, model):
    reply = await reply_to(server, model, Say("It has shi", cut_off=True))
    assert "cut off" in reply.problem


@pytest.mark.parametrize(
    ("written", "why"),
    [
        (b'{"id":1,"id":2}', "same key twice"),
        (b'{"a":[{"id":1,"id":1}]}', "same key twice"),
        (b'{"id":NaN}', "not finite"),
        (b'{"id":[-Infinity]}', "not finite"),
        (b'{"id":1e999}', "not finite"),
        (b'{"id":' + b"9" * 5000 + b"}", "not finite"),
        (rb'{"id":"\ud83d"}', "broken Unicode"),
        (rb'{"\udc00":1}', "broken Unicode"),
        (b'{"id":"caf\xe9"}', "broken Unicode"),
        (b'{"id":' + b"[" * 300 + b"]" * 300 + b"}", "levels deep"),
        (rb'{"id":"a\u0000"}', "NUL"),
        (b"[7]", "not a JSON object"),
        (b"7", "not a JSON object"),
        (b"false", "not a JSON object"),
    ],
    ids=lambda value: str(value)[:24],
)
async def test_arguments_that_do_not_mean_one_thing_never_run(server, model, api, written, why):
    if api.startswith("openai"):
        written = b'"' + written.replace(b"\\", b"\\\\").replace(b'"', b'\\"') + b'"'
    body = json.dumps(Say(calls=[Call("lookup", "HERE")]).body(api)).encode().replace(b'"HERE"', written)
    (call,) = (await reply_to(server, model, Raw(body))).calls
    assert call.arguments == {}
    assert why in call.problem


async def test_arguments_too_deep_to_parse_never_run(server, model):
    (call,) = (await reply_to(server, model, Say(calls=[Call("lookup", "[" * 100_000)]))).calls
    assert "nested too deeply" in call.problem


async def test_text_that_is_not_unicode_can_be_stored(server, model, api):
    body = json.dumps(Say("a\ud83d b HERE 😀", [Call("\udc00", {}, "\ud800")], thinking="\ud83d").body(api))
    reply = await reply_to(server, model, Raw(b"\xef\xbb\xbf" + body.encode().replace(b"HERE", b"\xff")))
    assert reply.text == "a\ufffd b \ufffd 😀"
    assert Reply.model_validate_json(reply.model_dump_json()) == reply


@pytest.mark.parametrize("api", ["openai", "openai-chat", "ollama"])
@pytest.mark.parametrize(
    ("content", "reasoning", "text"),
    [
        ("<think>x</think>Shipped.", "x", "Shipped."),
        ("\n<think>\nx\n</think>\n\nShipped.", "x", "Shipped."),
        ("x\n</think>\nShipped.", "x", "Shipped."),
        ("</think>Shipped.", "", "Shipped."),
        ('<think>a 5" nail</think>Shipped.', 'a 5" nail', "Shipped."),
        ("<think>never ends", "never ends", ""),
        ('<think>x</think>{"note":"</think>"}', "x", '{"note":"</think>"}'),
        ('{"note":"a \\" </think> b"}', "", '{"note":"a \\" </think> b"}'),
        ('{"note":"<think>x</think>"}', "", '{"note":"<think>x</think>"}'),
        ("End it with `</think>`.", "", "End it with `</think>`."),
        ("Models write <think>x</think> first.", "", "Models write <think>x</think> first."),
    ],
)
async def test_leading_reasoning_is_set_apart(server, model, content, reasoning, text):
    reply = await reply_to(server, model, Say(content))
    assert (reply.reasoning, reply.text) == (reasoning, text)


async def test_content_may_be_a_list_of_parts(server, make):
    parts = [
        {"type": "thinking", "thinking": [{"type": "text", "text": "Hm."}]},
        {"type": "text", "text": "Ship"},
        "ped.",
    ]
    reply = await reply_to(server, make("openai-chat"), chat(content=parts))
    assert (reply.reasoning, reply.text) == ("Hm.", "Shipped.")


@pytest.mark.parametrize("finish", ["stop", "tool_calls", "eos", None, 7])
async def test_message_counts_and_not_the_finish_reason(server, make, finish):
    model, function = make("openai-chat"), {"name": "lookup", "arguments": '{"id":7}'}
    for message in ({"tool_calls": [{"id": "a", "function": function}]}, {"function_call": function}):
        reply = await reply_to(server, model, chat(finish, **message))
        assert [(call.tool, call.arguments, call.problem) for call in reply.calls] == [("lookup", {"id": 7}, None)]
    reply = await reply_to(server, model, chat(finish, content="Shipped.", tool_calls=[]))
    assert (reply.text, reply.calls, reply.problem) == ("Shipped.", [], None)


def _refusal_part(body):
    body["output"][0]["content"] = [{"type": "refusal", "refusal": "No."}]


@pytest.mark.parametrize(
    ("api", "change"),
    [
        ("openai-chat", lambda body: body["choices"][0].update(finish_reason="content_filter")),
        ("openai-chat", lambda body: body["choices"][0]["message"].update(refusal="No.")),
        ("openai", lambda body: body.update(status="incomplete", incomplete_details={"reason": "content_filter"})),
        ("openai", lambda body: body["output"][-1].update(status="incomplete")),
        ("openai", _refusal_part),
        ("anthropic", lambda body: body.update(stop_reason="refusal")),
        ("anthropic", lambda body: body.update(stop_reason="model_context_window_exceeded")),
        ("anthropic", lambda body: body.update(stop_reason="schema_enforcement_failed")),
    ],
)
async def test_reply_that_the_provider_stopped_is_neither_run_nor_an_answer(server, model, api, change):
    for calls in ([], [Call("lookup", {"id": 7})]):
        body = Say("Sure.", calls).body(api)
        change(body)
        check_response(api, body)
        reply = await reply_to(server, model, Raw(body))
        assert "none of it was used" in (reply.calls[0] if calls else reply).problem


def _places(value, path=()):
    yield path
    for key, item in value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ():
        yield from _places(item, (*path, key))


def _replaced(body, path, value):
    if not path:
        return value
    body = copy.copy(body)
    body[path[0]] = _replaced(body[path[0]], path[1:], value)
    return body


@pytest.mark.parametrize("status", [200, 400])
async def test_no_shape_gives_a_raw_exception(server, model, api, status):
    error = {
        "error": {"message": "No.", "code": "x", "type": "y", "details": {"error_code": "z"}, "metadata": {"raw": ""}}
    }
    body = Say("Hi.", [Call("lookup", {"id": 7})], thinking="Hm.").body(api) if status == 200 else error
    deep = json.loads("[" * 400 + "]" * 400)
    outcomes = set()
    for path in _places(body):
        for value in (None, True, -1, 10**30, float("nan"), "\ud800", [], [None, 7, [], {}], {"type": {}}, deep):
            try:
                reply = await reply_to(server, model, Raw(_replaced(body, path, value), status))
            except ModelError as failure:
                outcomes.add(failure.kind)
                str(failure).encode()
            else:
                outcomes.add("reply")
                assert Reply.model_validate_json(reply.model_dump_json()) == reply
                assert reply.usage.input_tokens > 0
    assert outcomes == ({"reply", "retry"} if status == 200 else {"fatal"})
