import contextlib
import os

import pytest
from structlog.testing import capture_logs

from surefoot.memory import open_store
from tests.memory.support import MockEmbeddings
from tests.postgres import postgres  # noqa: F401


@pytest.fixture(autouse=True)
def own_settings(monkeypatch, tmp_path):
    for name in [name for name in os.environ if name.startswith(("SUREFOOT_", "OPENAI_"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("SUREFOOT_HOME", str(tmp_path / "home"))


@pytest.fixture(params=["sqlite", "postgresql"])
def url(request, tmp_path):
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path}/memory.db"
    server = request.getfixturevalue("postgres")
    # Much quicker than a new database, and as empty.
    server.execute("DROP SCHEMA public CASCADE; CREATE SCHEMA public")
    return server.url()


@pytest.fixture
def opened(url, monkeypatch):
    """Opens a store on the test's database, as another worker would, with the given SUREFOOT_EMBEDDINGS."""
    with contextlib.ExitStack() as stack:

        def open_one(embeddings=""):
            monkeypatch.setenv("SUREFOOT_EMBEDDINGS", embeddings)
            return stack.enter_context(contextlib.closing(open_store(url)))

        yield open_one


@pytest.fixture
def store(opened):
    return opened()


@pytest.fixture
def endpoint(monkeypatch):
    with MockEmbeddings() as mock:
        monkeypatch.setenv("SUREFOOT_EMBEDDINGS_URL", mock.url)
        yield mock


@pytest.fixture
def logged():
    with capture_logs() as events:
        yield events
