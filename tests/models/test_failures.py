import asyncio
import gzip
import json
import logging
import socket
import traceback
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime

import pytest

from surefoot.models import ModelError
from surefoot.models.transport import LARGEST_RESPONSE
from tests.models.mock import Call, Drip, Hangup, Raw, Say
from tests.models.packets import PACKET

CANARY = "sk-canary-0123456789abcdef"
KEYS = {"openai": "OPENAI", "openai-chat": "OPENAI", "anthropic": "ANTHROPIC", "ollama": "OLLAMA"}


async def failure(server, model, response):
    before = len(server.requests)
    server.script(response)
    with pytest.raises(ModelError) as caught:
        await model.complete(PACKET)
    assert len(server.requests) == before + 1, "Only the engine tries again."
    return caught.value


def error(message="No.", **fields):
    return {"error": {"message": message} | fields}


def gemini(quota, delay, message="You exceeded your current quota, please check your plan and billing details."):
    details = [
        {"@type": "type.googleapis.com/google.rpc.QuotaFailure", "violations": [{"quotaId": quota}]},
        {"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": delay},
    ]
    return [error(message, code=429, status="RESOURCE_EXHAUSTED", details=details)]


KINDS = {
    "retry": [
        (503, b""),
        (500, b"\xff\xfe\x00"),
        (502, b"<html><body><h1>Bad Gateway</h1></body></html>"),
        (529, error("Overloaded", type="overloaded_error")),
        (408, error()),
        (409, error()),
        (429, error("Rate limit reached. Upgrade at https://example.com/settings/billing", code="rate_limit_exceeded")),
        (429, error("Too many tokens, please wait before trying again.")),
        (429, error("You exceeded your current quota.", code="Throttling.AllocationQuota", type="insufficient_quota")),
        (429, error("Allocated quota exceeded, please increase your quota limit.", code="insufficient_quota")),
        (429, error("See https://help.aliyun.com/zh/model-studio/error-code#token-limit", code="insufficient_quota")),
        (400, {"message": "Rate exceeded", "code": "ThrottlingException"}),
        (498, error("Flex tier capacity exceeded")),
        (429, gemini("GenerateRequestsPerMinutePerProjectPerModel", "7s")),
        (500, error("The contents are not filtered.", code="content_filter_error")),
        (200, {"error": {"code": 429}}),
        (200, error(code="server_error")),
        (200, {"error": "llama runner process has terminated"}),
        (200, {"choices": None}),
        (200, {"choices": []}),
        (200, {"choices": [{"message": {"content": "Half"}, "error": {"code": 502}}]}),
        (200, {"choices": [{"message": {"content": "Half"}, "finish_reason": "insufficient_system_resource"}]}),
        (200, {"status": "failed", "output": []}),
        (200, {"message": {"content": "Half"}, "done": False}),
        (200, b""),
        (200, b'{"choices":[{"message":'),
        (200, b"<!doctype html><title>Sign in</title>"),
        (200, b"[" * 100_000),
    ],
    "blocked": [
        (401, b""),
        (402, error("Insufficient Balance")),
        (403, error(type="permission_error")),
        (404, {"error": "model 'm' not found"}),
        (404, b"<h1>Not Found</h1>"),
        (400, error("The requested model 'm' does not exist.", code="model_not_found")),
        (400, error("Model Not Exist")),
        (400, error("m is not a valid model ID", code=400)),
        (400, [error("API key not valid. Please pass a valid API key.", code=400)]),
        (400, error("Your credit balance is too low to access the API.", type="invalid_request_error")),
        (429, error(code="insufficient_quota")),
        (429, error(type="rate_limit_error", details={"error_code": "enforced_spend_limit_reached"})),
        (429, error("Free allocated quota exceeded.", code="Throttling.AllocationQuota")),
        (429, error("Rate limit exceeded: free-models-per-day.")),
        (429, error("Your account is suspended.", type="exceeded_current_quota_error")),
        (429, gemini("GenerateRequestsPerDayPerProjectPerModel-FreeTier", "7s")),
        (429, error("Quota exceeded for metric: googleapis.com/free_tier_requests, limit: 0, model: m")),
        (500, {"error": "model requires more system memory (40 GiB) than is available (8 GiB)"}),
        (501, b"Unsupported method ('POST')"),
        (200, error(code=401)),
        (200, error(code="402")),
    ],
    "overflow": [
        (400, error(code="context_length_exceeded")),
        (400, error("prompt is too long: 210000 tokens > 200000 maximum")),
        (400, error("request (9248 tokens) exceeds the available context size", type="exceed_context_size_error")),
        (400, {"object": "error", "message": "This model's maximum context length is 4096 tokens.", "code": 400}),
        (400, error("Range of input length should be [1, 30720]")),
        (400, error("Provider returned error", metadata={"raw": "prompt is too long"})),
        (500, {"error": "the input length exceeds the context length"}),
        (500, error("Context size has been exceeded.")),
        (413, b"<h1>Request Entity Too Large</h1>"),
        (200, error("Your input exceeds the context window of this model.")),
    ],
    "fatal": [
        (400, b""),
        (400, error("Unknown parameter: 'temperature'.", type="invalid_request_error")),
        (422, {"detail": [{"loc": ["body"], "msg": "Field required"}]}),
        (200, error(code=400)),
        (200, error(code="invalid_prompt")),
    ],
}


