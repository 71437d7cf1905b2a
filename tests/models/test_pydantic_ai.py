"""The real SDKs of Gemini, Mistral and Bedrock, each with a made-up key, against the mock on loopback."""

import base64
import json
import os
import struct
import sys
import zlib

import pytest

from surefoot.core.errors import DefinitionError
from surefoot.core.model import PromptRefused, StreamingModel
from surefoot.models import ModelError, Price, PydanticAI
from surefoot.models.adapter import CUT_OFF
from surefoot.models.providers import from_spec
from tests.models.mock import Call, Hangup, MockServer, Raw, Say, Stream
from tests.models.packets import LOOKUP, PACKET, after, with_tools
from tests.models.test_attachments import attachment, conversation, encoded, with_files
from tests.models.test_streaming import KEY, streamed

# The tests must still pass after a vendor retires the models that they name.
pytestmark = pytest.mark.filterwarnings("ignore::pydantic_ai.exceptions.DeprecatedModelWarning")

SIGNATURE = base64.b64encode(b"sealed").decode()
TEXT = "Grüße, 你好. It has shipped."


@pytest.fixture
def server(no_model_settings, monkeypatch):
    """Explicit keys keep the SDKs from looking for credentials anywhere else."""
    for name in [name for name in os.environ if name.startswith(("AWS_", "GOOGLE_", "GEMINI_", "MISTRAL_"))]:
        monkeypatch.delenv(name)
    with MockServer() as server:
        root = server.url.removesuffix("/v1")
        aws = {
            "ACCESS_KEY_ID": "made-up",
            "SECRET_ACCESS_KEY": KEY,
            "DEFAULT_REGION": "us-east-1",
            "ENDPOINT_URL": root,
        }
        aws |= {"EC2_METADATA_DISABLED": "true", "CONFIG_FILE": os.devnull, "SHARED_CREDENTIALS_FILE": os.devnull}
        variables = {f"AWS_{name}": value for name, value in aws.items()}
        for name, value in (variables | {"GOOGLE_API_KEY": KEY, "GOOGLE_GEMINI_BASE_URL": root}).items():
            monkeypatch.setenv(name, value)
        yield server


@pytest.fixture(params=["google", "mistral", "bedrock"])
def provider(request):
    return request.param


@pytest.fixture
async def model(server, provider):
    if provider == "mistral":
        from pydantic_ai.models.mistral import MistralModel
        from pydantic_ai.providers.mistral import MistralProvider

        async with MistralProvider(api_key=KEY, base_url=server.url.removesuffix("/v1")) as mistral:
            yield PydanticAI(MistralModel("mistral-large-4", provider=mistral))
        return
    specs = {"google": "gemini:gemini-3.8-flash", "bedrock": "bedrock:us.anthropic.claude-sonnet-4-5-20250929-v1:0"}
    model = from_spec(specs[provider])
    yield model
    await model.aclose()


def gemini(say):
    parts = [{"text": say.thinking, "thought": True}] if say.thinking else []
    parts += [{"text": text} for text in (say.text[:9], say.text[9:]) if text]
    parts += [{"functionCall": {"name": c.tool, "args": c.arguments}, "thoughtSignature": SIGNATURE} for c in say.calls]

    def body(parts, **end):
        usage = {"promptTokenCount": 100, "candidatesTokenCount": 20, "totalTokenCount": 120}
        candidate = {"content": {"role": "model", "parts": parts}} | end
        return {"candidates": [candidate], "usageMetadata": usage, "modelVersion": "gemini-3.8-flash"}

    end = {"finishReason": "MAX_TOKENS" if say.cut_off else "STOP"}
    return body(parts, **end), [*(body([part]) for part in parts), body([{"text": ""}], **end)]


def mistral(say):
    say, named = Say(say.text, say.calls, cut_off=say.cut_off), {"model": "mistral-large-4"}
    whole = say.body("openai-chat") | named
    choice = whole["choices"][0]
    deltas = [{"content": text} for text in (say.text[:9], say.text[9:]) if text]
    deltas += [{"tool_calls": [call]} for call in choice["message"].get("tool_calls", [])]
    events = [{"id": "c", "choices": [{"index": 0, "delta": delta, "finish_reason": None}]} for delta in deltas]
    last = {"index": 0, "delta": {"content": ""}, "finish_reason": choice["finish_reason"]}
    return whole, [event | named for event in (*events, {"id": "c", "choices": [last], "usage": whole["usage"]})]


