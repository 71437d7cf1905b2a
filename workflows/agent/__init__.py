"""The model's loop. Start at `loop.py`."""
