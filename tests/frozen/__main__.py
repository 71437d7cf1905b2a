"""Records what a release promises to keep. See docs/concepts/architecture.md."""

import argparse
import asyncio
import contextlib
import logging
import os
import shutil
import sys
import tempfile
from pathlib import Path

import structlog

from tests.frozen import histories, home, releases, scenes, surface

HOME = "home"


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.frozen", description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("surface", help="accept additions to the public surface")
    recording = commands.add_parser("record", help="make this release's folder")
    recording.add_argument("--force", action="store_true", help="replace it, if the release has not been published")
    recording.add_argument(
        "--only", nargs="+", choices=[HOME, *scenes.NAMES], metavar="SCENE", help=f"try these, or {HOME}; keep nothing"
    )
    asked = parser.parse_args()
    for name in list(os.environ):
        if name.startswith(("SUREFOOT_", "TEMPORAL_", "OTEL_")) or name.lower().endswith("_proxy"):
            del os.environ[name]
    if asked.command == "record" and asked.only:
        with _draft(asked.only):
            print("Everything went as written. Nothing was kept.")
        return
    facts = "".join(f"{line}\n" for line in surface.lines())
    if asked.command == "record":
        _record(releases.current(), facts, asked.force)
    (releases.HERE / releases.SURFACE).write_text(facts)


def _record(target, facts, force):
    if target.exists() and not force:
        sys.exit(
            f"{target} is there already. Raise the version in pyproject.toml, or pass --force if it is unreleased."
        )
    with _draft([HOME, *scenes.NAMES]) as draft:
        (draft / releases.SURFACE).write_text(facts)
        shutil.rmtree(target, ignore_errors=True)
        shutil.copytree(draft, target, ignore=shutil.ignore_patterns("__pycache__"))
    print(f"Recorded {target}: {sum(path.stat().st_size for path in target.iterdir()):,} bytes.")


@contextlib.contextmanager
def _draft(names):
    # The scenes fail on purpose, and would fill the screen with it.
    structlog.configure(wrapper_class=structlog.make_filtering_bound_logger(logging.CRITICAL))
    logging.getLogger("temporalio.activity").setLevel(logging.ERROR)
    with tempfile.TemporaryDirectory() as scratch:
        draft = Path(scratch, "draft")
        draft.mkdir()
        shutil.copyfile(releases.HERE / releases.AGENT, draft / releases.AGENT)
        # With the usual heartbeat, a busy machine would record lost workers.
        os.environ.update(SUREFOOT_HOME=f"{scratch}/scenes", SUREFOOT_HEARTBEAT="60")
        if HOME in names:
            asyncio.run(home.record(Path(scratch, "home"), draft))
        if set(names) - {HOME}:
            asyncio.run(histories.record(Path(scratch, "scenes"), draft / releases.HISTORIES, names))
        yield draft


if __name__ == "__main__":
    main()
