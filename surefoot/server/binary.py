"""Finds Temporal's CLI, which holds the dev server and the Web UI, and downloads it if need be."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import platformdirs
from filelock import FileLock

from surefoot.core.errors import SurefootError
from surefoot.server import sdk_download

# A build from source reports version 0.0.0-DEV, so check the version of the server inside the CLI instead.
_OLDEST_SERVER = (1, 31)
_OLDEST_CLI = "1.7"
_VERSION = re.compile(r"^temporal(?:\.exe)? version \S+ \(server (\d+)\.(\d+)", re.IGNORECASE | re.MULTILINE)
_NAME = "temporal.exe" if os.name == "nt" else "temporal"


def installed_temporal() -> Path | None:
    """A usable CLI on PATH or in our cache. Never downloads."""
    candidates = [*_on_path(), _sdk_copy(), _conda_copy()]
    return next((path for path in candidates if _problem(path) is None), None)


def find_temporal() -> Path:
    """A usable CLI: from PATH, our cache, the SDK's download or conda-forge, in that order."""
    if found := installed_temporal():
        return found
    cache = _sdk_copy().parent
    try:
        cache.mkdir(parents=True, exist_ok=True)
        print(f"Downloading the Temporal server to {cache.parent}. This happens once.", file=sys.stderr, flush=True)
        with FileLock(cache / "lock"):
            # Another process may have finished while we waited for the lock.
            return installed_temporal() or _download()
    except OSError as error:
        raise _not_found([f"the cache {cache} cannot be written: {error.strerror or error}"]) from error


def _download() -> Path:
    from surefoot.server import conda_download  # Only a first start needs it, and its imports are slow.

    failures = []
    for source, download, path in (
        ("the SDK's download", sdk_download.download, _sdk_copy()),
        ("conda-forge", conda_download.download, _conda_copy()),
    ):
        try:
            download(path)
        except SurefootError as error:
            failures.append(f"{source}: {error}")
            continue
        if (problem := _problem(path)) is None:
            return path
        failures.append(f"{source}: {path} {problem}")
    raise _not_found([f"the cache {_sdk_copy().parent.parent}: no usable copy", *failures])


def _on_path() -> list[Path]:
    found = (shutil.which(_NAME, path=folder) for folder in os.get_exec_path())
    return list(dict.fromkeys(Path(path).absolute() for path in found if path))


def _sdk_copy() -> Path:
    return platformdirs.user_cache_path("surefoot") / "temporal" / _NAME


def _conda_copy() -> Path:
    # Surefoot 0.1 chose this folder. With the same path, an upgrade does not download the CLI again.
    return platformdirs.user_cache_path("surefoot") / "conda" / "1b48180378e6" / "bin" / _NAME


def _problem(path: Path) -> str | None:
    """Why this file is not a usable CLI, or None if it is one."""
    try:
        answer = subprocess.run([path, "--version"], stdin=subprocess.DEVNULL, capture_output=True, timeout=30)
    except OSError as error:
        return f"does not run ({error.strerror})"
    except subprocess.TimeoutExpired:
        return "does not answer --version"
    if not (version := _VERSION.search(answer.stdout.decode(errors="replace"))):
        return "is not Temporal's CLI"
    if (int(version[1]), int(version[2])) < _OLDEST_SERVER:
        return f"is too old (server {version[1]}.{version[2]})"
    return None


def _not_found(failures: list[str]) -> SurefootError:
    on_path = "; ".join(f"{path} {_problem(path)}" for path in _on_path()) or f"no `{_NAME}` on it"
    tried = "".join(f"  - {line}\n" for line in (f"PATH: {on_path}", *failures))
    return SurefootError(
        f"Could not get Temporal's CLI, which holds the embedded server. Tried:\n{tried}"
        f"Put version {_OLDEST_CLI} or newer on PATH, for example with `brew install temporal` or "
        "`conda install -c conda-forge temporalio-cli`. Or set TEMPORAL_ADDRESS to a server of your own."
    )