def bedrock(say):
    content, events = [], [aws_event("messageStart", role="assistant")]

    def add(block, *deltas, **start):
        at = {"contentBlockIndex": len(content)}
        content.append(block)
        events.extend([aws_event("contentBlockStart", start=start, **at)] if start else [])
        events.extend(aws_event("contentBlockDelta", delta=delta, **at) for delta in deltas)
        events.append(aws_event("contentBlockStop", **at))

    if say.thinking:
        thought = {"text": say.thinking, "signature": SIGNATURE}
        add(
            {"reasoningContent": {"reasoningText": thought}},
            *({"reasoningContent": {k: v}} for k, v in thought.items()),
        )
    if say.text:
        add({"text": say.text}, {"text": say.text[:9]}, {"text": say.text[9:]})
    for call in say.calls:
        use = {"toolUseId": call.id, "name": call.tool}
        add({"toolUse": use | {"input": call.arguments}}, {"toolUse": {"input": call.as_string}}, toolUse=use)
    stop = {"stopReason": "max_tokens" if say.cut_off else "tool_use" if say.calls else "end_turn"}
    usage = {"usage": {"inputTokens": 100, "outputTokens": 20, "totalTokens": 120}}
    whole = {"output": {"message": {"role": "assistant", "content": content}}} | stop | usage
    return whole, [*events, aws_event("messageStop", **stop) + aws_event("metadata", **usage)]


def aws_event(kind, **fields):
    """One message in AWS's binary event stream."""
    pairs = ((b":event-type", kind.encode()), (b":message-type", b"event"))
    headers = b"".join(bytes([len(name)]) + name + struct.pack(">BH", 7, len(value)) + value for name, value in pairs)
    payload = json.dumps(fields).encode()
    prelude = struct.pack(">II", len(headers) + len(payload) + 16, len(headers))
    message = prelude + struct.pack(">I", zlib.crc32(prelude)) + headers + payload
    return message + struct.pack(">I", zlib.crc32(message))


FORMS = {"google": gemini, "mistral": mistral, "bedrock": bedrock}


def is_streamed(request):
    return "stream" in request.path or request.body.get("stream")


def answer(provider, say):
    whole, events = FORMS[provider](say)
    return lambda request: Stream(events, chunk=50) if is_streamed(request) else Raw(whole)


def error(provider, status, message, code="ValidationException", **headers):
    body = {"error": {"code": status, "message": message}} if provider == "google" else {"message": message}
    return Raw(body, status, {"x-amzn-errortype": code} | headers)


@pytest.mark.parametrize("streams", [False, True])
async def test_call_and_answer_with_signature_usage_price_and_window(server, provider, model, streams):
    async def complete(packet):
        return await streamed(model, packet) if streams else ([], await model.complete(packet))

    assert isinstance(model, StreamingModel)
    packet = with_tools(LOOKUP.model_copy(update={"name": "crm.find"}))
    server.script(
        lambda request: answer(provider, Say("", [Call(alias_in(request), {"id": 7})], thinking="Hm."))(request),
        answer(provider, Say(TEXT)),
    )
    pieces, reply = await complete(packet)
    assert (pieces, [(call.tool, call.arguments) for call in reply.calls]) == ([], [("crm.find", {"id": 7})])
    assert reply.reasoning == ("" if provider == "mistral" else "Hm.")

    pieces, reply = await complete(after(packet, reply, "Be brief."))
    assert (reply.text, pieces) == (TEXT, [TEXT[:9], TEXT[9:]] if streams else [])
    assert (reply.usage.input_tokens, reply.usage.output_tokens, reply.usage.estimated) == (100, 20, False)
    assert 0 < reply.usage.usd < 0.01
    assert model.window >= 100_000
    sent = json.dumps(server.requests[1].body)
    assert all(text in sent for text in (PACKET.instructions, PACKET.task, r"{\"result\":1}", "Be brief."))
    assert (SIGNATURE in sent) == (provider != "mistral")


def alias_in(request):
    sent = json.dumps(request.body)
    return sent[sent.index("crm_find_") :].partition('"')[0]


@pytest.mark.parametrize("provider", ["bedrock"])
async def test_claudes_thinking_is_left_out_once_the_instructions_change(server, provider, model):
    server.default = answer(provider, Say(TEXT, thinking="Hm."))
    packet = after(PACKET, await model.complete(PACKET))
    await model.complete(packet.model_copy(update={"instructions": "You handle refunds."}))
    assert SIGNATURE not in json.dumps(server.requests[1].body)


async def test_reply_that_is_cut_off_runs_no_call(server, provider, model):
    say = Say(TEXT, [Call("lookup", {"id": 7})], cut_off=True)
    server.script(answer(provider, say))
    assert [(call.arguments, call.problem) for call in (await model.complete(PACKET)).calls] == [({}, CUT_OFF)]
    for hang_up in (False, True):
        server.script(Stream(FORMS[provider](say)[1][:-1], hang_up=hang_up))
        with pytest.raises(ModelError) as raised:
            await streamed(model)
        assert raised.value.kind == "retry"
    assert len(server.requests) == 3
    if provider == "bedrock":  # pydantic-ai streams this request too.
        server.script(Stream(bedrock(say)[1][:-1]))
        with pytest.raises(ModelError, match="before the reply's end"):
            await model.complete(PACKET)


