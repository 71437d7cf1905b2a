"""Serves a chat over AG-UI. A Surefoot run is an AG-UI thread, and a turn is an AG-UI run."""
