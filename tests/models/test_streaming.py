import asyncio
import json
import threading

import pytest

from surefoot.core.model import StreamingModel
from surefoot.models import ModelError, Price, Reply, transport
from surefoot.models.adapter import REFUSED
from surefoot.models.live_text import LiveText
from tests.models.events import DONE, chunk, encoded, events_of
from tests.models.mock import Call, Drip, Raw, Say, Stream
from tests.models.packets import PACKET, after
from tests.models.vendors import check_events

TEXT = "Grüße, 你好 🙂\u2028\x85 it has\n\nshipped."
CALLS = [Call("lookup", {"id": 7, "note": "größe 🙂"}), Call("lookup", {"id": 8}, "call_2")]
KEY = "sk-live-0123456789abcdef"


async def streamed(model, packet=PACKET):
    """The pieces of text that are not empty, and the reply."""
    *pieces, reply = [item async for item in model.complete_streaming(packet)]
    assert isinstance(reply, Reply)
    assert all(isinstance(piece, str) for piece in pieces)
    return list(filter(None, pieces)), reply


def test_mock_events_are_of_the_vendors_types(api):
    events = Say(TEXT, CALLS, thinking="" if api == "openai-chat" else "Let me see.").events(api)
    check_events(api, [event for event in events if event != DONE])
    with pytest.raises(ValueError, match="Extra inputs"):
        check_events(api, [events[0] | {"invented": 1}])


@pytest.mark.parametrize("size", [1, 7, 2**20])
async def test_streamed_reply_equals_the_whole_one_at_any_chunk_border(server, make, api, size):
    model = make(api, price=Price(3, 15), api_key=KEY)
    assert isinstance(model, StreamingModel)
    for say in (
        Say(f"\n{TEXT}\n", cached=40),
        Say(TEXT, CALLS, thinking="Let me see."),
        Say(TEXT, [Call("lookup", '{"id": 7')], cut_off=True),
        Say(TEXT, [Call("lookup", '{"id":7,"id":8}'), Call("lookup", "", "call_2")]),
        Say(f' <think>Say "</think>" or not?</think>\n{TEXT}'),
    ):
        server.script(say, Stream(say.events(api), chunk=size))
        whole = await model.complete(PACKET)
        pieces, reply = await streamed(model)
        assert reply == whole
        assert "".join(pieces) == TEXT
        assert len(pieces) > 5


async def test_text_and_signs_of_life_arrive_before_the_reply_ends(server, model, api):
    events, go_on = Say("Hello there, Ann.", thinking="Let me see.").events(api), threading.Event()
    server.script(Stream([*events[:-3], go_on, *events[-3:]]))
    stream, seen = model.complete_streaming(PACKET), []
    while "Hello" not in "".join(seen):
        seen.append(await anext(stream))
    assert seen[:3] == ["", "", ""]
    go_on.set()
    assert [item async for item in stream][-1].text == "Hello there, Ann."


async def test_cancelling_the_reader_closes_the_connection(server, model):
    server.script(drip := Drip())
    reading = asyncio.create_task(streamed(model))
    await asyncio.to_thread(drip.started.wait)
    reading.cancel()
    await asyncio.gather(reading, return_exceptions=True)
    assert await asyncio.to_thread(drip.dropped.wait, 60)


async def test_stream_that_is_cut_off_anywhere_gives_no_reply(server, model, api):
    events = Say("One.", [Call("lookup", {"id": 7})]).events(api)
    last = len(events) - (3 if api == "openai-chat" else 1)
    cuts = [Stream(events[:end]) for end in range(last + 1)]
    cuts += [Stream([*events[:last], encoded(api, events[last])[:-9]]), Stream(events[:last], hang_up=True)]
    cuts += [Stream([*events[:2], b"data: {broken\n\n", *events[2:]])]
    for cut in cuts:
        server.script(cut)
        with pytest.raises(ModelError) as raised:
            await streamed(model)
        assert raised.value.kind == "retry"
    assert len(server.requests) == len(cuts)


@pytest.mark.parametrize(("message", "kind"), [("Busy. Try again in 9s.", "retry"), ("Prompt too long.", "overflow")])
async def test_error_inside_a_stream_is_classed_and_has_no_key(server, make, api, message, kind):
    message += f" Key: {KEY}"
    errors = {
        "openai": {"type": "error", "code": "server_error", "message": message},
        "openai-chat": {"error": {"message": message}},
        "anthropic": {"type": "error", "error": {"type": "overloaded_error", "message": message}},
        "ollama": {"error": message},
    }
    server.script(Stream([*Say(TEXT).events(api)[:4], errors[api]]))
    with pytest.raises(ModelError, match=r"Key: \[hidden\]") as raised:
        await streamed(make(api, api_key=KEY))
    assert (raised.value.kind, raised.value.retry_after) == (kind, 9 if kind == "retry" else None)


