"""Notices of asks, halts and failed undos."""

WORKFLOWS: list[type] = []