@pytest.mark.parametrize("kind", KINDS)
async def test_each_failure_has_its_kind(server, model, kind):
    for status, body in KINDS[kind]:
        found = await failure(server, model, Raw(body, status))
        assert found.kind == kind, str(found)
        assert f"answered {status}" in str(found)
        assert len(str(found).encode()) < 700


@pytest.mark.parametrize(
    ("headers", "seconds"),
    [
        ({"retry-after": "2"}, 2),
        ({"retry-after": "2", "retry-after-ms": "1500"}, 1.5),
        ({"retry-after": "2", "retry-after-ms": "soon"}, 2),
        ({"retry-after": "Wed, 21 Oct 2015 07:28:00 GMT"}, 0),
        ({"retry-after": "1e30"}, 86400),
        ({"retry-after": "-1"}, None),
        ({"retry-after": "nan"}, None),
        ({"retry-after": "soon"}, None),
        ({}, None),
    ],
)
async def test_server_says_how_long_to_wait(server, make, headers, seconds):
    found = await failure(server, make("openai"), Raw(error(), 429, headers))
    assert (found.kind, found.retry_after) == ("retry", seconds)


async def test_wait_may_be_in_the_body(server, model):
    for body, seconds in [
        (gemini("PerMinute", "34s"), 34),
        (gemini("PerMinute", "0s", "Please retry in 500ms."), 0.5),
        (gemini("PerMinute", "0s"), None),
        (error("Provider returned error", metadata={"raw": json.dumps(gemini("PerMinute", "2.5s"))}), 2.5),
        (error("Provider returned error", metadata={"retry_after_seconds": 9}), 9),
        (error("Rate limit reached. Please try again in 1m2.5s. Need more?"), 62.5),
        (error("Please retry after 20 seconds."), 20),
        (error("Please try again in 999 hours."), 86400),
        (error("Please try again in 3 more ways."), None),
    ]:
        found = await failure(server, model, Raw(body, 429))
        assert (found.kind, found.retry_after) == ("retry", seconds), body


async def test_https_address_of_a_plain_server_waits_for_a_person(make):
    async def answer_in_plain_text(reader, writer):
        await reader.read(1)
        writer.write(b"HTTP/1.1 400 Bad Request\r\n\r\n")
        await reader.read()
        writer.close()

    async with await asyncio.start_server(answer_in_plain_text, "127.0.0.1", 0) as plain:
        model = make("openai", base_url=f"https://127.0.0.1:{plain.sockets[0].getsockname()[1]}")
        with pytest.raises(ModelError, match="Check base_url") as caught:
            await model.complete(PACKET)
    assert caught.value.kind == "blocked"


async def test_wait_may_be_a_date(server, make):
    moment = format_datetime(datetime.now(UTC) + timedelta(seconds=600), usegmt=True)
    found = await failure(server, make("openai"), Raw(b"", 503, {"retry-after": moment}))
    assert 500 < found.retry_after <= 600


@pytest.mark.parametrize(("status", "advice", "kind"), [(400, "true", "retry"), (503, "false", "blocked")])
async def test_servers_own_advice_on_retrying_is_taken(server, make, status, advice, kind):
    assert (await failure(server, make("anthropic"), Raw(error(), status, {"x-should-retry": advice}))).kind == kind


async def test_refused_key_is_named_by_where_it_came_from(server, make, api, monkeypatch):
    variable, refused = f"{KEYS[api]}_API_KEY", Raw(error(), 401)
    assert f"No key was sent. Set {variable}" in str(await failure(server, make(api), refused))
    monkeypatch.setenv(variable, CANARY)
    assert f"Check {variable}" in str(await failure(server, make(api), refused))
    assert "Check api_key" in str(await failure(server, make(api, api_key="other"), refused))


async def test_error_that_repeats_a_long_request_is_judged_by_its_own_words_and_code(server, make):
    model, filler = make("openai"), "Some text. " * 5000
    request = f"{filler} Invalid API key. {filler}"
    for body, kind in [
        (error(f"The prompt is too long: {request}"), "overflow"),
        (error(request, code="context_length_exceeded"), "overflow"),
        (error(f"Bad input: {'QUJD' * 50}arrearage"), "fatal"),
    ]:
        assert (await failure(server, model, Raw(body, 400))).kind == kind


