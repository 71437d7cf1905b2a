"""The wheel, built from the tracked files alone, as an install from a git URL builds it."""

import shutil
import subprocess
import sys
import sysconfig
import zipfile

import pytest

from tests.processes import CHECKOUT, Commands

PLACES = {"surefoot/": "surefoot/", "activities/": "surefoot/activities/", "workflows/": "surefoot/workflows/"}


@pytest.fixture(scope="module")
def tracked():
    if not (CHECKOUT / ".git").exists():
        pytest.skip("This is not a git checkout.")
    listed = subprocess.check_output(["git", "ls-files", "-z"], cwd=CHECKOUT, text=True).split("\0")
    return [name for name in listed if (CHECKOUT / name).is_file()]


def test_wheel_holds_the_whole_tree_and_runs_outside_the_checkout(tracked, surefoot_server, tmp_path):
    source, site, elsewhere = tmp_path / "source", tmp_path / "site", tmp_path / "elsewhere"
    for name in tracked:
        (source / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(CHECKOUT / name, source / name)
    build = [sys.executable, "-m", "pip", "wheel", "--quiet", "--no-deps", "--wheel-dir", tmp_path, source]
    subprocess.run(build, check=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        packed = {name for name in wheel.namelist() if ".dist-info/" not in name}
        wheel.extractall(site)
    assert packed == {
        to + name.removeprefix(at) for at, to in PLACES.items() for name in tracked if name.startswith(at)
    }

    elsewhere.mkdir()
    # With -S, Python skips the .pth file by which the editable install would make up for anything missing.
    launch = (
        "import importlib.metadata as m, surefoot;"
        f"assert surefoot.__path__ == [{str(site / 'surefoot')!r}];"
        "m.distribution('surefoot').entry_points.select(group='console_scripts')['surefoot'].load()()"
    )
    with Commands(surefoot_server, elsewhere) as surefoot:
        surefoot.env["PYTHONPATH"] = f"{site}:{sysconfig.get_path('purelib')}"
        done = surefoot.run("demo", program=(sys.executable, "-S", "-c", launch))
    assert "Answer, from rules" in done.out
