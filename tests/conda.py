"""Programs that tests need, such as PostgreSQL, from conda-forge. The machine needs no conda."""

import hashlib
import shutil
from pathlib import Path

import platformdirs
from filelock import FileLock

from surefoot.core.errors import SurefootError
from surefoot.environment import blocking
from surefoot.environment.redaction import redact

CHANNEL = "conda-forge"
_REQUEST_SECONDS = 600


def prefix(*specs: str) -> Path:
    """Where `install` puts these packages, whether or not they are there yet."""
    digest = hashlib.sha256("\n".join(sorted(specs)).encode()).hexdigest()[:12]
    return platformdirs.user_cache_path("surefoot") / "conda" / digest


def install(*specs: str) -> Path:
    """The folder that holds these packages and what they need. They are downloaded once."""
    target = prefix(*specs)
    # Packages have their folder's path written into them, so a finished folder is marked, not renamed into place.
    complete = target / ".complete"
    if complete.exists():
        return target
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(target.with_suffix(".lock")):
            if not complete.exists():
                _install_afresh(specs, target)
                complete.touch()
    except Exception as error:  # rattler's errors have no base class of their own.
        raise SurefootError(f"Could not install {', '.join(specs)} from {CHANNEL}: {redact(str(error))}") from error
    return target


def _install_afresh(specs: tuple[str, ...], target: Path) -> None:
    downloads = target.with_suffix(".downloads")
    for leftover in (target, downloads):
        shutil.rmtree(leftover, ignore_errors=True)
    try:
        blocking.run(_solve_and_link(specs, target, downloads))
    finally:
        shutil.rmtree(downloads, ignore_errors=True)


async def _solve_and_link(specs: tuple[str, ...], target: Path, downloads: Path) -> None:
    import rattler

    client = rattler.Client.default_client(timeout=_REQUEST_SECONDS)
    records = await rattler.solve(
        [CHANNEL],
        specs,
        gateway=rattler.Gateway(cache_dir=downloads / "index", client=client),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(records, target, cache_dir=downloads / "packages", client=client, show_progress=False)
