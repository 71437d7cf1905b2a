"""Adapters from a packet to a model's HTTP API. `adapter.py` tells the story of one request."""
