"""Compares each run's stored record with a replay of its history."""

import asyncio
import contextlib

from surefoot import SurefootError
from surefoot.client.client import internals
from tests.chaos.insisting import insist_on_database
from tests.record.differences import differences


async def compare(client, story):
    async def read():
        with internals(client).rpc_errors():
            return await differences(client, story.plan.id)

    story.differences[:] = story.differences or ["The record could not be read."]
    try:
        story.differences[:] = await insist_on_database(read)
    except SurefootError as error:
        story.differences[:] = [str(error)]


async def compare_again(client, stories, patience):
    """A killed worker leaves a gap in the record. Any query must fill it, once Temporal lists the run."""
    everyone = [member for story in stories for member in story.family]
    with contextlib.suppress(TimeoutError, SurefootError):
        async with asyncio.timeout(patience):
            while differing := [story for story in everyone if story.differences]:
                await insist_on_database(client.list, limit=1)
                for story in differing:
                    await compare(client, story)
                await asyncio.sleep(any(story.differences for story in differing))