async def test_server_that_ignores_stream_gives_the_text_in_one_piece(server, model, api):
    server.script(Raw(json.dumps(Say(TEXT).body(api), indent=2).encode()))
    pieces, reply = await streamed(model)
    assert (pieces, reply.text, reply.usage.output_tokens) == ([TEXT], TEXT, 20)


@pytest.mark.parametrize(("message", "status"), [("Invalid argument.", 400), ("Cannot use tools with stream", 500)])
async def test_server_that_refuses_stream_is_asked_for_whole_replies_from_then_on(server, model, message, status):
    server.default = lambda request: Raw({"error": message}, status) if request.body.get("stream") else Say(TEXT)
    assert (await streamed(model))[0] == [TEXT]
    before = len(server.requests)
    assert (await streamed(model))[0] == [TEXT]
    assert len(server.requests) == before + 1


async def test_server_that_refuses_stream_options_still_streams(server, make):
    refusal = Raw({"detail": [{"loc": ["body", "stream_options"], "msg": "Extra inputs are not permitted"}]}, 422)
    server.default = lambda request: refusal if "stream_options" in request.body else Say(TEXT)
    model = make("openai-chat")
    for _ in range(2):
        assert len((await streamed(model))[0]) > 5
    assert len(server.requests) == 3


@pytest.mark.parametrize(("message", "status"), [("Bad schema.", 400), ("upstream error: stream reset", 503)])
async def test_other_errors_do_not_turn_streaming_off(server, model, message, status):
    server.default = Raw({"error": message}, status)
    with pytest.raises(ModelError, match=message):
        await streamed(model)
    assert status == 400 or len(server.requests) == 1
    server.default = Say(TEXT)
    assert len((await streamed(model))[0]) > 5


@pytest.mark.parametrize("extensions", [{"reasoning_content"}])
async def test_quirks_are_learned_while_streaming(server, make):
    server.script(Raw({"error": "reasoning_content is missing"}, 400), Say(TEXT))
    pieces, _ = await streamed(make("openai-chat"), after(PACKET, Reply(text="Hello.")))
    assert len(pieces) > 5
    assert server.requests[1].body["messages"][2]["reasoning_content"] == " "


async def test_key_is_hidden_across_pieces(server, make, api):
    server.script(Say(f"It is {KEY}, not sk-live-0 or sk-"))
    pieces, reply = await streamed(make(api, api_key=KEY))
    assert "".join(pieces) == reply.text == "It is [hidden], not sk-live-0 or sk-"


async def test_size_limits_hold_for_a_stream(server, make, monkeypatch):
    monkeypatch.setattr(transport, "LARGEST_STREAM", 6 * 2**20)
    call = chunk(tool_calls=[{"index": 0, "function": {"arguments": "x" * 2**20}}])
    padding = b":" + b"x" * 2**20 + b"\n"
    model = make("openai-chat")
    for events, limit in (([chunk(content="x" * 2**20)] * 5, 4), ([call] * 5, 4), ([padding] * 7, 6)):
        server.script(Stream([*events, chunk("stop")]))
        with pytest.raises(ModelError, match=f"more than {limit} MiB"):
            await streamed(model)
    server.script(Stream([*[padding] * 5, chunk("stop", content="Hi")]))
    assert (await streamed(model))[1].text == "Hi"


@pytest.mark.parametrize("api", ["openai-chat", "ollama"])
async def test_json_mode_streams_only_the_answer(server, make, api):
    model = make(api, json_mode=True)
    server.script(
        Say(json.dumps({"reason": 'The "answer": is known.', "answer": TEXT})),
        Say(json.dumps({"reason": "To see.", "tool": "lookup", "arguments": {"answer": "no"}})),
        Say("Plain words."),
    )
    pieces, reply = await streamed(model)
    assert ("".join(pieces), reply.text, len(pieces) > 5) == (TEXT, TEXT, True)
    pieces, reply = await streamed(model)
    assert (pieces, reply.calls[0].tool) == ([], "lookup")
    pieces, reply = await streamed(model)
    assert (pieces, "not valid JSON" in reply.problem) == ([], True)


