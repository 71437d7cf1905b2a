"""Checks that bubblewrap works on this machine, and builds the command line that sandboxes a program."""

import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path

from surefoot.authoring.outcomes import ToolError

# Not the whole of /etc, which holds keys and passwords.
_ETC = """alternatives ld.so.cache localtime passwd group hosts resolv.conf nsswitch.conf
ssl/certs pki/ca-trust pki/tls/certs"""
_SYSTEM = ["/usr", "/bin", "/sbin", "/lib", "/lib64", *(f"/etc/{name}" for name in _ETC.split())]
_BASE = [
    *("--unshare-all", "--die-with-parent", "--cap-drop", "ALL"),
    *(part for path in _SYSTEM for part in ("--ro-bind-try", path, path)),
    *("--proc", "/proc", "--remount-ro", "/proc", "--dev", "/dev", "--tmpfs", "/tmp"),
]
_working: set[str] = set()


def bubblewrap(*, required: bool) -> str | None:
    """The path of `bwrap`, or None if it cannot make a sandbox on this machine."""
    path = shutil.which("bwrap")
    problem = _problem(path) if path else "bwrap is not on the worker's PATH"
    if problem and required:
        raise ToolError(
            f"Nothing was run, because a sandbox is required and {problem}. "
            "Install bubblewrap on a Linux worker that allows user namespaces."
        )
    return None if problem else path


def confined(
    bwrap: str, command: Sequence[str], folder: Path, *, readable: Sequence[Path], writes: bool, network: bool
) -> list[str]:
    mounts = [(path, "--ro-bind") for path in readable] + [(folder, "--bind" if writes else "--ro-bind")]
    program = Path(command[0])
    if not any(program.is_relative_to(path) for path in [*map(Path, _SYSTEM), *readable, folder]):
        mounts.append((program, "--ro-bind"))
    # Outermost first, or a mount would hide those inside it.
    binds = [part for path, how in sorted(mounts) for part in (how, str(path), str(path))]
    return [bwrap, *_BASE, *(["--share-net"] if network else []), *binds, "--chdir", str(folder), "--", *command]


def _problem(path: str) -> str | None:
    if path in _working:
        return None
    try:
        tried = subprocess.run(
            [path, *_BASE, "--", "/bin/true"], env={}, stdin=subprocess.DEVNULL, capture_output=True, timeout=20
        )
    except OSError as error:
        return f"{path} does not start ({error.strerror})"
    except subprocess.TimeoutExpired:
        # A busy machine is no reason to go without the sandbox.
        raise ToolError(f"Nothing was run, because {path} did not answer in time.", "unavailable") from None
    if tried.returncode:
        return f"{path} cannot make one here ({tried.stderr.decode(errors='replace').strip()[:200]})"
    _working.add(path)
    return None
