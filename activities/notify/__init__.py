"""Tells people of asks, halts and failed undos."""
