"""Reaching Temporal: the embedded server, its binary, and the connection to it or to the user's own."""
