"""Connects to Temporal, and downloads and runs the embedded server."""
