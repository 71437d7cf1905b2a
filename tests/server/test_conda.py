import hashlib
import io
import json
import shutil
import subprocess
import sys
import tarfile
from concurrent.futures import ThreadPoolExecutor

import pytest
import rattler

from surefoot.errors import SurefootError
from surefoot.server import conda


@pytest.fixture(autouse=True)
def channel(cache, tmp_path, monkeypatch):
    """A channel on disk, where `tool` depends on `library`."""
    folder = tmp_path / "channel"
    (folder / "noarch").mkdir(parents=True)
    packages = dict([pack(folder / "noarch", "library", []), pack(folder / "noarch", "tool", ["library"])])
    (folder / "noarch" / "repodata.json").write_text(json.dumps({"info": {"subdir": "noarch"}, "packages": packages}))
    monkeypatch.setattr(conda, "CHANNEL", folder.as_uri())
    return folder


def pack(folder, name, depends):
    index = {"name": name, "version": "1", "build": "0", "build_number": 0, "subdir": "noarch", "depends": depends}
    paths = {"paths_version": 1, "paths": [{"_path": f"bin/{name}", "path_type": "hardlink"}]}
    files = {"info/index.json": json.dumps(index), "info/paths.json": json.dumps(paths), f"bin/{name}": name}
    archive = folder / f"{name}-1-0.tar.bz2"
    with tarfile.open(archive, "w:bz2") as tar:
        for path, text in files.items():
            member = tarfile.TarInfo(path)
            member.size = len(text)
            tar.addfile(member, io.BytesIO(text.encode()))
    return archive.name, index | {"sha256": hashlib.sha256(archive.read_bytes()).hexdigest()}


def programs(prefix):
    return sorted(file.read_text() for file in (prefix / "bin").iterdir())


def test_packages_come_with_what_they_need_and_only_once(channel, cache):
    prefix = conda.install("tool")
    assert prefix.is_relative_to(cache)
    assert programs(prefix) == ["library", "tool"]
    shutil.rmtree(channel)
    assert conda.install("tool") == prefix


async def test_install_works_inside_an_event_loop():
    assert programs(conda.install("library")) == ["library"]


def test_prefix_depends_on_the_specs_and_not_their_order():
    assert conda.prefix("a", "b") == conda.prefix("b", "a") != conda.prefix("a")


def test_interrupted_install_is_done_again(monkeypatch):
    link = rattler.install

    async def interrupted(records, target, **options):
        await link(records, target, **options)
        (target / "bin" / "tool").unlink()
        raise KeyboardInterrupt

    monkeypatch.setattr(rattler, "install", interrupted)
    with pytest.raises(KeyboardInterrupt):
        conda.install("tool")
    monkeypatch.setattr(rattler, "install", link)
    assert programs(conda.install("tool")) == ["library", "tool"]


def test_callers_at_once_all_see_a_whole_prefix():
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda _: programs(conda.install("tool")), range(4))) == [["library", "tool"]] * 4


@pytest.mark.parametrize("spec", ["absent", "tool>=2", "tool=="])
def test_spec_that_cannot_be_met_is_named(spec):
    with pytest.raises(SurefootError, match=f"Could not install {spec} "):
        conda.install(spec)


def test_slow_libraries_load_only_on_use():
    program = "import sys, surefoot.server.embedded; print({'rattler', 'temporalio'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "set()\n"
