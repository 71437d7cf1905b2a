"""Enforces pauses and caps on a worker."""
