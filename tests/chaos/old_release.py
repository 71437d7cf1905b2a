"""The code of release 0.1, from this clone's history.

It runs in today's virtual environment. The two libraries that only 0.1 requires, charset-normalizer and py-rattler, are
imported on use by its HTTP toolkit and its server download, and a worker of this suite uses neither.
"""

import subprocess

from tests.chaos.launcher import ROOT

COMMIT = "45b9eb398177b69c4f19bc4c869b3f4fce94466a"


class ReleaseMissing(Exception):
    pass


def require():
    found = subprocess.run(["git", "cat-file", "-e", f"{COMMIT}^{{commit}}"], cwd=ROOT, capture_output=True)
    if found.returncode:
        raise ReleaseMissing(
            f"The workers of 0.1 run the code of commit {COMMIT[:7]}, which {ROOT} does not have. "
            "In a shallow clone, run `git fetch --unshallow`. A source archive has no history, so clone the repository."
        )


def unpack(folder):
    """Python imports 0.1 as `surefoot` if its working folder is this one."""
    require()
    folder.mkdir()
    packages = ["surefoot", "activities", "workflows"]
    archive = subprocess.run(["git", "archive", COMMIT, *packages], cwd=ROOT, capture_output=True, check=True)
    subprocess.run(["tar", "-x"], cwd=folder, input=archive.stdout, check=True)
    for package in packages[1:]:
        (folder / package).rename(folder / "surefoot" / package)
    return folder
