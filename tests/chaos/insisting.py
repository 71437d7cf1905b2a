"""Repeats a command for as long as what it needs is away. Any other error is the client's fault, and is raised."""

import asyncio

from temporalio.service import RPCError

from surefoot import SurefootError
from surefoot.core.errors import RecordBehind
from surefoot.storage.database.engine import DatabaseUnavailable


async def insist(command, *arguments, **keywords):
    """For a command that needs only the server."""
    while True:
        try:
            return await command(*arguments, **keywords)
        except SurefootError as error:
            if not isinstance(error.__cause__, RPCError):
                raise
            await asyncio.sleep(0.5)


async def insist_on_database(command, *arguments, **keywords):
    while True:
        try:
            return await insist(command, *arguments, **keywords)
        except (DatabaseUnavailable, RecordBehind):
            await asyncio.sleep(0.5)
