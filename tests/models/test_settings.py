import asyncio
import re
import subprocess
import sys
from pathlib import Path

import pytest

from surefoot.core.errors import DefinitionError
from surefoot.models import Anthropic, Model, ModelError, Ollama, OpenAI, OpenAIChat, Price
from surefoot.models.endpoints import locate, resolve
from surefoot.models.providers import from_spec
from tests.models.mock import MockServer, Raw, Say
from tests.models.packets import PACKET


@pytest.mark.parametrize(
    ("spec", "adapter"),
    [
        ("openai:ft:gpt-5:acme::7", OpenAI),
        ("openai-chat:deepseek/deepseek-v4:free", OpenAIChat),
        ("anthropic:claude-sonnet-5", Anthropic),
        ("ollama:hf.co/acme/model:Q4_K_M", Ollama),
    ],
)
def test_spec_is_the_models_name(spec, adapter):
    model = from_spec(spec)
    assert (type(model), model.name) == (adapter, spec)


@pytest.mark.parametrize(
    ("spec", "hint"),
    [
        ("antropic:claude-sonnet-5", "anthropic:claude-sonnet-5"),
        ("OpenAI:gpt-5", "openai:gpt-5"),
        ("openai_chat:m", "openai-chat:m"),
        ("openai/gpt-5", "openai:gpt-5"),
        ("ollama", "ollama:NAME"),
        ("openai: ", "openai:NAME"),
        ("gpt-5", "openai:gpt-5"),
        ("claude-sonnet-5", "anthropic:claude-sonnet-5"),
        ("deepseek:deepseek-v4-pro", "openai-chat:deepseek-v4-pro"),
        ("", None),
        ("zzz:m", None),
    ],
)
def test_wrong_spec_names_the_forms_and_the_nearest(spec, hint):
    with pytest.raises(DefinitionError, match="openai:NAME, openai-chat:NAME, anthropic:NAME, ollama:NAME") as caught:
        from_spec(spec)
    assert f"Did you mean {hint!r}" in str(caught.value) if hint else "Did you" not in str(caught.value)


async def test_spec_cannot_set_a_url_or_a_key(server, api):
    with MockServer() as other:
        name = f"m@{other.url}?base_url={other.url}&api_key=stolen"
        model = from_spec(f"{api}:{name}")
        server.script(Say("Hi."))
        await model.complete(PACKET)
        await model.aclose()
    assert other.requests == []
    assert server.requests[0].body["model"] == name
    assert "authorization" not in server.requests[0].headers


def test_making_a_model_loads_no_price_list():
    code = "import sys, surefoot.models.providers as s; s.from_spec('openai:m'); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not {"genai_prices", "openai", "anthropic", "ollama"} & set(loaded)


@pytest.mark.parametrize(
    ("make_one", "named"),
    [
        (lambda: OpenAI(""), "name"),
        (lambda: OpenAI("a\nb"), "name"),
        (lambda: OpenAI("m", base_url="localhost:8000"), "base_url"),
        (lambda: OpenAI("m", api_key=7), "api_key"),
        (lambda: OpenAI("m", window=0), "window=0"),
        (lambda: OpenAI("m", max_output_tokens="5"), "max_output_tokens='5'"),
        (lambda: OpenAI("m", price=(1, 2)), "Price"),
        (lambda: OpenAI("m", extra_body={"stream": True}), "stream"),
        (lambda: OpenAI("m", extra_body={"a": {1}}), "extra_body"),
        (lambda: OpenAI("m", headers=["x-team: 7"]), "headers of type list"),
        (lambda: OpenAI("m", headers={"x team": "7"}), "name is not legal"),
        (lambda: OpenAI("m", headers={"x-team": 7}), "'x-team'"),
        (lambda: OpenAI("m", headers={"x-team": "a\r\nb: c"}), "'x-team'"),
        (lambda: OpenAI("m", headers={"Content-Length": "1"}), "Remove it"),
        (lambda: Anthropic("m", json_mode=True), "natively"),
        (lambda: Ollama("m", json_mode="on"), "json_mode='on'"),
        (lambda: Price(-1, 1), "-1"),
        (lambda: Price(1, float("nan")), "nan"),
    ],
)
def test_mistake_fails_at_definition(make_one, named):
    with pytest.raises(DefinitionError, match=named):
        make_one()


