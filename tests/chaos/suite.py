"""Sets up the server, the ledger and the workers, plays scenarios against them, and checks what happened."""

import asyncio
import contextlib
import os
import time
from functools import partial
from unittest import mock

from surefoot import Client
from surefoot.server.connection import connect_to
from tests.chaos.checker import check
from tests.chaos.database import Database
from tests.chaos.faults import Faults
from tests.chaos.fleet import Fleet
from tests.chaos.ledger import Ledger
from tests.chaos.person import Person
from tests.chaos.report import Report
from tests.chaos.scenarios import draw_for
from tests.chaos.server import Server
from tests.chaos.service import serving


def play(home, makers, *, seed, workers, at_once, patience, takes=1, postgres=None, progress=lambda stories: None):
    """A scenario with a fault that missed is played again with new runs, up to `takes` times. Every run is checked.

    The seed fixes the runs and the faults. It cannot fix how they interleave.

    Without `postgres`, the database is SQLite.
    """
    began, ledger, database = time.monotonic(), Ledger(), Database(home, postgres)
    stories, aimed = [], []

    async def play_all():
        connection = await connect_to(server.current)
        client, room = Client(connection), asyncio.Semaphore(at_once)
        faults.attach(connection.temporal, client)

        async def see_through(plan, scenario, everyone):
            ledger.result_bytes |= {write.ref: write.result_bytes for write in plan.writes}
            with contextlib.ExitStack() as stack:
                own_fleet = None
                # A deploy on the shared workers would change what every other scenario may expect.
                if any(fault.op == "deploy" for fault in scenario.faults):
                    own_fleet = stack.enter_context(Fleet(home, 1))
                    own_fleet.start(server.current.address, address, suffix=f"-{plan.id}")
                person = Person(plan, connection, client, ledger, faults, everyone, own_fleet)
                return await person.see_through(patience)

        async def play_one(number, maker):
            for take in range(takes):
                scenario = maker(draw_for(seed, number, take))
                see = partial(see_through, scenario=scenario, everyone=asyncio.Barrier(len(scenario.plans)))
                aimed.extend(scenario.faults)
                async with room:
                    for fault in scenario.faults:
                        faults.arm(fault)
                    if scenario.in_order:
                        told = [await see(plan) for plan in scenario.plans]
                    else:
                        told = await asyncio.gather(*map(see, scenario.plans))
                    for fault in scenario.faults:
                        await faults.played_out(fault)
                stories.extend(told)
                progress(stories)
                if all(fault.landed for fault in scenario.faults) or not all(story.finished for story in told):
                    return

        async with asyncio.TaskGroup() as group:
            for number, maker in enumerate(makers):
                group.create_task(play_one(number, maker))

    # The processes are held outside the event loop, so that they are ended whatever interrupts it.
    with (
        mock.patch.dict(os.environ, SUREFOOT_HOME=str(home), SUREFOOT_DATABASE_URL=database.url),
        Server(home) as server,
        Fleet(home, workers) as fleet,
        Faults(ledger, fleet, server, database, home) as faults,
        serving(ledger, faults.reach) as address,
    ):
        server.start()
        fleet.start(server.current.address, address)
        asyncio.run(play_all())
    violations = check(stories, ledger.executions, ledger.requests, ledger.pauses)
    return Report(stories, aimed, ledger, violations, len(fleet.started), fleet.crashes, time.monotonic() - began)
