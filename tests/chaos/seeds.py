"""The dense play of one seed, and its saved result."""

import contextlib
from functools import partial

from tests import postgres
from tests.chaos import storms
from tests.chaos.launcher import ROOT
from tests.chaos.suite import play

SAVED = ROOT / "build" / "chaos"
_SETUPS = [("SQLite", False), ("PostgreSQL", False), ("SQLite", True), ("PostgreSQL", True)]


def setup_of(seed):
    """Its database, and whether workers of 0.1 serve too."""
    return _SETUPS[(seed - 1) % len(_SETUPS)]


def file_of(seed):
    return SAVED / f"seed-{seed}.json"


def play_and_save(home, seed, *, faults, workers, **how):
    database, beside_0_1 = setup_of(seed)
    name, old_workers = f"{seed}, on {database}" + ", beside 0.1" * beside_0_1, workers // 2 * beside_0_1
    told = 0

    def progress(ended):
        nonlocal told
        if (landed := sum(len(scenario.injected) for scenario in ended)) >= told + 500:
            told = landed
            print(f"Seed {name}: {landed} faults so far", flush=True)

    how |= {"workers": workers - old_workers, "old_workers": old_workers, "notices": True, "progress": progress}
    with postgres.running() if database == "PostgreSQL" else contextlib.nullcontext() as server:
        makers, is_enough = storms.endless_mix(seed), partial(storms.is_enough, faults)
        report = play(home / str(seed), makers, seed=seed, postgres=server, is_enough=is_enough, **how)
    tally = report.tally()
    tally.counts["Faults that landed, by seed"][name] = tally.landed
    tally.save(file_of(seed))
    return f"Seed {name}: {tally.landed} faults in {report.seconds:.0f} s, and {len(tally.violations)} violations."
