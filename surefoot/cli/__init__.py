"""The `surefoot` command. `app.py` lists its commands."""

import gc
import sys


def main(argv: list[str] | None = None) -> None:
    """Run one command, and exit with its code."""
    # Imports make many objects and no garbage, and the default has them all looked over again and again.
    gc.set_threshold(10_000, 2, 2)
    try:
        from surefoot.cli.app import invoke

        invoke(argv)
    except KeyboardInterrupt:
        sys.exit(130)
