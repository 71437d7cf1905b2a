"""The other HTTP clients choose their proxy as models do."""

import httpx
import pytest

from surefoot.activities.notify.posting import post
from surefoot.memory.embedders import HostedModel
from tests.models.mock import MockServer, Raw


@pytest.fixture(autouse=True)
def awkward_variables(server, monkeypatch):
    with MockServer() as proxy:
        monkeypatch.setenv("HTTP_PROXY", proxy.url.removesuffix("/v1"))
        monkeypatch.setenv("NO_PROXY", "::1/128")
        yield
    assert proxy.requests == []


async def test_notice_reaches_a_local_receiver(server):
    server.script(Raw())
    await post(httpx.URL(server.url), b"{}", {})
    assert len(server.requests) == 1


def test_embeddings_come_from_a_local_server_whose_base_url_is_that_of_a_chat(server, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", f"{server.url}/chat/completions")
    server.script(Raw({"data": [{"embedding": [1.0]}]}))
    model = HostedModel("m")
    assert (model.embed(["a"]), server.requests[0].path) == ([[1.0]], "/v1/embeddings")
    model.close()
