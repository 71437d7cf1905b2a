"""The real server, on a free loopback port, over the harness's Temporal and workers."""

import contextlib
import json
import secrets

import httpx
import pytest

from surefoot.web import app, server
from surefoot.web.access import Access
from tests.cli.conftest import new_server


class Site:
    def __init__(self, harness, file):
        self.harness, self.file = harness, file
        self.token = secrets.token_hex(16)
        self.access = {"tokens": []}
        self.stack = contextlib.AsyncExitStack()
        self.save()

    async def replica(self, client=None):
        """Start a server that shares only its settings with the others. Gives its app and its address."""
        built = app.build(client or self.harness.client, Access(self.token, self.file))
        listener = self.stack.enter_context(server.listen("127.0.0.1", 0))
        await self.stack.enter_async_context(server.running(built, listener))
        return built, server.url_of(listener)

    def save(self):
        self.file.write_text(json.dumps(self.access))

    def grant(self, name, rights, **more):
        """A new token. `more` takes `roles`, `users` and `environments`."""
        token = secrets.token_hex(16)
        self.access["tokens"].append({"name": name, "token": token, "rights": list(rights), **more})
        self.save()
        return token

    def revoke(self, name):
        self.access["tokens"] = [each for each in self.access["tokens"] if each["name"] != name]
        self.save()

    def link(self, token=None):
        return f"{self.url}/signin?token={token or self.token}"

    def http(self, token=None):
        """A client with that token, or with none."""
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        client = httpx.AsyncClient(base_url=self.url, headers=headers, timeout=60, trust_env=False, verify=False)
        self.stack.push_async_callback(client.aclose)
        return client


@contextlib.asynccontextmanager
async def open_site(harness, folder):
    made = Site(harness, folder / "access.yaml")
    async with made.stack:
        made.app, made.url = await made.replica()
        yield made


@pytest.fixture(scope="session")
def surefoot_server(tmp_path_factory):
    """An inbox polls a list that reads every test's open runs. So this server holds no other folder's runs."""
    yield from new_server(tmp_path_factory)


@pytest.fixture
async def site(harness, tmp_path):
    async with open_site(harness, tmp_path) as made:
        yield made
