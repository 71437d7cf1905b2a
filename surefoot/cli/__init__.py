"""The `surefoot` command. `app.py` lists its commands."""

import sys

from surefoot.cli import gc_tuning


def main(argv: list[str] | None = None) -> None:
    """Run one command, and exit with its code."""
    gc_tuning.tune_for_imports()
    try:
        from surefoot.cli.app import invoke

        invoke(argv)
    except KeyboardInterrupt:
        sys.exit(130)
