import pytest
from genai_prices import Usage as ListedUsage
from genai_prices import calc_price

from surefoot.models import Ollama, Price, Usage
from surefoot.models.endpoints import locate
from surefoot.models.prices import Tokens, listed_usd
from tests.models.mock import Call, Raw, Say
from tests.models.packets import PACKET
from tests.models.vendors import check_response


async def usage_of(server, model, response):
    server.script(response)
    return (await model.complete(PACKET)).usage


@pytest.mark.parametrize("api", ["openai", "openai-chat", "anthropic"])
async def test_input_includes_cached_tokens_and_an_unknown_price_is_not_free(server, model):
    usage = await usage_of(server, model, Say("Hi.", tokens=(1000, 20), cached=600))
    assert usage == Usage(input_tokens=1000, output_tokens=20, cached_tokens=600, usd=None)


async def test_servers_own_count_is_reported_even_if_it_cut_the_prompt(server, model):
    server.script(Say("Hi.", tokens=(2000, 5)))
    usage = (await model.complete(PACKET.model_copy(update={"task": "word " * 9000}))).usage
    assert (usage.input_tokens, usage.estimated) == (2000, False)


@pytest.mark.parametrize("tokens", [None, (0, 0)])
async def test_missing_usage_is_estimated_and_still_priced(server, make, api, tokens):
    say = Say(calls=[Call("lookup", {"note": "word " * 100})], tokens=tokens)
    usage = await usage_of(server, make(api, price=Price(1, 1)), say)
    assert usage.estimated
    assert usage.input_tokens > len(PACKET.model_dump_json()) / 6
    assert usage.output_tokens >= 100
    assert usage.usd == (usage.input_tokens + usage.output_tokens) / 1e6


async def test_counts_that_compatible_servers_keep_elsewhere_are_found(server, make):
    counts = {"prompt_tokens": 100, "completion_tokens": 5, "total_tokens": 150, "prompt_cache_hit_tokens": 64}
    usage = await usage_of(server, make("openai-chat"), Raw(Say("Hi.").body("openai-chat") | {"usage": counts}))
    assert (usage.output_tokens, usage.cached_tokens) == (50, 64)


async def test_given_price_comes_before_the_variable_and_that_before_the_list(server, make, monkeypatch):
    say = Say("Hi.", tokens=(1_000_000, 100_000), cached=500_000)
    listed = calc_price(ListedUsage(input_tokens=1_000_000, cache_read_tokens=500_000, output_tokens=100_000), "gpt-5")
    assert (await usage_of(server, make("openai", "gpt-5"), say)).usd == float(listed.total_price)
    monkeypatch.setenv("SUREFOOT_PRICE", "2, 10, 0.5")
    assert (await usage_of(server, make("openai", "gpt-5"), say)).usd == 1 + 0.25 + 1
    assert (await usage_of(server, make("openai", "gpt-5", price=Price(4, 0)), say)).usd == 4


async def test_writing_to_anthropics_cache_is_charged(server, make):
    counts = {"input_tokens": 10, "cache_creation_input_tokens": 1000, "cache_read_input_tokens": 0, "output_tokens": 1}
    body = Say("Hi.").body("anthropic") | {"usage": counts}
    check_response("anthropic", body)
    model = make("anthropic", "claude-sonnet-4-5")
    written, plain = (
        await usage_of(server, model, Raw(body)),
        await usage_of(server, model, Say("Hi.", tokens=(1010, 1))),
    )
    assert written.input_tokens == 1010
    assert written.usd > plain.usd > 0


def test_list_goes_by_the_servers_address():
    tokens = Tokens(input=1000, output=10)
    assert listed_usd(tokens, "deepseek-v4-pro", "https://api.deepseek.com", "openai") > 0
    assert listed_usd(tokens, "deepseek-v4-pro", "http://localhost:8000/v1", "openai") is None


def test_listed_model_with_no_rate_for_tokens_is_not_free():
    assert listed_usd(Tokens(input=1000, output=10), "whisper-1", "https://api.openai.com/v1", "openai") is None


async def test_ollama_is_free_only_where_this_machine_does_the_work(server, make):
    assert (await usage_of(server, make("ollama", "qwen3:8b"), Say("Hi."))).usd == 0
    assert (await usage_of(server, make("ollama", "gpt-oss:120b-cloud"), Say("Hi."))).usd is None
    hosts = ("localhost", "0.0.0.0", "::1", "gpu.example", "192.0.2.1")
    assert [locate(Ollama._vendor, host).is_local for host in hosts] == [True, True, True, False, False]


def test_window_is_given_or_listed_or_unknown(make, monkeypatch):
    assert make("anthropic", "claude-haiku-4-5").window == 200_000
    assert [make(api, "unheard-of").window for api in ("openai", "ollama")] == [None, None]
    monkeypatch.setenv("SUREFOOT_WINDOW", "8192")
    assert make("anthropic", "claude-haiku-4-5").window == 8192
    assert make("ollama", window=4096).window == 4096
