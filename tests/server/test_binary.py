import os
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from surefoot.core.errors import SurefootError
from surefoot.server import conda_download, sdk_download
from surefoot.server.binary import find_temporal, installed_temporal
from tests.server.helpers import script


def cli(path, server="1.31.0"):
    return script(path, f"echo 'temporal version 0.0.0-DEV (Server {server}, UI 2.49.1)'")


class Sources:
    """Stands in for both downloads. Each hands over its file, or fails if it has none."""

    def __init__(self):
        self.sdk = self.conda = None
        self.tried = []

    def download(self, target):
        self.tried.append("sdk")
        if not self.sdk:
            raise SurefootError("no route")
        target.unlink(missing_ok=True)
        target.symlink_to(self.sdk)

    def download_from_conda(self, target):
        self.tried.append("conda")
        if not self.conda:
            raise SurefootError("no channel")
        target.parent.mkdir(parents=True, exist_ok=True)
        target.unlink(missing_ok=True)
        target.symlink_to(self.conda)


@pytest.fixture(autouse=True)
def sources(cache, tmp_path, monkeypatch):
    sources = Sources()
    monkeypatch.setattr(sdk_download, "download", sources.download)
    monkeypatch.setattr(conda_download, "download", sources.download_from_conda)
    monkeypatch.setenv("PATH", os.pathsep.join([str(tmp_path / "first"), str(tmp_path / "second")]))
    return sources


def test_path_comes_before_the_cache(sources, cache, tmp_path, capsys):
    cli(cache / "temporal" / "temporal")
    on_path = cli(tmp_path / "second" / "temporal", server="2.0.0")
    assert find_temporal() == installed_temporal() == on_path
    assert sources.tried == []
    assert capsys.readouterr() == ("", "")


@pytest.mark.parametrize(
    "body", ["echo 'temporal 3.1, a time tracker'", "exit 1", "echo 'temporal version 1.1.0 (Server 1.25.0, UI 2.30)'"]
)
def test_namesake_or_old_cli_on_path_is_passed_over(tmp_path, body):
    script(tmp_path / "first" / "temporal", body)
    assert installed_temporal() is None
    good = cli(tmp_path / "second" / "temporal")
    assert installed_temporal() == good


def test_looking_never_downloads(sources, cache):
    assert installed_temporal() is None
    assert sources.tried == []
    assert not cache.exists()


@pytest.mark.parametrize(("source", "tried"), [("sdk", ["sdk"]), ("conda", ["sdk", "conda"])])
def test_download_happens_once_and_says_so_in_one_line(sources, cache, tmp_path, capsys, source, tried):
    setattr(sources, source, cli(tmp_path / "download"))
    found = find_temporal()
    assert found.is_relative_to(cache)
    assert find_temporal() == installed_temporal() == found
    assert sources.tried == tried
    assert capsys.readouterr() == ("", f"Downloading the Temporal server to {cache}. This happens once.\n")


def test_download_that_is_too_old_falls_through(sources, tmp_path):
    sources.sdk, sources.conda = cli(tmp_path / "old", server="1.20.0"), cli(tmp_path / "new")
    assert find_temporal().resolve() == sources.conda


@pytest.mark.parametrize("source", ["sdk", "conda"])
def test_damaged_copy_is_fetched_again(sources, tmp_path, source):
    setattr(sources, source, cli(tmp_path / "download"))
    found = find_temporal()
    found.unlink()
    found.write_bytes(b"\x7fELF half")
    assert installed_temporal() is None
    assert find_temporal().resolve() == tmp_path / "download"


def test_callers_at_once_share_one_download(sources, tmp_path):
    sources.sdk = cli(tmp_path / "download")
    together = threading.Barrier(4)

    def find(_):
        together.wait()
        return find_temporal()

    with ThreadPoolExecutor(4) as pool:
        assert len(set(pool.map(find, range(4)))) == 1
    assert sources.tried == ["sdk"]


def test_failure_says_what_was_tried_and_what_to_do(tmp_path):
    old = cli(tmp_path / "first" / "temporal", server="1.25.0")
    with pytest.raises(SurefootError) as error:
        find_temporal()
    for part in (f"{old} is too old", "no route", "no channel", "brew install temporal", "TEMPORAL_ADDRESS"):
        assert part in str(error.value)


def test_unwritable_cache_is_named(cache):
    cache.touch()
    with pytest.raises(SurefootError, match="cannot be written"):
        find_temporal()
