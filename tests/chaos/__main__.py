"""The long sets: `python -m tests.chaos`. It exits 1 on any violation, or if it did too little to prove anything."""

import argparse
import shutil
import signal
import sys
import tempfile
from functools import partial
from pathlib import Path

from tests import postgres
from tests.chaos import marathon, mutations, old_release, scenarios, seeds
from tests.chaos.parallel import in_processes, quieten_temporal
from tests.chaos.report import Tally
from tests.chaos.server import Server
from tests.chaos.suite import play


def positive(text):
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def read_options():
    parser = argparse.ArgumentParser("python -m tests.chaos", description=__doc__)
    commands = parser.add_subparsers(required=True)

    def command(function):
        how = {"help": function.__doc__, "description": function.__doc__}
        own = commands.add_parser(function.__name__, formatter_class=argparse.ArgumentDefaultsHelpFormatter, **how)
        own.set_defaults(command=function)
        return own

    each_parser, storm_parser = command(each), command(storm)
    each_parser.add_argument("--seed", type=int, default=1, help="fixes the runs and the faults, but not their timing")
    setups = "1 is on SQLite and 2 on PostgreSQL; 3 and 4 are the same, beside workers of 0.1; 5 is like 1, and so on"
    storm_parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3, 4], help=setups)
    storm_parser.add_argument("--faults", type=positive, default=2500, help="how many must land with each seed")
    # In the storm, a team of runs meets about a hundred faults, one after another.
    for own, seconds in ((each_parser, 600), (storm_parser, 1200)):
        own.add_argument("--workers", type=positive, default=3, help="worker processes")
        own.add_argument("--at-once", type=positive, default=56, help="scenarios under way at a time, in all")
        own.add_argument("--patience", type=positive, default=seconds, help="seconds after which a run counts as stuck")
    command(total)
    mutate_parser = command(mutate)
    mutate_parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of: {', '.join(mutations.MUTATIONS)}")
    mutate_parser.add_argument("--at-once", type=positive, default=4, help="mutations under way at a time")
    options = parser.parse_args()
    if getattr(options, "workers", 2) < 2:
        parser.error("--workers must be 2 or more: one takes over while another is frozen")
    if unknown := set(getattr(options, "names", ())) - set(mutations.MUTATIONS):
        parser.error(f"there is no mutation {unknown.pop()!r}; `mutate --help` lists them")
    return options


def each(options, home):
    """Play every scenario once, then those that depend on the database on PostgreSQL, and then some long runs."""
    how = {name: getattr(options, name) for name in ("seed", "workers", "at_once", "patience")}
    tally = play(home / "sqlite", list(scenarios.WEIGHTS), takes=3, progress=show_progress, **how).tally()
    with postgres.running() as server:
        tally.add(play(home / "postgres", list(scenarios.ON_THE_DATABASE), postgres=server, **how).tally())
    print(tally)
    with Server(home / "marathon") as server:
        server.start()
        troubles = marathon.play(server.current, home / "marathon", runs=20, steps=40)
    print(f"20 runs of 40 steps lost their worker: {len(troubles)} troubles", *troubles, sep="\n")
    return not (tally.violations or troubles) and tally.landed > len(scenarios.WEIGHTS)


def storm(options, home):
    """Play scenarios with faults on most requests, until enough have landed. Each seed's result is saved."""
    chosen = list(dict.fromkeys(options.seeds))
    if any(beside_0_1 for _, beside_0_1 in map(seeds.setup_of, chosen)):
        old_release.require()
    for seed in chosen:
        seeds.file_of(seed).unlink(missing_ok=True)
    # Seeds are played side by side, so that one uses the CPU while another waits for its server or its database.
    side_by_side = min(len(chosen), 4)
    how = {name: getattr(options, name) for name in ("faults", "workers", "patience")}
    play_seed = partial(seeds.play_and_save, home, at_once=max(options.at_once // side_by_side, 1), **how)
    for line in in_processes(play_seed, chosen, side_by_side):
        print(line, flush=True)
    tally = _added_up(map(seeds.file_of, chosen))
    return not tally.violations and tally.landed >= options.faults * len(chosen)


def total(options, home):
    """Add up the results that `storm` has saved in build/chaos."""
    if not (files := sorted(seeds.SAVED.glob("seed-*.json"))):
        sys.exit(f"{seeds.SAVED} has no results. Run `python -m tests.chaos storm` first.")
    return not _added_up(files).violations


def mutate(options, home):
    """Break each promise in turn, by a small change to the engine. The checker must report that promise."""
    return mutations.try_all(home, options.names or list(mutations.MUTATIONS), options.at_once)


def _added_up(files):
    tally = Tally()
    for file in files:
        tally.add(Tally.load(file))
    print(tally)
    return tally


def show_progress(ended):
    if sys.stderr.isatty():
        print(f"{sum(len(scenario.injected) for scenario in ended)} faults", end="\r", file=sys.stderr)


def main():
    options = read_options()
    quieten_temporal()
    # A shell starts a background job with SIGINT ignored, and SIGTERM would then do nothing.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGTERM, lambda *_: signal.raise_signal(signal.SIGINT))
    home, passed = Path(tempfile.mkdtemp(prefix="surefoot-chaos-")), False
    try:
        passed = options.command(options, home)
    except old_release.ReleaseMissing as error:
        return str(error)
    except KeyboardInterrupt:
        shutil.rmtree(home)
        return 130
    finally:
        if home.exists() and (passed or not any(home.iterdir())):
            shutil.rmtree(home)
        elif home.exists():
            print(f"The servers' databases and the logs are kept in {home}.")
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