@pytest.mark.parametrize("text", [json.dumps({"answer": TEXT}), f"```json\n{json.dumps({'answer': TEXT})}\n```"])
def test_answer_is_shown_whole_when_its_escapes_arrive_one_character_at_a_time(text):
    live = LiveText(lambda _: None, starts_in_reasoning=False)
    live.start([], is_json=True)
    for character in text:
        live.add(character)
    assert live.shown == TEXT


async def test_reply_that_is_discarded_for_json_mode_is_never_shown(server, make):
    server.script(
        Say("Words with no tools.", headers={"server": "llama.cpp"}),
        Raw({"chat_template_caps": {"supports_tools": False}}),
        Say('{"reason":"Known.","answer":"Shipped."}'),
    )
    assert "".join((await streamed(make("openai-chat")))[0]) == "Shipped."


async def test_reasoning_with_no_opening_tag_is_held_back_by_name_or_once_seen(server, make):
    server.default = Say(f"Let me see.</think>{TEXT}")
    named, unknown = make("openai-chat", "Qwen/QwQ-32B"), make("openai-chat")
    await streamed(unknown)
    for model in (named, named, unknown):
        assert "".join((await streamed(model))[0]) == TEXT

    server.default = Say(TEXT, thinking="The server sets this apart.")
    named = make("openai-chat", "Qwen/QwQ-32B")
    assert (await streamed(named))[0] == [TEXT]
    assert len((await streamed(named))[0]) > 5


async def test_commentary_is_not_shown_before_a_final_answer(server, make):
    body = Say("Shipped.").body("openai")
    commentary = Say("Let me see.").body("openai")["output"][0] | {"phase": "commentary"}
    body["output"] = [commentary, *[body["output"][0] | {"phase": "final_answer"}] * 2]
    server.script(Stream(events_of("openai", body)))
    pieces, reply = await streamed(make("openai"))
    assert "".join(pieces) == reply.text == "Shipped.\n\nShipped."


def piece(name=None, arguments="", **fields):
    return chunk(tool_calls=[{"function": {"name": name, "arguments": arguments}} | fields])


@pytest.mark.parametrize(
    "events",
    [
        [piece("lookup", '{"id":7}', index=0, id="a"), piece("lookup", '{"id":8}', index=0, id="b")],
        [piece("lookup", '{"id":7}', id=""), piece("lookup", '{"id":', id=""), piece(None, "8}")],
        [
            *(piece("look", index=0, id="a"), piece("lookup", '{"id"', index=1, id="b")),
            *(piece("up", '{"id":7}', index=0), piece("lookup", ":8}", index=1, id="")),
        ],
    ],
)
async def test_parallel_calls_are_told_apart_however_a_server_numbers_them(server, make, events):
    server.script(Stream([b": keep-alive\n\n", *events, DONE]))
    _, reply = await streamed(make("openai-chat"))
    assert [(call.tool, call.arguments) for call in reply.calls] == [("lookup", {"id": 7}), ("lookup", {"id": 8})]


async def test_chat_completions_oddities(server, make):
    model, detail = make("openai-chat"), {"type": "reasoning.text", "index": 0}

    async def reply_to(*events):
        server.script(Stream(list(events)))
        return await streamed(model)

    thought = chunk(content=[{"type": "thinking", "thinking": [{"type": "text", "text": "Hm."}]}])
    pieces, reply = await reply_to(thought, chunk(content="Hi \ud83d"), chunk("stop", content="\ude42"))
    assert ("".join(pieces), reply.text, reply.reasoning, reply.usage.estimated) == ("Hi 🙂", "Hi 🙂", "Hm.", True)

    parts = ({"text": "H"}, {"text": "m."}, {"signature": "s"})
    _, reply = await reply_to(*(chunk(reasoning_details=[detail | part]) for part in parts), chunk("stop"))
    assert reply.native.data["message"] == {"reasoning_details": [detail | {"text": "Hm.", "signature": "s"}]}

    pieces, reply = await reply_to(chunk(refusal="I can"), chunk("stop", refusal="not."))
    assert (pieces, reply.problem) == ([], REFUSED)
    _, reply = await reply_to(chunk(content="Some"), chunk("content_filter"))
    assert (reply.text, reply.problem) == ("", REFUSED)

    invalid = encoded("openai-chat", piece("lookup", '{"id":"?"}', index=0)).replace(b"?", b"\xff")
    assert (await reply_to(invalid, chunk("tool_calls")))[1].calls[0].problem
    with pytest.raises(ModelError, match="before the reply's end"):
        await reply_to(piece("lookup", index=0), DONE)
