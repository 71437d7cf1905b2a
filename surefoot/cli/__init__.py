"""The `surefoot` command. `app.py` lists its commands."""

import sys


def main(argv: list[str] | None = None) -> None:
    """Run one command, and exit with its code."""
    try:
        from surefoot.cli.app import invoke

        invoke(argv)
    except KeyboardInterrupt:
        sys.exit(130)
