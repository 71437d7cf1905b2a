"""Sets up the server, the ledger and the workers, plays scenarios against them, and checks what happened."""

import asyncio
import base64
import contextlib
import os
import secrets
import time
from functools import partial
from unittest import mock

from surefoot import Client, SurefootError
from surefoot.server.connection import connect_to
from tests.chaos import old_release
from tests.chaos.checker import Violation, check, kept_beside_0_1
from tests.chaos.database import Database
from tests.chaos.faults import Faults
from tests.chaos.fleet import Fleet
from tests.chaos.insisting import insist_on_database
from tests.chaos.launcher import Launcher
from tests.chaos.ledger import Ledger
from tests.chaos.mutating import edited
from tests.chaos.person import Person
from tests.chaos.record import compare_again
from tests.chaos.report import Report
from tests.chaos.scenarios import draw_for
from tests.chaos.server import Server
from tests.chaos.service import serving


def play(
    home,
    makers,
    *,
    seed,
    workers,
    at_once,
    patience,
    takes=1,
    postgres=None,
    old_workers=0,
    notices=False,
    edits=(),
    is_enough=lambda ended, playing: False,
    progress=lambda ended: None,
):
    """A scenario with a fault that missed is played again with new runs, up to `takes` times. Every run is checked.

    The seed fixes the runs and the faults. It cannot fix how they interleave.

    Args:
        postgres: Without it, the database is SQLite.
        old_workers: How many workers of 0.1 serve beside the `workers` of this release.
        notices: Whether the workers announce each ask to the ledger's service.
        edits: A mutation of the engine. The client has it too, because the client replays the workflow's code.
        is_enough: Given the scenarios that have ended and those under way, says that no more need begin.
    """
    began, ledger, database = time.monotonic(), Ledger(), Database(home, postgres)
    stories, ended, playing, refused, waiting = [], [], [], [], enumerate(makers)

    async def play_all():
        connection = await connect_to(server.current)
        client = Client(connection)
        faults.attach(connection.temporal, client)

        async def see_through(plan, scenario, everyone):
            ledger.result_bytes |= {write.ref: write.result_bytes for write in plan.writes}
            with contextlib.ExitStack() as stack:
                own_fleet = None
                # A deploy on the shared workers would change what every other scenario may expect.
                if any(fault.op == "deploy" for fault in scenario.faults):
                    own_fleet = stack.enter_context(Fleet([launcher]))
                    await asyncio.to_thread(own_fleet.start, server.current.address, address, f"-{plan.id}")
                # A client caches the run that it read last. Questions across runs share one client's catch-up.
                own = client if plan.bulk_undo else Client(connection)
                person = Person(plan, connection, own, ledger, faults, everyone, launcher, own_fleet)
                return await person.see_through(patience)

        async def play_one(number, maker):
            for take in range(takes):
                scenario = maker(draw_for(seed, number, take))
                if old_workers and scenario.beside_0_1 == "left out":
                    return
                see = partial(see_through, scenario=scenario, everyone=asyncio.Barrier(len(scenario.plans)))
                playing.append(scenario)
                for fault in scenario.faults:
                    faults.arm(fault)
                if scenario.in_order:
                    told = [await see(plan) for plan in scenario.plans]
                else:
                    told = await asyncio.gather(*map(see, scenario.plans))
                for fault in scenario.faults:
                    try:
                        await faults.played_out(fault)
                    except SurefootError as error:  # One refused command must not end a long play.
                        refused.append(Violation("failed command", scenario.plans[0].id, str(error)))
                playing.remove(scenario)
                ended.append(scenario)
                stories.extend(told)
                progress(ended)
                if all(fault.landed for fault in scenario.faults) or not all(story.finished for story in told):
                    return

        async def play_in_turn():
            while not is_enough(ended, playing) and (numbered := next(waiting, None)):
                await play_one(*numbered)

        async with asyncio.TaskGroup() as group:
            for _ in range(at_once):
                group.create_task(play_in_turn())
        await compare_again(client, stories, patience)
        return refused + (await _pause_beside_0_1(client) if old_workers else [])

    # The processes are held outside the event loop, so that they are ended whatever interrupts it.
    with contextlib.ExitStack() as stack:
        enter, log = stack.enter_context, home / "workers.log"
        home.mkdir(exist_ok=True)
        enter(mock.patch.dict(os.environ, SUREFOOT_HOME=str(home), SUREFOOT_DATABASE_URL=database.url))
        enter(edited(edits))
        launcher, old = enter(Launcher(log, edits=edits)), None
        if old_workers:
            # 0.1 refuses to start on a database that a later release has migrated, and these workers start often.
            code = old_release.unpack(home / "0.1")
            old = enter(Launcher(home / "workers-0.1.log", code=code, SUREFOOT_DATABASE_URL=""))
        server, fleet = enter(Server(home)), enter(Fleet([old] * old_workers + [launcher] * workers))
        faults = enter(Faults(ledger, fleet, server, database, home))
        address = enter(serving(ledger, faults.reach))
        server.start()
        fleet.start(server.current.address, address, **_webhook(address) if notices else {})
        violations = asyncio.run(play_all())
    violations += check(stories, ledger.executions, ledger.requests, ledger.pauses)
    violations = kept_beside_0_1(violations, ended) if old_workers else violations
    old_pids = {worker.pid for worker, its in fleet.started.items() if its is old}
    seconds = time.monotonic() - began
    return Report(stories, ended, ledger, violations, len(fleet.started), fleet.own_exits, old_pids, seconds)


def _webhook(address):
    return {
        "SUREFOOT_NOTIFY_WEBHOOK": f"{address}/notice",
        "SUREFOOT_NOTIFY_WEBHOOK_SECRET": "whsec_" + base64.b64encode(secrets.token_bytes(32)).decode(),
        "SUREFOOT_NOTIFY_REMINDERS": "off",
        "NO_PROXY": "127.0.0.1",
    }


async def _pause_beside_0_1(client):
    """A worker of 0.1 obeys no pause, so a pause must be refused while one serves."""
    try:
        await insist_on_database(client.pause, reason="chaos")
    except SurefootError as error:
        return [] if "runs Surefoot 0.1" in str(error) else [Violation("failed command", "pause", str(error))]
    return [Violation("write during a pause", "pause", "A pause was accepted, although workers of 0.1 serve.")]
