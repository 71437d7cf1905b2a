"""A small payments service for the `refund` and `invoice` agents to work on, and their client for its API."""
