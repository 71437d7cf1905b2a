"""The types and pure functions that workflows, activities and clients share. No I/O, no clock and no user code.

A run is a journal of entries (`entries.py`). `fold.py` computes the run's state (`state.py`) from those entries, and
`prompt/` computes from the state what the model is shown. `messages.py` has the inputs and results of activities.
"""
