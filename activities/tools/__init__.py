"""The activities that run and validate a user's tools and hooks."""
