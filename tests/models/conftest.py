import os
from itertools import groupby

import pytest

from surefoot.models.providers import PROVIDERS
from tests.models.mock import MockServer
from tests.models.vendors import check_request


@pytest.fixture(autouse=True)
def no_model_settings(monkeypatch):
    """A developer's own keys and servers must never be used."""
    for name in list(os.environ):
        if name.startswith(("OPENAI_", "ANTHROPIC_", "OLLAMA_", "SUREFOOT_")) or name.upper().endswith("_PROXY"):
            monkeypatch.delenv(name)


@pytest.fixture
def extensions():
    """A test adds the fields that its server knows and the vendor's SDK does not."""
    return set()


@pytest.fixture
def server(no_model_settings, monkeypatch, extensions):
    """Every provider points here, and every request that any test makes is checked against the vendor's types."""
    with MockServer() as server:
        for name, value in server.env.items():
            monkeypatch.setenv(name, value)
        yield server
    # Some tests send the same request hundreds of times.
    for (api, body), _ in groupby((request.api, request.body) for request in server.requests if request.api):
        check_request(api, body, extensions)


@pytest.fixture(params=PROVIDERS)
def api(request):
    return request.param


@pytest.fixture
async def make(server):
    made = []

    def make(api, name="m", **keywords):
        made.append(PROVIDERS[api].adapter(name, **keywords))
        return made[-1]

    yield make
    for model in made:
        await model.aclose()


@pytest.fixture
def model(make, api):
    return make(api)
