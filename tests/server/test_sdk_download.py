import pytest

from surefoot.core.errors import SurefootError
from surefoot.server import sdk_download
from tests.server.helpers import address_of


@pytest.fixture
def target(tmp_path):
    (tmp_path / "cache").mkdir()
    return tmp_path / "cache" / "temporal"


def route_through(monkeypatch, proxy):
    for name in ("HTTPS_PROXY", "https_proxy"):
        monkeypatch.setenv(name, f"http://{address_of(proxy)}")
    for name in ("NO_PROXY", "no_proxy"):
        monkeypatch.delenv(name, raising=False)


def test_closed_network_fails_quietly_and_leaves_nothing(target, refusing, monkeypatch, capfd):
    route_through(monkeypatch, refusing)
    monkeypatch.setattr(sdk_download, "STALL_SECONDS", 120)
    with pytest.raises(SurefootError, match="failed to download"):
        sdk_download.download(target)
    assert capfd.readouterr() == ("", "")
    assert list(target.parent.iterdir()) == []


def test_silent_network_is_given_up_on(target, mute, monkeypatch):
    route_through(monkeypatch, mute)
    monkeypatch.setattr(sdk_download, "STALL_SECONDS", 3)
    with pytest.raises(SurefootError, match="nothing arrived for 3 seconds"):
        sdk_download.download(target)


def sdk_writes(monkeypatch, name):
    monkeypatch.setattr(sdk_download, "_PROGRAM", f"import sys; open(sys.argv[1] + '/{name}', 'w').write('binary')")


def test_whole_file_is_moved_into_place_and_an_interrupted_one_cleared(target, monkeypatch):
    (target.parent / "download-killed").mkdir()
    (target.parent / "download-killed" / "temporal.downloading").touch()
    sdk_writes(monkeypatch, "temporal-sdk-python-1.38.0")
    sdk_download.download(target)
    assert list(target.parent.iterdir()) == [target]
    assert target.read_text() == "binary"


def test_half_a_file_is_never_taken(target, monkeypatch):
    sdk_writes(monkeypatch, "temporal-sdk-python-1.38.0.downloading")
    with pytest.raises(SurefootError, match="without a file"):
        sdk_download.download(target)
    assert not target.exists()