@pytest.mark.parametrize(
    ("variable", "value"),
    [
        ("SUREFOOT_PRICE", "3"),
        ("SUREFOOT_PRICE", "3,-1"),
        ("SUREFOOT_WINDOW", "8k"),
        ("SUREFOOT_MAX_OUTPUT_TOKENS", "0"),
        ("SUREFOOT_JSON_MODE", "maybe"),
        ("OPENAI_BASE_URL", "sk-canary"),
        ("OPENAI_BASE_URL", "http://"),
        ("OPENAI_API_KEY", "sk-canary\nsecond line"),
        ("OPENAI_API_KEY", "“sk-canary”"),
        ("SSL_CERT_FILE", "no-such-file.pem"),
    ],
)
async def test_wrong_variable_blocks_and_is_named(server, make, monkeypatch, variable, value):
    monkeypatch.setenv(variable, value)
    model = make("openai-chat")
    with pytest.raises(ModelError, match=variable.removesuffix("FILE")) as caught:
        await model.complete(PACKET)
    assert (caught.value.kind, model.window, server.requests) == ("blocked", None, [])
    assert "canary" not in str(caught.value)


@pytest.mark.parametrize(("adapter", "variable"), [(OpenAI, "OPENAI_API_KEY"), (Anthropic, "ANTHROPIC_API_KEY")])
def test_hosted_api_with_no_key_blocks(adapter, variable):
    with pytest.raises(ModelError, match=f"Set {variable}") as caught:
        resolve(adapter._vendor, None, None)
    assert caught.value.kind == "blocked"


async def test_variables_are_read_for_each_request_and_keywords_override_them(server, make, monkeypatch):
    model = make("openai")
    server.default = Say("Hi.")
    await model.complete(PACKET)
    monkeypatch.setenv("OPENAI_API_KEY", " from-variable\n")
    await model.complete(PACKET)
    await make("openai", api_key="from-keyword", base_url=f"{server.url}/other/").complete(PACKET)
    await make("openai", api_key="").complete(PACKET)
    assert [(request.path, request.headers.get("authorization")) for request in server.requests] == [
        ("/v1/responses", None),
        ("/v1/responses", "Bearer from-variable"),
        ("/v1/other/responses", "Bearer from-keyword"),
        ("/v1/responses", None),
    ]


@pytest.mark.parametrize(
    ("host", "address"),
    [
        ("", "http://127.0.0.1:11434"),
        ("0.0.0.0", "http://0.0.0.0:11434"),
        (":5000", "http://127.0.0.1:5000"),
        ("gpu.example:5000/ollama/", "http://gpu.example:5000/ollama"),
        ("::1", "http://[::1]:11434"),
        ("[::1]:5000", "http://[::1]:5000"),
        ("https://gpu.example", "https://gpu.example"),
    ],
)
def test_ollama_host_may_be_written_short(monkeypatch, host, address):
    monkeypatch.setenv("OLLAMA_HOST", host)
    assert locate(Ollama._vendor, None).address == address


def test_repr_shows_no_key(make, api):
    model = make(api, api_key="sk-canary")
    assert repr(model) == f"{type(model).__name__}('m')"
    assert "canary" not in repr(resolve(model._vendor, None, "sk-canary"))


async def test_loopback_server_is_reached_without_the_proxy(server, model, monkeypatch):
    with MockServer() as proxy:
        monkeypatch.setenv("HTTP_PROXY", proxy.url.removesuffix("/v1"))
        server.script(Say("Hi."))
        await model.complete(PACKET)
    assert (len(server.requests), proxy.requests) == (1, [])


