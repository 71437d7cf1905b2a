"""The long set: `python -m tests.chaos`. It exits 1 on any violation, or if it did too little to prove anything."""

import argparse
import shutil
import signal
import sys
import tempfile
from pathlib import Path

from temporalio.runtime import LoggingConfig, Runtime, TelemetryConfig

from tests import postgres
from tests.chaos import marathon
from tests.chaos.scenarios import ON_THE_DATABASE, mix
from tests.chaos.server import Server
from tests.chaos.suite import play

RUNS = 500
FAULTS = 200


def positive(text):
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def main():
    parser = argparse.ArgumentParser(
        "python -m tests.chaos", description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    parser.add_argument("--seed", type=int, default=1, help="fixes the runs and the faults, but not their timing")
    parser.add_argument("--runs", type=positive, default=RUNS, help="at least this many, and every scenario once")
    parser.add_argument("--workers", type=positive, default=3, help="worker processes")
    parser.add_argument("--at-once", type=positive, default=40, help="scenarios under way at a time")
    parser.add_argument("--patience", type=positive, default=300, help="seconds after which a run counts as stuck")
    options = parser.parse_args()
    if options.workers < 2:
        parser.error("--workers must be 2 or more: one takes over while another is frozen")

    # Each client warns, at length, of every call that it retries while the server is down.
    Runtime.set_default(Runtime(telemetry=TelemetryConfig(logging=LoggingConfig(filter="off"))))
    signal.signal(signal.SIGTERM, lambda *_: signal.raise_signal(signal.SIGINT))
    home = Path(tempfile.mkdtemp(prefix="surefoot-chaos-"))
    print(f"Seed {options.seed}. The server's database and the logs are in {home}, which is kept if this fails.")
    try:
        how = {name: getattr(options, name) for name in ("seed", "workers", "at_once", "patience")}
        report = play(home, mix(options.seed, options.runs), progress=show_progress, **how)
        print(report)
        troubles = on_postgres(home / "postgres", how) + long_runs(home / "marathon") if options.runs >= RUNS else []
    except KeyboardInterrupt:
        shutil.rmtree(home)
        return 130
    too_little = options.runs >= RUNS and (len(report.stories) < RUNS or report.landed.total() < FAULTS)
    if too_little:
        print(f"That is too little: the full set needs {RUNS} runs, and {FAULTS} faults that landed.")
    if report.violations or troubles or too_little:
        return 1
    shutil.rmtree(home)
    return 0


def on_postgres(home, how):
    with postgres.running() as server:
        report = play(home, list(ON_THE_DATABASE), postgres=server, **how)
    print("On PostgreSQL:", report, sep="\n")
    return report.violations


def long_runs(home, runs=20, steps=40):
    with Server(home) as server:
        server.start()
        troubles = marathon.play(server.current, home, runs=runs, steps=steps)
    print(f"{runs} runs of {steps} steps lost their worker: {len(troubles)} troubles", *troubles, sep="\n")
    return troubles


def show_progress(stories):
    if sys.stderr.isatty():
        print(f"{len(stories)} runs", end="\r", file=sys.stderr)


if __name__ == "__main__":
    sys.exit(main())
