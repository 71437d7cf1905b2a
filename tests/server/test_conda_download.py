import functools
import hashlib
import io
import json
import platform
import subprocess
import sys
import tarfile
import threading
import zipfile
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from surefoot.core.errors import SurefootError
from surefoot.server import conda_download
from surefoot.server.conda_download import PACKAGE, download, zstd


@pytest.fixture
def channel(tmp_path, monkeypatch):
    """The folder of a channel that is served over HTTP, to a machine that says that it is an Arm Mac."""
    handler = functools.partial(SimpleHTTPRequestHandler, directory=tmp_path / "channel")
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setattr(conda_download, "CHANNEL", f"http://127.0.0.1:{server.server_port}")
        pretend(monkeypatch, "Darwin", "arm64")
        yield tmp_path / "channel"
        server.shutdown()


def pretend(monkeypatch, system, machine):
    monkeypatch.setattr(platform, "system", lambda: system)
    monkeypatch.setattr(platform, "machine", lambda: machine)


def publish(folder, program="bin/temporal", stem=f"{PACKAGE}-h1_0"):
    folder.mkdir(parents=True)
    with tarfile.open(fileobj=(files := io.BytesIO()), mode="w") as tar:
        for path in ("share/completions/temporal", program):
            member = tarfile.TarInfo(path)
            member.size = len(path)
            tar.addfile(member, io.BytesIO(path.encode()))
    package = folder / f"{stem}.conda"
    with zipfile.ZipFile(package, "w") as archive:
        archive.writestr(f"pkg-{stem}.tar.zst", zstd.compress(files.getvalue()))
    entry = {"depends": [], "sha256": hashlib.sha256(package.read_bytes()).hexdigest()}
    # This puts the entry across the border between two pieces of the index.
    index = {"info": "x" * (2**20 - 100), "packages.conda": {package.name: entry}}
    (folder / "repodata.json.zst").write_bytes(zstd.compress(json.dumps(index).encode()))
    return package


@pytest.mark.parametrize(
    ("system", "machine", "subdir", "program"),
    [
        ("Linux", "aarch64", "linux-aarch64", "bin/temporal"),
        ("Darwin", "arm64", "osx-arm64", "bin/temporal"),
        ("Windows", "AMD64", "win-64", "Library/bin/temporal.exe"),
    ],
)
def test_only_this_platforms_program_is_kept(channel, cache, monkeypatch, system, machine, subdir, program):
    pretend(monkeypatch, system, machine)
    publish(channel / subdir, program)
    (cache / "download-interrupted").mkdir(parents=True)
    download(target := cache / program.rpartition("/")[2])
    assert (list(cache.iterdir()), target.read_text(), target.stat().st_mode & 0o777) == ([target], program, 0o755)


def test_package_with_another_checksum_is_not_unpacked(channel, cache):
    package = publish(channel / "osx-arm64")
    package.write_bytes(package.read_bytes() + b"changed")
    with pytest.raises(SurefootError, match="checksum"):
        download(cache / "temporal")
    assert list(cache.iterdir()) == []


def test_channel_without_the_pinned_version_says_so(channel, cache):
    with pytest.raises(SurefootError, match="404"):
        download(cache / "temporal")
    publish(channel / "osx-arm64", stem="temporalio-cli-1.6.0-h1_0")
    with pytest.raises(SurefootError, match=f"does not list {PACKAGE}"):
        download(cache / "temporal")


def test_slow_libraries_load_only_on_use():
    program = "import sys, surefoot.server.embedded; print({'httpx', 'temporalio'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "set()\n"
