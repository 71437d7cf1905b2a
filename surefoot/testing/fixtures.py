"""The pytest plugin. pytest loads it in every project that has Surefoot installed, so it imports little."""

from collections.abc import AsyncIterator, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from surefoot.server.embedded import EmbeddedServer
    from surefoot.testing.harness import Harness


@pytest.fixture(scope="session")
def surefoot_server(tmp_path_factory: pytest.TempPathFactory) -> Iterator["EmbeddedServer"]:
    """A Temporal server of the test session's own."""
    from surefoot.server import embedded

    home = tmp_path_factory.mktemp("surefoot")
    try:
        yield embedded.up(home, scratch=True)
    finally:
        embedded.down(home)


try:
    import pytest_asyncio
except ImportError:

    @pytest.fixture(name="harness")
    def _missing() -> None:
        pytest.fail("The harness fixture needs pytest-asyncio. Run: pip install pytest-asyncio", pytrace=False)

else:

    @pytest_asyncio.fixture
    async def harness(surefoot_server: "EmbeddedServer", tmp_path: Path) -> AsyncIterator["Harness"]:
        """Runs agents through the real engine: `run = await harness.run(agent, goal, model=ScriptedModel(...))`."""
        from surefoot.server.connection import connect_to
        from surefoot.testing.harness import Harness

        home = tmp_path / "surefoot-home"
        made = Harness(await connect_to(surefoot_server, home), home)
        try:
            yield made
        finally:
            await made.stop()
