"""Removing and inserting the start of a file in one atomic step, which Linux can do on ext4 and XFS."""

import ctypes
import errno
import os
import sys

_COLLAPSE_RANGE = 0x08
_INSERT_RANGE = 0x20


def remove_start(file: int, length: int) -> bool:
    """Returns False and changes nothing if unsupported. `length` must be whole blocks, and less than the file."""
    return _fallocate(file, _COLLAPSE_RANGE, length)


def insert_start(file: int, length: int) -> bool:
    """Insert `length` zero bytes at the start. Returns False and changes nothing if unsupported."""
    return _fallocate(file, _INSERT_RANGE, length)


def _fallocate(file: int, mode: int, length: int) -> bool:
    if not sys.platform.startswith("linux"):
        return False
    libc = ctypes.CDLL(None, use_errno=True)
    fallocate = getattr(libc, "fallocate64", None) or libc.fallocate
    if fallocate(file, mode, ctypes.c_int64(0), ctypes.c_int64(length)) == 0:
        return True
    code = ctypes.get_errno()
    if code in (errno.EOPNOTSUPP, errno.ENOSYS, errno.EINVAL):
        return False
    raise OSError(code, os.strerror(code))
