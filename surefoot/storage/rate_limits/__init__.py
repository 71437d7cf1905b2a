"""Limits of rate and concurrency, for models and tools."""
