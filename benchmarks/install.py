"""The size of a new virtual environment that has only the core install."""

import asyncio
import subprocess
import sys
from argparse import Namespace
from pathlib import Path

from benchmarks import targets
from benchmarks.arena import ROOT, Arena
from benchmarks.results import OURS, Results


async def measure(arena: Arena, results: Results, _: Namespace) -> None:
    results.add(targets.INSTALL, OURS, await asyncio.to_thread(_megabytes, arena.home / "core"))


def _megabytes(venv: Path) -> int:
    subprocess.run([sys.executable, "-m", "venv", venv], check=True)
    subprocess.run([venv / "bin/pip", "install", "-q", "-c", ROOT / "constraints.txt", ROOT], check=True)
    return int(subprocess.check_output(["du", "-sm", venv]).split()[0])
