"""Backing up, restoring and pruning a home."""
