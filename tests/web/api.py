"""Small parts that the API's tests share."""

import contextlib
from urllib.parse import quote

from surefoot.testing import ScriptedModel, call


def refused(response, status, words):
    assert response.status_code == status, response.text
    assert words in response.json()["detail"]


def path_of(run, verb=None):
    """The run's address, or that of an answer to its first ask."""
    path = f"/api/runs/{quote(run.id, safe='')}"
    return f"{path}/asks/{run.pending[0].id}/{verb}" if verb else path


async def waiting(site, bank, **request):
    """A run that waits for its payment to be approved."""
    return await site.harness.run(bank.agent(), "Pay", model=ScriptedModel(call("pay", amount=10), "Paid."), **request)


@contextlib.asynccontextmanager
async def events_of(http, path, headers=None, json=None):
    async def parsed(lines):
        fields = {}
        async for line in lines:
            if line:
                name, _, fields[name] = line.partition(": ")
                continue
            if "data" in fields:
                yield fields
            fields = {}

    async with http.stream("POST" if json else "GET", path, headers=headers, json=json) as response:
        assert response.headers["content-type"].startswith("text/event-stream")
        async with contextlib.aclosing(parsed(response.aiter_lines())) as events:
            yield events
