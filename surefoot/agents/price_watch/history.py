"""Earlier nights and their alerts, in an SQLite file."""

import contextlib
import sqlite3
import uuid
from collections.abc import Iterator
from datetime import date, timedelta
from decimal import Decimal
from pathlib import Path
from typing import Literal

from surefoot import SurefootError, ToolError
from surefoot.agents.price_watch.findings import Alert, Finding, Night, Observation, findings

_COMPARED = timedelta(days=90)
_RESEND_WITHIN = timedelta(days=7)
_SCHEMA = """
CREATE TABLE IF NOT EXISTS sightings (
    url TEXT, day TEXT, state TEXT NOT NULL, name TEXT, price TEXT, currency TEXT, in_stock INTEGER, note TEXT,
    PRIMARY KEY (url, day));
CREATE TABLE IF NOT EXISTS alerts (
    id TEXT PRIMARY KEY, day TEXT, escalation INTEGER, subject TEXT, body TEXT, state TEXT DEFAULT 'due');
CREATE TABLE IF NOT EXISTS told (key TEXT PRIMARY KEY);
"""
# A second observation on the same day replaces the first, unless the second is unreadable.
_RECORD = """
INSERT OR REPLACE INTO sightings SELECT :url, :day, :state, :name, :price, :currency, :in_stock, :note
WHERE :state != 'unreadable'
    OR NOT EXISTS (SELECT 1 FROM sightings WHERE url = :url AND day = :day AND state != 'unreadable')
"""


class History:
    def __init__(self, path: Path) -> None:
        self._path = path
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            with self._open() as db:
                db.executescript(_SCHEMA)
        except (OSError, sqlite3.Error) as error:
            raise SurefootError(f"Cannot keep prices in {path}: {error}. Set SUREFOOT_PRICE_WATCH_DB.") from None

    def is_empty(self) -> bool:
        with self._open() as db:
            return db.execute("SELECT 1 FROM sightings").fetchone() is None

    def record(self, night: Night, threshold: Decimal) -> list[Finding]:
        """Store the night and create its alerts. Each finding goes into only one alert, whose text never changes."""
        found: list[Finding] = []
        day, since = str(night.day), str(night.day - _COMPARED)
        with self._open() as db:
            for product in night.products:
                db.execute(_RECORD, product.model_dump(mode="json") | {"day": day})
                query = "SELECT * FROM sightings WHERE url = ? AND day BETWEEN ? AND ?"
                rows = db.execute(query, (product.url, since, day))
                nights = {date.fromisoformat(row["day"]): Observation.model_validate(dict(row)) for row in rows}
                found += findings(nights, threshold)
            notes = [each.text for each in found if each.level == "note"]
            for level in ("alert", "escalation"):
                tell = "INSERT OR IGNORE INTO told VALUES (?)"
                news = [each.text for each in found if each.level == level and db.execute(tell, (each.key,)).rowcount]
                if news:
                    subject = f"Price {level} for {day}: {len(news)} product{'s' * (len(news) > 1)}"
                    body = "\n".join([*news, *(["", "Also:", *notes] if notes else [])])
                    values = (f"alert-{uuid.uuid4().hex[:12]}", day, level == "escalation", subject, body)
                    db.execute("INSERT INTO alerts VALUES (?, ?, ?, ?, ?, 'due')", values)
        return found

    def unsent(self, today: date) -> list[Alert]:
        with self._open() as db:
            query = "SELECT * FROM alerts WHERE state != 'sent' AND day >= ? ORDER BY day, rowid"
            return [Alert.model_validate(dict(row)) for row in db.execute(query, (str(today - _RESEND_WITHIN),))]

    def alert(self, alert_id: str) -> sqlite3.Row:
        with self._open() as db:
            row: sqlite3.Row | None = db.execute("SELECT * FROM alerts WHERE id = ?", (alert_id,)).fetchone()
        if row is None:
            raise ToolError(f"There is no alert {alert_id!r}. record_night lists those that are due.", "not_found")
        return row

    def mark(self, alert_id: str, state: Literal["due", "sending", "sent"]) -> None:
        with self._open() as db:
            db.execute("UPDATE alerts SET state = ? WHERE id = ?", (state, alert_id))

    @contextlib.contextmanager
    def _open(self) -> Iterator[sqlite3.Connection]:
        with contextlib.closing(sqlite3.connect(self._path, timeout=30)) as db, db:
            db.row_factory = sqlite3.Row
            yield db
