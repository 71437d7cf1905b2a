"""The ready-made agents. Each is a package with an `agent`, written with the public API alone."""

READY_MADE = ("ops", "refund", "invoice", "calendar", "incident", "report", "price-watch", "research")
