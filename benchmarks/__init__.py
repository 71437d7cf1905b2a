"""Benchmarks, each run by a make target. See docs/performance.md."""
