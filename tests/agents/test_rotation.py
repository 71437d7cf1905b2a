import errno
import gzip
import itertools
import os
import threading
from pathlib import Path

import pytest

from surefoot import ToolError
from surefoot.agents.ops import logs, rotation
from surefoot.agents.ops.settings import Settings
from tests.agents.helpers import write_log


class Killed(BaseException):
    """Stands in for the worker's death: nothing in the rotation catches it."""


def die(*_):
    raise Killed


@pytest.fixture
def log(tmp_path):
    path = tmp_path.resolve() / "app.log"
    write_log(path, 2_500_000)
    with logs.opened(str(path), Settings(folders=(path.parent,)), os.O_RDWR) as opened:
        yield opened


@pytest.fixture(params=["as this file system allows", "by copying"])
def either_way(request, monkeypatch):
    if request.param == "by copying":
        monkeypatch.setattr(rotation, "_fallocate", lambda *_: False)


def everything(made):
    return gzip.decompress(Path(made.archive).read_bytes()) + Path(made.path).read_bytes()


def test_writer_that_holds_the_log_open_keeps_every_line_through_rotation_and_undo(log, either_way, monkeypatch):
    lines, compress, numbers = [log.path.read_bytes()], rotation._compress, itertools.count()
    log.path.chmod(0o640)
    with log.path.open("ab", buffering=0) as writer:

        def write():
            lines.append(b"later %d\n" % next(numbers))
            writer.write(lines[-1])

        monkeypatch.setattr(rotation, "_compress", lambda *given: (compress(*given), write()))
        made = rotation.rotate(log, "key")
        write()
        assert everything(made) == b"".join(lines)
        assert rotation.verification_problem(log, made) is None
        assert Path(made.archive).stat().st_mode & 0o777 == 0o640
        rotation.restore(log, made)
        rotation.restore(log, made)
        write()
    assert log.path.read_bytes() == b"".join(lines)
    assert list(log.path.parent.iterdir()) == [log.path]


def test_writer_that_never_pauses_loses_nothing_where_the_cut_is_atomic(log):
    if not rotation.remove_start(log.file, os.fstatvfs(log.file).f_frsize):
        pytest.skip("This file system cannot cut the start of a file.")
    lines, stop, writing = [log.path.read_bytes()], threading.Event(), threading.Event()

    def write():
        with log.path.open("ab", buffering=0) as writer:
            while not stop.is_set():
                lines.append(b"later %d\n" % len(lines))
                writer.write(lines[-1])
                writing.set()

    thread = threading.Thread(target=write)
    thread.start()
    try:
        assert writing.wait(60)
        rotation.restore(log, rotation.rotate(log, "first"))
        made = rotation.rotate(log, "second")
    finally:
        stop.set()
        thread.join()
    assert everything(made) == b"".join(lines)


def test_death_before_the_cut_did_not_happen_and_can_be_tried_again(log, monkeypatch):
    before = log.path.read_bytes()
    with monkeypatch.context() as patch, pytest.raises(Killed):
        patch.setattr(rotation, "remove_start", die)
        rotation.rotate(log, "key")
    assert rotation.find(log, "key") is None
    assert everything(rotation.rotate(log, "key")) == before


def test_undo_that_died_half_way_loses_nothing_when_repeated(log, either_way, monkeypatch):
    before, made, write_at = log.path.read_bytes(), rotation.rotate(log, "key"), rotation._write_at
    with monkeypatch.context() as patch, pytest.raises(Killed):
        patch.setattr(
            rotation, "_write_at", lambda file, data, at: die() if at == 1 << 20 else write_at(file, data, at)
        )
        rotation.restore(log, made)
    rotation.restore(log, made)
    assert log.path.read_bytes() == before


def test_full_disk_leaves_the_log_alone(log, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    before = log.path.read_bytes()
    monkeypatch.setattr(rotation, "_compress", full)
    with pytest.raises(ToolError, match="No space left"):
        rotation.rotate(log, "key")
    assert (log.path.read_bytes(), list(log.path.parent.iterdir())) == (before, [log.path])


def test_two_rotations_of_one_log_do_not_overlap(log):
    rotation.rotate(log, "first")
    settings = Settings(folders=(log.path.parent,))
    with logs.opened(str(log.path), settings, os.O_RDWR) as again, pytest.raises(ToolError, match="locked"):
        rotation.rotate(again, "second")


def test_undo_refuses_an_archive_that_has_changed(log):
    made = rotation.rotate(log, "key")
    after = log.path.read_bytes()
    Path(made.archive).write_bytes(gzip.compress(b"something else\n"))
    with pytest.raises(ToolError, match="has changed"):
        rotation.restore(log, made)
    assert log.path.read_bytes() == after
