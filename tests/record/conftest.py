import pytest
import pytest_asyncio

from surefoot.server import connection
from surefoot.storage.store import Store
from surefoot.testing.harness import Harness
from tests.postgres import postgres  # noqa: F401
from tests.web.conftest import site  # noqa: F401


@pytest.fixture(params=["sqlite", "postgres"])
def database_url(request):
    return request.getfixturevalue("postgres").create_database() if request.param == "postgres" else None


@pytest_asyncio.fixture
async def on_each_database(database_url, surefoot_server, tmp_path, monkeypatch):
    """A harness whose client and workers share the database."""
    monkeypatch.setattr(connection, "Store", lambda home: Store(home, database_url))
    harness = Harness(await connection.connect_to(surefoot_server, tmp_path), None)
    yield harness
    await harness.stop()
