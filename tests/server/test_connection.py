import asyncio
import threading
import traceback

import pytest

from surefoot.core.errors import SurefootError
from surefoot.server import connection, embedded
from surefoot.server.connection import connect, connect_to
from surefoot.server.embedded import EmbeddedServer
from surefoot.storage.payloads import store_of
from tests.browser import open_page
from tests.server.helpers import address_of


@pytest.fixture
def server(surefoot_server):
    return surefoot_server


async def refusal():
    """All that a user could see of the failure to connect, traceback included."""
    with pytest.raises(SurefootError) as error:
        await connect()
    return "".join(traceback.format_exception(error.value))


async def test_embedded_server_starts_when_needed_and_settings_without_an_address_leave_it_as_it_is(home, monkeypatch):
    with pytest.raises(SurefootError, match="surefoot up"):
        await connect(start=False)
    assert not home.exists()

    first = await connect()
    server = embedded.running(home)
    assert (first.address, first.ui, first.embedded) == (server.address, server.ui, True)
    assert store_of(first.temporal).files.folder == home / "results"
    assert (await connect(start=False)).address == server.address

    monkeypatch.setenv("TEMPORAL_ADDRESS", " ")
    monkeypatch.setenv("TEMPORAL_NAMESPACE", "elsewhere")
    monkeypatch.setenv("TEMPORAL_API_KEY", "for-the-cloud")
    found = await connect()
    assert (found.embedded, found.temporal.namespace) == (True, "default")


async def test_event_loop_goes_on_while_the_server_starts(server, monkeypatch):
    loop_ran = threading.Event()
    loop = asyncio.get_running_loop()

    def slow_up(home):
        loop.call_soon_threadsafe(loop_ran.set)
        assert loop_ran.wait(60)
        return server

    monkeypatch.setattr(embedded, "up", slow_up)
    assert (await connect()).address == server.address


async def test_named_server_is_used_and_nothing_starts(server, home, monkeypatch):
    monkeypatch.setenv("TEMPORAL_ADDRESS", server.address)
    monkeypatch.setenv("TEMPORAL_API_KEY", "")
    monkeypatch.setenv("TEMPORAL_NAMESPACE", "")
    found = await connect()
    assert (found.address, found.embedded, found.link("t-42")) == (server.address, False, None)
    assert store_of(found.temporal).files.folder == home / "results"
    assert not home.exists()


async def test_profile_names_the_server_and_the_link_follows_its_namespace(server, tmp_path, monkeypatch):
    (tmp_path / "temporal.toml").write_text(
        f'[profile.work]\naddress = "{server.address}"\nnamespace = "temporal-system"\n'
    )
    monkeypatch.setenv("TEMPORAL_PROFILE", "work")
    monkeypatch.setenv("SUREFOOT_UI_URL", "https://ui.example/temporal/")
    link = (await connect()).link("a/b c")
    assert link == "https://ui.example/temporal/namespaces/temporal-system/workflows/a%2Fb%20c"


async def test_server_that_is_down_names_the_variable(refusing, monkeypatch):
    monkeypatch.setattr(connection, "CONNECT_SECONDS", 2)  # macOS drops such connections, and Linux refuses them.
    monkeypatch.setenv("TEMPORAL_ADDRESS", address_of(refusing))
    with pytest.raises(
        SurefootError, match=f"{address_of(refusing)}: (Connection refused|no answer).*TEMPORAL_ADDRESS"
    ):
        await connect()


async def test_silent_server_does_not_hang(mute, monkeypatch):
    monkeypatch.setattr(connection, "CONNECT_SECONDS", 0.3)
    monkeypatch.setenv("TEMPORAL_ADDRESS", address_of(mute))
    with pytest.raises(SurefootError, match=r"no answer in 0\.3 seconds.*TEMPORAL_ADDRESS"):
        await connect()
    with pytest.raises(SurefootError, match="surefoot down"):
        await connect_to(EmbeddedServer(address_of(mute), ui="", pid=0))


@pytest.mark.parametrize("shape", ["http://{}", "buyer:hunter2@{}", "{}/hunter2", "{}00000", "{} hunter2"])
async def test_bad_address_is_refused_and_not_repeated(refusing, monkeypatch, shape):
    monkeypatch.setenv("TEMPORAL_ADDRESS", shape.format(address_of(refusing)))
    shown = await refusal()
    assert "Set TEMPORAL_ADDRESS to HOST:PORT" in shown
    assert "hunter2" not in shown


async def test_missing_namespace_names_the_variable(server, monkeypatch):
    monkeypatch.setenv("TEMPORAL_ADDRESS", server.address)
    monkeypatch.setenv("TEMPORAL_NAMESPACE", "absent")
    assert "no namespace 'absent'. Set TEMPORAL_NAMESPACE" in await refusal()


async def test_key_for_a_server_without_tls_is_explained_and_not_shown(server, monkeypatch):
    monkeypatch.setenv("TEMPORAL_ADDRESS", server.address)
    monkeypatch.setenv("TEMPORAL_API_KEY", "hunter2")
    shown = await refusal()
    assert "TEMPORAL_TLS" in shown
    assert "hunter2" not in shown


async def test_refused_key_is_hidden_even_if_the_server_repeats_it(refusing, monkeypatch):
    async def refuse(config):
        raise connection.RPCError(f"bad key {config['api_key']}", connection.RPCStatusCode.UNAUTHENTICATED, b"")

    monkeypatch.setattr(connection, "_open", refuse)
    monkeypatch.setenv("TEMPORAL_ADDRESS", address_of(refusing))
    monkeypatch.setenv("TEMPORAL_API_KEY", "hunter2")
    shown = await refusal()
    assert "refused access" in shown
    assert "hunter2" not in shown


async def test_broken_profile_is_reported_without_its_text(tmp_path):
    (tmp_path / "temporal.toml").write_text('[profile.default]\napi_key = "hunter2\n')
    shown = await refusal()
    assert "line 2" in shown
    assert "hunter2" not in shown


@pytest.mark.parametrize("variable", ["TEMPORAL_PROFILE", "TEMPORAL_TLS_CLIENT_CERT_PATH"])
async def test_setting_that_points_at_nothing_is_reported(monkeypatch, variable):
    monkeypatch.setenv(variable, "absent")
    with pytest.raises(SurefootError, match=r"Cannot read Temporal's settings.*absent"):
        await connect()


async def test_link_shows_the_workflow_in_a_browser(server):
    found = await connect_to(server)
    async with open_page() as page:
        for workflow_id in ["a/b c~2?d#e&é", "50% off/a%2Fb", "start-workflow"]:
            started = await found.temporal.start_workflow("Marker", id=workflow_id, task_queue="nobody")
            await page.goto(found.link(workflow_id))
            await page.get_by_text("Marker").first.wait_for()
            assert workflow_id in await page.inner_text("body")
            await started.terminate()
