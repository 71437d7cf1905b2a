"""The service's SQLite file and its sample data. Money is kept in cents."""

import contextlib
import sqlite3
from collections.abc import Iterator
from pathlib import Path

_SCHEMA = (
    "CREATE TABLE orders (id TEXT PRIMARY KEY, customer, status, total, age_days, risk_flags)",
    "CREATE TABLE accounts (id TEXT PRIMARY KEY, balance)",
    "CREATE TABLE refunds (id TEXT PRIMARY KEY, reference, order_id, amount, state)",
    "CREATE TABLE invoices (id TEXT PRIMARY KEY, reference, account, customer, amount, description, state)",
    "CREATE TABLE notices (id TEXT PRIMARY KEY, reference, message)",
    "CREATE TABLE ledger (seq INTEGER PRIMARY KEY, at DEFAULT CURRENT_TIMESTAMP, action, subject, amount, reference)",
)
_ORDERS = (
    ("1001", "customer-17", "delivered", 49_90, 3, ""),
    ("1002", "customer-17", "shipped", 120_00, 1, ""),
    ("1003", "customer-23", "delivered", 15_00, 75, ""),
    ("1004", "customer-23", "lost", 310_00, 12, "many_recent_refunds"),
    ("1005", "customer-42", "delivered", 89_00, 6, "chargeback_open"),
    ("1006", "customer-42", "delivered", 24_50, 9, ""),
)
_ACCOUNTS = (("main", 500_00), ("backup", 2000_00))


def prepare(path: Path) -> None:
    """Create and fill the database if it is new. Several processes may call this at the same time."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with transaction(path) as db:
        if db.execute("SELECT 1 FROM sqlite_master WHERE name = 'ledger'").fetchone() is None:
            for statement in _SCHEMA:
                db.execute(statement)
            db.executemany("INSERT INTO orders VALUES (?, ?, ?, ?, ?, ?)", _ORDERS)
            db.executemany("INSERT INTO accounts VALUES (?, ?)", _ACCOUNTS)


@contextlib.contextmanager
def transaction(path: Path) -> Iterator[sqlite3.Connection]:
    """Holds the write lock from the start, so that a balance cannot change between its check and its use."""
    with contextlib.closing(sqlite3.connect(path, timeout=30, isolation_level=None)) as db:
        db.row_factory = sqlite3.Row
        db.execute("BEGIN IMMEDIATE")
        yield db
        db.execute("COMMIT")
