"""Takes one call from validation to undo. It knows of no model. Start at `calls.py`."""
