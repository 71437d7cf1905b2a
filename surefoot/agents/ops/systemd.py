import os
import subprocess
from pathlib import Path

from surefoot import ToolError

_READ_SECONDS = 10


def failed_units(programs: Path | None) -> list[str]:
    listing = _read(programs, "systemctl", "list-units", "--state=failed", "--no-legend", "--plain", "--no-pager")
    return [line.split()[0] for line in listing.stdout.splitlines() if line.strip()]


def state_of(programs: Path | None, unit: str) -> str:
    return _read(programs, "systemctl", "show", "--property=ActiveState", "--value", unit).stdout.strip()


def journal_errors(programs: Path | None) -> tuple[list[str], list[str]]:
    """The last hour's error messages, and the gaps in them."""
    read = _read(programs, "journalctl", "--priority=err", "--since=-1h", "--lines=200", "--output=cat", "--no-pager")
    # With no journal, or no right to read it, journalctl succeeds and says so only on standard error.
    gaps = [f"The system journal may be incomplete: {_error_line(read)}"] if read.stderr.strip() else []
    return [line for line in read.stdout.splitlines() if line.strip() and not line.startswith("-- ")], gaps


def restart(programs: Path | None, unit: str, seconds: float) -> str:
    """Returns systemctl's error text, or "". A failed start does not raise, because the service was still stopped."""
    done = _run(programs, ["systemctl", "restart", "--no-ask-password", unit], seconds)
    if done.returncode == 0:
        return ""
    if done.returncode == 4 or "Access denied" in done.stderr or "authentication required" in done.stderr:
        raise ToolError(_error_line(done), kind="permission")
    if done.returncode == 5:
        raise ToolError(_error_line(done), kind="not_found")
    return _error_line(done)


def _read(programs: Path | None, *command: str) -> subprocess.CompletedProcess[str]:
    done = _run(programs, list(command), _READ_SECONDS)
    if done.returncode:
        raise ToolError(f"{command[0]} failed: {_error_line(done)}", kind="unavailable")
    return done


def _run(programs: Path | None, command: list[str], seconds: float) -> subprocess.CompletedProcess[str]:
    try:
        return subprocess.run(
            [programs / command[0], *command[1:]] if programs else command,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=seconds,
            env=os.environ | {"LC_ALL": "C"},
        )
    except (FileNotFoundError, PermissionError):
        raise ToolError(f"This host has no {command[0]} that can be run.", kind="unavailable") from None
    except subprocess.TimeoutExpired:
        raise ToolError(f"{command[0]} did not finish in {seconds:.0f} seconds.", kind="timeout") from None


def _error_line(done: subprocess.CompletedProcess[str]) -> str:
    return done.stderr.strip().partition("\n")[0][:200] or f"It exited with status {done.returncode}."
