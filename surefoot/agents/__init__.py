"""The ready-made agents. Each is a package with an `agent`."""
