"""Fuzzes Surefoot's own parsers for a fixed time: `make fuzz FUZZ="--seconds 600 --only cron,signals"`."""

import argparse
import random
import sys

from tests.fuzz.search import fuzz
from tests.fuzz.targets import TARGETS

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--seconds", type=float, default=180, help="CPU time, shared equally by the targets")
parser.add_argument("--only", default=",".join(TARGETS), help="of: %(default)s")
parser.add_argument("--seed", type=int, default=random.randrange(10**6))
arguments = parser.parse_args()
names = arguments.only.split(",")
if unknown := set(names) - set(TARGETS):
    parser.error(f"There is no target {', '.join(unknown)}. The targets are {', '.join(TARGETS)}.")

print(f"Seed {arguments.seed}")
failed = False
for name in names:
    tried, findings = fuzz(TARGETS[name], arguments.seconds / len(names), arguments.seed)
    print(f"{name}: {tried:,} inputs, {len(findings)} findings", flush=True)
    for problem, example in findings.items():
        print(f"  {problem}\n    {example}")
    failed |= bool(findings)
sys.exit(failed)
