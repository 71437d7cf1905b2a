"""Sets up the server, the ledger and the workers, plays scenarios against them, and checks what happened."""

import asyncio
import contextlib
import time

from surefoot import Client
from surefoot.server.connection import connect_to
from tests.chaos.checker import check
from tests.chaos.faults import Faults
from tests.chaos.fleet import Fleet
from tests.chaos.ledger import Ledger
from tests.chaos.person import Person
from tests.chaos.report import Report
from tests.chaos.scenarios import draw_for
from tests.chaos.server import Server
from tests.chaos.service import serving


def play(home, makers, *, seed, workers, at_once, patience, takes=1, progress=lambda stories: None):
    """A scenario with a fault that missed is played again with new runs, up to `takes` times. Every run is checked.

    The seed fixes the runs and the faults. It cannot fix how they interleave.
    """
    began, ledger = time.monotonic(), Ledger()
    stories, aimed = [], []

    async def play_all():
        connection = await connect_to(server.current)
        client, room = Client(connection), asyncio.Semaphore(at_once)
        faults.attach(connection.temporal)

        async def see_through(plan, scenario):
            ledger.result_bytes |= {write.ref: write.result_bytes for write in plan.writes}
            with contextlib.ExitStack() as stack:
                own_fleet = None
                # A deploy on the shared workers would change what every other scenario may expect.
                if any(fault.op == "deploy" for fault in scenario.faults):
                    own_fleet = stack.enter_context(Fleet(home, 1))
                    own_fleet.start(server.current.address, address, suffix=f"-{plan.id}")
                return await Person(plan, connection, client, ledger, faults, own_fleet).see_through(patience)

        async def play_one(number, maker):
            for take in range(takes):
                scenario = maker(draw_for(seed, number, take))
                aimed.extend(scenario.faults)
                async with room:
                    for fault in scenario.faults:
                        faults.arm(fault)
                    if scenario.in_order:
                        told = [await see_through(plan, scenario) for plan in scenario.plans]
                    else:
                        told = await asyncio.gather(*(see_through(plan, scenario) for plan in scenario.plans))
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
        Server(home) as server,
        Fleet(home, workers) as fleet,
        Faults(ledger, fleet, server, home) as faults,
        serving(ledger, faults.reach) as address,
    ):
        server.start()
        fleet.start(server.current.address, address)
        asyncio.run(play_all())
    violations = check(stories, ledger.executions, ledger.requests)
    return Report(stories, aimed, ledger, violations, len(fleet.started), fleet.crashes, time.monotonic() - began)
