"""Temporal's CLI from conda-forge. Its package holds one static program, so it needs no conda and no other package."""

import hashlib
import platform
import re
import shutil
import sys
import tarfile
import tempfile
import zipfile
from pathlib import Path

import httpx

from surefoot.core.errors import SurefootError
from surefoot.environment.redaction import redact

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

CHANNEL = "https://conda.anaconda.org/conda-forge"
PACKAGE = "temporalio-cli-1.7.0"
_STALL_SECONDS = 60
_PLATFORMS = {
    ("Linux", "x86_64"): "linux-64",
    ("Linux", "aarch64"): "linux-aarch64",
    ("Linux", "ppc64le"): "linux-ppc64le",
    ("Darwin", "x86_64"): "osx-64",
    ("Darwin", "arm64"): "osx-arm64",
    ("Windows", "AMD64"): "win-64",
}
_INDEX_ENTRY = re.compile(rb'"(%b-\w+\.conda)":\s*\{[^{}]*?"sha256":\s*"([0-9a-f]{64})"' % re.escape(PACKAGE).encode())


def download(target: Path) -> None:
    """Write the binary to `target` atomically. The caller must hold the lock on the download cache."""
    if not (subdir := _PLATFORMS.get((platform.system(), platform.machine()))):
        raise SurefootError(f"it has no build for {platform.system()} on {platform.machine()}")
    target.parent.mkdir(parents=True, exist_ok=True)
    for leftover in target.parent.glob("download-*"):
        shutil.rmtree(leftover, ignore_errors=True)
    with tempfile.TemporaryDirectory(prefix="download-", dir=target.parent, ignore_cleanup_errors=True) as temporary:
        index, package, program = (Path(temporary, name) for name in ("index", "package", target.name))
        try:
            _fetch(f"{CHANNEL}/{subdir}/repodata.json.zst", index)
            name, checksum = _find_build(index)
            if _fetch(f"{CHANNEL}/{subdir}/{name}", package) != checksum:
                raise SurefootError(f"{name} does not have the SHA-256 checksum that the channel lists")
            _unpack(package, name, program)
        except (httpx.HTTPError, zstd.ZstdError, zipfile.BadZipFile, tarfile.TarError, EOFError, KeyError) as error:
            raise SurefootError(redact(str(error).partition("\n")[0] or type(error).__name__)) from error
        program.chmod(0o755)
        program.replace(target)


def _fetch(url: str, path: Path) -> str:
    """Save the file, and return its SHA-256 checksum."""
    with httpx.stream("GET", url, follow_redirects=True, timeout=_STALL_SECONDS) as response, path.open("w+b") as file:
        file.writelines(response.raise_for_status().iter_bytes())
        file.seek(0)
        return hashlib.file_digest(file, "sha256").hexdigest()


def _find_build(index: Path) -> tuple[str, str]:
    """The package's file name and checksum. The index is searched in pieces: parsed whole, it takes over 1 GB."""
    with zstd.open(index) as entries:
        window = b""
        while piece := entries.read(2**20):
            window = window[-(2**14) :] + piece
            if found := _INDEX_ENTRY.search(window):
                return found[1].decode(), found[2].decode()
    raise SurefootError(f"it does not list {PACKAGE} for this platform")


def _unpack(package: Path, name: str, program: Path) -> None:
    with (
        zipfile.ZipFile(package) as outer,
        outer.open(f"pkg-{name.removesuffix('.conda')}.tar.zst") as packed,
        zstd.open(packed) as unpacked,
        tarfile.open(fileobj=unpacked, mode="r|") as files,
    ):
        for member in files:
            # On Windows it is in Library/bin.
            if f"/{member.name}".endswith(f"/bin/{program.name}") and (source := files.extractfile(member)):
                with program.open("wb") as file:
                    shutil.copyfileobj(source, file)
                return
    raise SurefootError(f"{name} does not hold {program.name}")
