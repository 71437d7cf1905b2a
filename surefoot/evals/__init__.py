"""Suites of cases that run through the real engine. docs/guides/evals.md is the manual."""

from surefoot.evals.results import Result, Trial
from surefoot.evals.runner import evaluate
from surefoot.evals.suite import Approval, Call, Case, Earlier, Expect, Fault, Suite, Thresholds, World, call

__all__ = [
    "Approval",
    "Call",
    "Case",
    "Earlier",
    "Expect",
    "Fault",
    "Result",
    "Suite",
    "Thresholds",
    "Trial",
    "World",
    "call",
    "evaluate",
]
