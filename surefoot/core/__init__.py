"""The types that workflows, activities and clients share. Pure: no I/O, no clock, no user code."""
