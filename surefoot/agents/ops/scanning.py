"""Walks folders within a time limit."""

import os
import stat
import time
from collections import deque
from collections.abc import Iterable, Iterator
from pathlib import Path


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
