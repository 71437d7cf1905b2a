"""The HTTP API and the approval inbox."""
