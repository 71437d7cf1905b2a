"""A guard's run, in which an outside caller decides. Start at `loop.py`."""
