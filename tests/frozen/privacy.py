"""A recording is published, so it must hold nothing of the machine that made it."""

import contextlib
import getpass
import re
import socket
import sqlite3
import sys
import tempfile
from pathlib import Path

from tests.frozen.releases import CHECKOUT

_HOST = re.escape(socket.gethostname().encode())
# As in a worker's identity, and in the name of its sticky queue.
_SIGNED = re.compile(rb"(?<=\w@)" + _HOST + b"|" + _HOST + rb"(?=:[0-9a-f]{8}-)")


def refuse_traces(contents):
    folders = {CHECKOUT, Path.home(), sys.prefix, sys.base_prefix, tempfile.gettempdir()} - {Path("/")}
    patterns = [re.escape(f"{folder}/".encode()) for folder in folders] + [rb'File \\?"', _SIGNED.pattern]
    # Any short name turns up by chance in ids and ciphertext.
    names = [name for name in (getpass.getuser(), socket.gethostname()) if len(name) > 5]
    patterns += [rb"\b" + re.escape(name.encode()) + rb"\b" for name in names]
    for name, data in contents.items():
        if found := re.search(b"|".join(patterns), data):
            around = data[max(found.start() - 60, 0) : found.end() + 60]
            raise AssertionError(f"{name} tells of this machine: {around!r}")


def scrub(database):
    """The server's own workers, such as a schedule's, sign with the host's name. Lengths stay, as protobuf needs."""
    with contextlib.closing(sqlite3.connect(database, isolation_level=None)) as connection:
        connection.create_function("scrubbed", 1, lambda data: _SIGNED.sub(lambda name: b"x" * len(name[0]), data))
        blobs = """
            SELECT tables.name, columns.name FROM sqlite_master AS tables, pragma_table_info(tables.name) AS columns
            WHERE tables.type = 'table' AND columns.name IN ('data', 'state', 'task_queue_id')
        """
        for table, column in connection.execute(blobs).fetchall():
            connection.execute(f"UPDATE {table} SET {column} = scrubbed({column}) WHERE typeof({column}) = 'blob'")
        # Deleted rows stay in a file's free pages until this.
        connection.execute("VACUUM")
