"""Finds the writes whose undo would also take back a later write, such as two changes to one customer's address."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime

from surefoot.core.base import Arguments, Record, digest


class WriteId(Record):
    run: str
    call: str


class Write(WriteId):
    agent: str
    tenant: str | None
    tool: str
    arguments: Arguments
    time: datetime
    """When the write was first attempted."""


def next_writes(writes: Iterable[Write], naming: Mapping[str, Sequence[str]]) -> dict[tuple[str, str], Write]:
    """For each write, by its run and call, the next write to the same thing. `writes` must be newest first.

    Args:
        naming: For each tool, the arguments that name the thing which it changes.
    """
    newer: dict[str, Write] = {}
    found = {}
    for write in writes:
        thing = digest(write.tenant, write.tool, [write.arguments.get(name) for name in naming[write.tool]])
        if thing in newer:
            found[write.run, write.call] = newer[thing]
        newer[thing] = write
    return found