async def test_error_page_is_reduced_to_its_words(server, make):
    page = b"<html><style>p {color: red}</style><h1>Bad\n Gateway</h1><p>Try &amp; see</p></html>"
    assert str(await failure(server, make("openai"), Raw(page, 502))).endswith("502: Bad Gateway Try & see.")


@pytest.mark.parametrize(
    "response",
    [
        Raw(error("Failed to call a function.", code="tool_use_failed", failed_generation='{"broken'), 400),
        Raw({"error": "error parsing tool call: raw='{\"broken'"}, 500),
    ],
)
async def test_call_that_the_server_could_not_parse_is_a_correction(server, model, response):
    server.script(response)
    reply = await model.complete(PACKET)
    assert reply.problem.endswith("The tools are: lookup.")
    assert "broken" not in reply.model_dump_json()
    assert reply.usage.estimated


@pytest.mark.parametrize("padding", [0, *range(370, 400, 6)])
@pytest.mark.parametrize("status", [200, 400, 401])
async def test_echoed_key_is_in_no_error(server, make, status, padding, caplog):
    caplog.set_level(logging.DEBUG)
    model, words = make("openai", api_key=CANARY), "x" * padding + CANARY
    escaped = json.dumps({"unexpected": words}).replace("-", "\\u002d").encode()
    for body in (error(words), error(code=words), words.encode(), f"<p>{words}</p>".encode(), escaped):
        found = await failure(server, model, Raw(body, status))
        assert "canary" not in "".join(traceback.format_exception(found)) + caplog.text


async def test_echoed_key_is_in_no_reply(server, make, api, monkeypatch):
    monkeypatch.setenv(f"{KEYS[api]}_API_KEY", CANARY)
    server.script(Say(CANARY, [Call(CANARY, {CANARY: [f"Bearer {CANARY}"]}, CANARY)], thinking=CANARY))
    reply = await make(api).complete(PACKET)
    assert server.requests[0].headers["authorization"] == f"Bearer {CANARY}"
    assert reply.text == "[hidden]"
    assert CANARY not in reply.model_dump_json()


async def test_placeholder_key_is_not_cut_out_of_a_reply(server, make):
    server.script(Say("Ask me anything."))
    assert (await make("openai-chat", api_key="anything").complete(PACKET)).text == "Ask me anything."


async def test_credentials_in_the_url_are_sent_and_never_shown(server, make, caplog):
    caplog.set_level(logging.INFO)
    model = make("openai-chat", base_url=server.url.replace("://", "://proxy:hunter22@") + "?api-version=1")
    found = await failure(server, model, Raw(error("hunter22 is wrong"), 401))
    assert server.requests[0].path == "/v1/chat/completions?api-version=1"
    assert server.requests[0].headers["authorization"] == "Basic cHJveHk6aHVudGVyMjI="
    assert "hunter22" not in str(found) + repr(model) + caplog.text


async def test_redirect_is_not_followed(server, model):
    found = await failure(server, model, Raw(b"", 307, {"location": f"{server.url}/moved"}))
    assert found.kind == "blocked"


async def test_dropped_connection_is_tried_again_by_the_engine(server, model):
    found = await failure(server, model, Hangup())
    assert (found.kind, found.__cause__) == ("retry", None)


async def test_server_that_is_down_is_named(make, api):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        address = f"http://127.0.0.1:{unheard.getsockname()[1]}"
        with pytest.raises(ModelError, match=f"No reply from {address}") as caught:
            await make(api, base_url=address).complete(PACKET)
    assert caught.value.kind == "retry"


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
async def test_endless_response_is_not_read_to_its_end(server, make, pack):
    headers = {"content-encoding": "gzip"} if pack is gzip.compress else {}
    found = await failure(server, make("openai"), Raw(pack(b" " * (LARGEST_RESPONSE + 1)), headers=headers))
    assert "more than 4 MiB" in str(found)


async def test_broken_compression_is_tried_again(server, make):
    found = await failure(server, make("openai"), Raw(b"not gzip", headers={"content-encoding": "gzip"}))
    assert found.kind == "retry"


async def test_cancelling_a_dripping_reply_hangs_up_and_leaves_the_model_usable(server, model):
    drip = Drip()
    server.script(drip, Say("Done."))
    waiting = asyncio.create_task(model.complete(PACKET))
    assert await asyncio.to_thread(drip.started.wait, 30)
    waiting.cancel()
    with pytest.raises(asyncio.CancelledError):
        await waiting
    assert await asyncio.to_thread(drip.dropped.wait, 30)
    assert (await model.complete(PACKET)).text == "Done."
