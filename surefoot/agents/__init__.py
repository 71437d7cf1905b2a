"""The ready-made agents. Each is a package with an `agent`."""

READY_MADE = ("ops", "refund", "invoice", "calendar", "incident", "report", "price-watch", "research")
