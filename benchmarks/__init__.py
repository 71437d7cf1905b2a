"""Benchmarks, each run by a make target. See docs/concepts/performance.md."""