async def test_each_failure_is_one_request_and_has_its_kind(server, provider, model):
    failures = [
        (error(provider, 429, "Slow down.", "ThrottlingException", **{"retry-after": "7"}), "retry", 7),
        (error(provider, 503, "Busy.", "ServiceUnavailableException"), "retry", None),
        (Hangup(), "retry", None),
        (error(provider, 401, f"Bad key {KEY}.", "UnrecognizedClientException"), "blocked", None),
        (error(provider, 404, "No such thing.", "ResourceNotFoundException"), "blocked", None),
        (error(provider, 400, "Input is too long for requested model."), "overflow", None),
        (error(provider, 400, "Bad schema."), "fatal", None),
    ]
    for response, kind, wait in failures:
        for attempt in (model.complete, lambda packet: streamed(model, packet)):
            server.requests.clear()
            server.default = response
            with pytest.raises(ModelError) as raised:
                await attempt(PACKET)
            assert (raised.value.kind, raised.value.retry_after, len(server.requests)) == (kind, wait, 1), raised.value
            assert KEY not in str(raised.value)
            assert raised.value.__context__ is None


@pytest.mark.parametrize("media_type", ["image/png", "application/pdf"])
async def test_every_file_is_sent_once(server, provider, model, media_type):
    packet, files = conversation(media_type)
    server.script(answer(provider, Say(TEXT)))
    await model.complete(packet)
    # Google's SDK uses the URL-safe alphabet.
    sent = json.dumps(server.requests[0].body).replace("-", "+").replace("_", "/")
    assert [sent.count(encoded(file)) for file in files] == [1] * 6


async def test_refused_file_is_named(server, provider, model):
    server.script(error(provider, 400, "The image exceeds 5 MB."))
    with pytest.raises(PromptRefused, match=r'"parcel.png".*exceeds 5 MB'):
        await model.complete(with_files(attachment("parcel.png")))


@pytest.mark.parametrize("provider", ["google", "mistral"])
async def test_key_is_hidden_across_pieces(server, provider, model):
    server.script(answer(provider, Say(f"It is {KEY}.")))
    pieces, reply = await streamed(model)
    assert "".join(pieces) == reply.text == "It is [hidden]."


async def test_model_that_refuses_to_stream_is_asked_for_whole_replies(server, provider, model, monkeypatch):
    monkeypatch.setenv("SUREFOOT_MAX_OUTPUT_TOKENS", "500")  # Without a cap, pydantic-ai always streams from Claude.
    refusal = error(provider, 400, "This model doesn't support tool use in streaming mode.")
    server.default = lambda request: refusal if is_streamed(request) else answer(provider, Say(TEXT))(request)
    for _ in range(2):
        assert (await streamed(model))[0] == [TEXT]
    assert len(server.requests) == 3


async def test_model_with_no_provider_and_no_streaming_takes_the_keywords():
    from pydantic_ai.messages import ModelResponse, TextPart
    from pydantic_ai.models import Model
    from pydantic_ai.models.function import FunctionModel
    from pydantic_ai.models.wrapper import WrapperModel

    def reply(messages, info):
        return ModelResponse([TextPart(f"At most {info.model_settings['max_tokens']}.")])

    class Whole(WrapperModel):
        request_stream = Model.request_stream

    model = PydanticAI(Whole(FunctionModel(reply)), max_output_tokens=9, window=500, price=Price(1e6, 0))
    pieces, answered = await streamed(model)
    assert (pieces, model.window, answered.usage.usd) == (["At most 9."], 500, answered.usage.input_tokens)


async def test_missing_key_or_package_blocks_with_the_remedy(server, monkeypatch):
    async def problem(spec):
        model = from_spec(spec)
        assert model.window is None
        with pytest.raises(ModelError) as raised:
            await model.complete(PACKET)
        assert raised.value.kind == "blocked"
        return str(raised.value)

    assert "MISTRAL_API_KEY" in await problem("mistral:mistral-large-4")
    monkeypatch.setitem(sys.modules, "groq", None)
    assert "pydantic-ai-slim[groq]" in await problem("groq:llama")
    monkeypatch.setitem(sys.modules, "pydantic_ai", None)
    assert "pip install '.[pydantic-ai]'" in await problem("google:gemini-3.8-flash")


def test_specs_and_bad_names():
    assert from_spec("vertex:gemini-2.5-pro").name == "google-cloud:gemini-2.5-pro"
    with pytest.raises(DefinitionError, match="names no model"):
        from_spec("claude-agent:sonnet")
    with pytest.raises(DefinitionError, match=r"Did you mean 'google:gemini-2\.5-pro'"):
        from_spec("gemini-2.5-pro")
    for bad in ("gemini-2.5-pro", 7):
        with pytest.raises(DefinitionError, match="is no pydantic-ai model"):
            PydanticAI(bad)
