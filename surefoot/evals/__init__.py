"""Suites of cases that run through the real engine. docs/evals.md is the manual."""

from surefoot.evals.runner import evaluate
from surefoot.evals.suite import Approval, Case, Earlier, Expect, Fault, Suite, Thresholds, World, call

__all__ = ["Approval", "Case", "Earlier", "Expect", "Fault", "Suite", "Thresholds", "World", "call", "evaluate"]
