"""The `surefoot` command. `app.py` lists its commands."""

import sys

from surefoot.cli import garbage


def main(argv: list[str] | None = None) -> None:
    """Run one command, and exit with its code."""
    garbage.while_loading()
    try:
        from surefoot.cli.app import invoke

        invoke(argv)
    except KeyboardInterrupt:
        sys.exit(130)
