"""The other tests lean on the mock and on the checker, so these hold both to the vendors' SDKs."""

import copy

import pytest

from tests.models.mock import Call, Say
from tests.models.packets import PACKET, after
from tests.models.vendors import check_request, check_response, messages_of


@pytest.mark.parametrize(
    "say", [Say("Hello."), Say("One moment.", [Call("lookup", {"id": 7})], cached=40), Say("Hel", cut_off=True)]
)
def test_mock_replies_are_of_the_vendors_types(api, say):
    check_response(api, say.body(api))
    with pytest.raises(ValueError, match="Extra inputs"):
        check_response(api, say.body(api) | {"invented": 1})


@pytest.mark.parametrize("api", ["openai", "anthropic", "ollama"])
def test_mock_reasoning_is_of_the_vendors_types(api):
    body = Say("Hello.", thinking="Hm.").body(api)
    check_response(api, body)
    assert "Hm." in str(body)


@pytest.mark.parametrize(
    "spoil",
    [
        lambda body: body.update(invented=1),
        lambda body: body.update(model=7),
        lambda body: body.pop("model") and body["tools"].append(7),
        lambda body: body["tools"][0].update(invented=1),
        lambda body: body["tools"][0].get("function", body["tools"][0]).update(name="crm.find"),
        lambda body: messages_of(body)[-1].update(invented=1),
        lambda body: messages_of(body)[-2].update(invented=1),
        lambda body: messages_of(body)[0].update(content=7),
        lambda body: messages_of(body)[0].pop("role"),
    ],
)
async def test_checker_refuses_an_unknown_missing_or_wrong_field(server, model, api, spoil):
    server.script(Say(calls=[Call("lookup", {"id": 7})]), Say("Done."))
    await model.complete(after(PACKET, await model.complete(PACKET)))
    body = copy.deepcopy(server.requests[-1].body)
    check_request(api, body)
    spoil(body)
    with pytest.raises(ValueError):
        check_request(api, body)


async def test_path_and_headers_are_those_that_the_sdk_sends(server, make, api):
    import anthropic
    import ollama
    import openai

    server.default = Say("Hello.")
    root, key, messages = server.url.removesuffix("/v1"), "k-1", [{"role": "user", "content": "Hi"}]
    if api == "anthropic":
        async with anthropic.AsyncAnthropic(base_url=root, api_key=key) as client:
            await client.messages.create(model="m", max_tokens=10, messages=messages)
    elif api == "ollama":
        async with ollama.AsyncClient(root, headers={"authorization": f"Bearer {key}"}) as client:
            await client.chat(model="m", messages=messages)
    else:
        async with openai.AsyncOpenAI(base_url=server.url, api_key=key) as client:
            if api == "openai":
                await client.responses.create(model="m", input=messages)
            else:
                await client.chat.completions.create(model="m", messages=messages)
    await make(api, api_key=key).complete(PACKET)

    theirs, ours = server.requests
    assert ours.path == theirs.path
    for name in ("authorization", "x-api-key", "anthropic-version", "content-type"):
        assert ours.headers.get(name) == theirs.headers.get(name)
