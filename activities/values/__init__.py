"""Conversions between the JSON in history and the Python values of a user's code."""
