"""Readings of the host's load, memory, disks, processes and files."""

import contextlib
import os
import socket
import stat
import time
from collections import deque
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from pathlib import Path

import psutil
from pydantic import BaseModel

_SAMPLE_SECONDS = 0.5
_TOP = 3


class Disk(BaseModel):
    mount: str
    used_percent: float
    free_gb: float


class Vitals(BaseModel):
    host: str
    time: str
    cores: int
    load_1m: float
    load_15m: float
    cpu_percent: float
    io_wait_percent: float | None
    memory_percent: float
    memory_available_mb: int
    swap_percent: float
    disks: list[Disk]


class Process(BaseModel):
    pid: int
    name: str
    cpu_percent: float
    memory_percent: float


class Processes(BaseModel):
    top: list[Process]
    gaps: list[str]


def vitals() -> Vitals:
    load, memory = psutil.getloadavg(), psutil.virtual_memory()
    cpu = psutil.cpu_times_percent(_SAMPLE_SECONDS)
    io_wait = getattr(cpu, "iowait", None)
    return Vitals(
        host=socket.gethostname(),
        time=f"{datetime.now(UTC):%Y-%m-%d %H:%M:%S} UTC",
        cores=psutil.cpu_count() or 1,
        load_1m=round(load[0], 2),
        load_15m=round(load[2], 2),
        cpu_percent=round(max(100 - cpu.idle - (io_wait or 0), 0), 1),
        io_wait_percent=io_wait,
        memory_percent=memory.percent,
        memory_available_mb=memory.available // 10**6,
        swap_percent=psutil.swap_memory().percent,
        disks=_fullest_disks(),
    )


def busiest() -> Processes:
    """Processes are given by name only, because a command line may hold a password that no filter would find."""
    # process_iter() caches its objects, so two runs that sample at the same time would share CPU counters.
    watched, hidden = [], 0
    for pid in psutil.pids():
        try:
            watched.append(process := psutil.Process(pid))
            process.cpu_percent()
        except psutil.AccessDenied:
            hidden += 1
        except psutil.Error:
            continue
    time.sleep(_SAMPLE_SECONDS)
    seen = []
    for process in watched:
        with contextlib.suppress(psutil.Error), process.oneshot():
            # A process that sets its own title can have arguments in its name.
            name = process.name().partition(" -")[0][:40]
            share = round(process.memory_percent(), 1)
            seen.append(Process(pid=process.pid, name=name, cpu_percent=process.cpu_percent(), memory_percent=share))
    by_cpu = sorted(seen, key=lambda process: -process.cpu_percent)[:_TOP]
    by_memory = sorted(seen, key=lambda process: -process.memory_percent)[:_TOP]
    return Processes(
        top=by_cpu + [process for process in by_memory if process not in by_cpu],
        gaps=[f"{hidden} processes of other users could not be read."] if hidden else [],
    )


def _fullest_disks() -> list[Disk]:
    # Skip read-only mounts, which are always full. Add the root, which psutil omits in a container.
    mounts = [part.mountpoint for part in psutil.disk_partitions() if "ro" not in part.opts.split(",")]
    disks: dict[int, Disk] = {}
    for mount in [os.sep, *mounts]:
        with contextlib.suppress(OSError):
            usage = psutil.disk_usage(mount)
            disk = Disk(mount=mount, used_percent=usage.percent, free_gb=round(usage.free / 10**9, 1))
            disks.setdefault(os.stat(mount).st_dev, disk)  # noqa: PTH116
    return sorted(disks.values(), key=lambda disk: -disk.used_percent)[:5]


class Scan:
    """Yields regular files, shallow ones first. It follows no link, and stays on each root's file system."""

    def __init__(self, roots: Iterable[Path], seconds: float) -> None:
        self._roots = list(roots)
        self._seconds = seconds
        self._seen: set[str] = set()
        self._unreadable = 0
        self._unfinished: list[str] = []

    def __iter__(self) -> Iterator[tuple[str, os.stat_result]]:
        end = time.monotonic() + self._seconds
        for index, root in enumerate(self._roots):
            # Give each root a share of the remaining time, so that one huge folder cannot use all of it.
            now = time.monotonic()
            yield from self._walk(root, now + (end - now) / (len(self._roots) - index))

    def gaps(self) -> list[str]:
        gaps = [f"Time ran out before all of {', '.join(self._unfinished)} was searched."] if self._unfinished else []
        return gaps + ([f"{self._unreadable} folders could not be read."] if self._unreadable else [])

    def _walk(self, root: Path, until: float) -> Iterator[tuple[str, os.stat_result]]:
        folders = deque([str(root)])
        while folders:
            folder = folders.popleft()
            if folder in self._seen:
                continue
            self._seen.add(folder)
            try:
                device = root.stat().st_dev
                with os.scandir(folder) as entries:
                    for entry in entries:
                        if time.monotonic() >= until:
                            self._unfinished.append(str(root))
                            return
                        try:
                            status = entry.stat(follow_symlinks=False)
                        except FileNotFoundError:
                            continue
                        if stat.S_ISREG(status.st_mode):
                            yield entry.path, status
                        elif stat.S_ISDIR(status.st_mode) and status.st_dev == device:
                            folders.append(entry.path)
            except FileNotFoundError:
                continue
            except OSError:
                self._unreadable += 1
