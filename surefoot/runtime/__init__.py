"""Running agents: the worker, loading agents from Python and YAML, telemetry and backups."""
