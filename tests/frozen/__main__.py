"""Records what a release promises to keep. See docs/concepts/architecture.md."""

import argparse
import asyncio
import logging
import os
import shutil
import sys
import tempfile
from pathlib import Path

import structlog

from tests.frozen import histories, home, releases, surface


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.frozen", description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("surface", help="accept additions to the public surface")
    recording = commands.add_parser("record", help="make this release's folder")
    recording.add_argument("--force", action="store_true", help="replace it, if the release has not been published")
    asked = parser.parse_args()
    for name in list(os.environ):
        if name.startswith(("SUREFOOT_", "TEMPORAL_", "OTEL_")) or name.lower().endswith("_proxy"):
            del os.environ[name]
    facts = "".join(f"{line}\n" for line in surface.lines())
    if asked.command == "record":
        _record(releases.current(), facts, asked.force)
    (releases.HERE / releases.SURFACE).write_text(facts)


def _record(target, facts, force):
    if target.exists() and not force:
        sys.exit(
            f"{target} is there already. Raise the version in pyproject.toml, or pass --force if it is unreleased."
        )
    # The scenes fail on purpose, and would fill the screen with it.
    structlog.configure(wrapper_class=structlog.make_filtering_bound_logger(logging.CRITICAL))
    logging.getLogger("temporalio.activity").setLevel(logging.ERROR)
    with tempfile.TemporaryDirectory() as scratch:
        draft = Path(scratch, "draft")
        draft.mkdir()
        (draft / releases.SURFACE).write_text(facts)
        shutil.copyfile(releases.HERE / releases.AGENT, draft / releases.AGENT)
        # With the usual heartbeat, a busy machine would record lost workers.
        os.environ.update(SUREFOOT_HOME=f"{scratch}/scenes", SUREFOOT_HEARTBEAT="60")
        asyncio.run(home.record(Path(scratch, "home"), draft))
        asyncio.run(histories.record(Path(scratch, "scenes"), draft / releases.HISTORIES))
        shutil.rmtree(target, ignore_errors=True)
        shutil.copytree(draft, target)
    print(f"Recorded {target}: {sum(path.stat().st_size for path in target.iterdir()):,} bytes.")


if __name__ == "__main__":
    main()