@pytest.mark.parametrize(
    ("variable", "value"), [("NO_PROXY", "::1/128,[::1]"), ("ALL_PROXY", "socks5://{}"), ("HTTP_PROXY", "ftp://{}")]
)
async def test_no_proxy_variable_keeps_a_local_model_from_being_reached(server, model, monkeypatch, variable, value):
    with MockServer() as proxy:
        monkeypatch.setenv(variable, value.format(proxy.url.split("/")[2]))
        server.script(Say("Hi."))
        assert ((await model.complete(PACKET)).text, proxy.requests) == ("Hi.", [])


async def test_other_hosts_go_through_the_proxy_whatever_no_proxy_holds(server, make, monkeypatch):
    monkeypatch.setenv("HTTP_PROXY", server.url.removesuffix("/v1"))
    monkeypatch.setenv("NO_PROXY", "::1/128,fe80::/10")
    server.script(Say("Hi."))
    await make("openai", base_url="http://model.invalid/v1").complete(PACKET)
    assert server.requests[0].path == "http://model.invalid/v1/responses"


async def test_headers_are_sent_and_their_secrets_are_never_shown(server, make, api):
    headers = {"X-Title": "The shop's order desk", "Authorization": "Bearer gateway-canary-0123"}
    model = make(api, api_key="other", headers=headers)
    server.script(Say("The shop's order desk has gateway-canary-0123"), Raw({"error": "gateway-canary-0123?"}, 401))
    assert (await model.complete(PACKET)).text == "The shop's order desk has [hidden]"
    with pytest.raises(ModelError, match="Check the model's headers") as caught:
        await model.complete(PACKET)
    assert "canary" not in str(caught.value)
    assert {name: server.requests[0].headers[name.lower()] for name in headers} == headers


@pytest.mark.parametrize(
    ("api", "given", "asked"),
    [
        ("openai-chat", "/v1/chat/completions", "/v1/chat/completions"),
        ("openai-chat", "/chat/completions/", "/chat/completions"),
        ("openai-chat", "/a%2Fb/chat/completions?api-version=1", "/a%2Fb/chat/completions?api-version=1"),
        ("openai", "/v1/responses", "/v1/responses"),
        ("openai", "/v1/chat/completions", "/v1/responses"),
        ("anthropic", "/gateway/v1/messages", "/gateway/v1/messages"),
        ("anthropic", "/v1?team=7", "/v1/messages?team=7"),
        ("ollama", "/api/chat", "/api/chat"),
        ("ollama", "/api", "/api/chat"),
        ("ollama", "/v1/chat/completions", "/api/chat"),
        ("ollama", "/api/api/chat", "/api/api/chat"),
    ],
)
async def test_base_url_may_be_the_url_of_a_whole_request(server, make, api, given, asked):
    server.script(Say("Hi."))
    await make(api, base_url=server.url.removesuffix("/v1") + given).complete(PACKET)
    assert server.requests[0].path == asked


async def test_ollama_is_told_not_to_cut_the_prompt(server, make):
    server.default = Say("Hi.")
    await make("ollama").complete(PACKET)
    await make("ollama", extra_body={"truncate": True}).complete(PACKET)
    assert [request.body["truncate"] for request in server.requests] == [False, True]


async def test_connection_is_reused_until_the_model_is_closed(server, model):
    server.default = Say("Hi.")
    await model.aclose()
    await model.complete(PACKET)
    await model.complete(PACKET)
    await model.aclose()
    await model.complete(PACKET)
    first, second, third = (request.port for request in server.requests)
    assert first == second != third


async def test_one_model_serves_two_loops(server, model):
    async def elsewhere():
        try:
            return await model.complete(PACKET)
        finally:
            await model.aclose()

    server.default = Say("Hi.")
    replies = [await model.complete(PACKET), await asyncio.to_thread(asyncio.run, elsewhere())]
    assert [reply.text for reply in replies] == ["Hi.", "Hi."]


async def test_examples_in_the_manual_run():
    page = (Path(__file__).parents[2] / "docs/guides/own-model.md").read_text(encoding="utf-8")
    names = {}
    for example in re.findall(r"```python\n(.*?)```", page, re.DOTALL):
        exec(example, names)
    own = names["AlwaysLookUp"]()
    assert isinstance(own, Model)
    assert (await own.complete(PACKET)).calls[0].tool == "lookup"
