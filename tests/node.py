"""Packages from npm that tests need. Node comes from conda-forge if the machine has none."""

import hashlib
import os
import shutil
import subprocess
from pathlib import Path

import platformdirs
from filelock import FileLock

from tests import conda


def node() -> Path:
    return Path((shutil.which("npm") and shutil.which("node")) or conda.install("nodejs=22") / "bin/node")


def install(*specs: str) -> Path:
    """The folder whose `node_modules` holds these packages. They are downloaded once."""
    digest = hashlib.sha256("\n".join(specs).encode()).hexdigest()[:12]
    folder = platformdirs.user_cache_path("surefoot") / "npm" / digest
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / ".lock"):
        if not (folder / ".complete").exists():
            env = os.environ | {"PATH": os.pathsep.join([str(node().parent), *os.get_exec_path()])}
            command = ["npm", "install", "--prefix", folder, "--ignore-scripts", "--no-audit", "--no-fund", *specs]
            subprocess.run(command, env=env, check=True)
            (folder / ".complete").touch()
    return folder
