"""The service's operations, its SQLite file, and the ledger that records each write. Money is kept in cents.

The service never looks for duplicates, even under one reference. So if the ledger shows a write once, the caller
sent it once.
"""

import contextlib
import re
import sqlite3
from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal
from functools import partialmethod
from pathlib import Path
from typing import Any

from starlette.exceptions import HTTPException

Record = dict[str, Any]

_MONEY = ("total", "refunded", "balance", "amount")
_AMOUNT = re.compile(r"\d{1,12}(\.\d{1,2})?", re.ASCII)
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


@dataclass(frozen=True)
class Service:
    db: sqlite3.Connection

    def order(self, id: str) -> Record:
        order = self._one("orders", id)
        paid = "SELECT coalesce(sum(amount), 0) AS refunded FROM refunds WHERE order_id = ? AND state = 'settled'"
        refunded = _as_record(self.db.execute(paid, [id]).fetchone())
        return order | refunded | {"risk_flags": order["risk_flags"].split()}

    def _all(self, table: str, /, reference: str | None = None) -> list[Record]:
        where, values = ("", []) if reference is None else ("WHERE reference = ?", [reference])
        return [_as_record(row) for row in self.db.execute(f"SELECT * FROM {table} {where} ORDER BY rowid", values)]

    refunds = partialmethod(_all, "refunds")
    invoices = partialmethod(_all, "invoices")
    notices = partialmethod(_all, "notices")
    ledger = partialmethod(_all, "ledger")

    def accounts(self) -> list[Record]:
        return self._all("accounts")

    def refund(self, order_id: str, amount: str, reference: str) -> Record:
        self._one("orders", order_id)
        self._add_to_ledger("refund", order_id, amount, reference)
        return self._add("refunds", "re", reference, order_id, _cents(amount), "settled")

    def reverse(self, id: str, reference: str) -> Record:
        self._add_to_ledger("reverse", id, self._one("refunds", id)["amount"], reference)
        self.db.execute("UPDATE refunds SET state = 'reversed' WHERE id = ?", [id])
        return self._one("refunds", id)

    def invoice(self, account: str, customer: str, amount: str, description: str, reference: str) -> Record:
        cents, balance = _cents(amount), self._one("accounts", account)["balance"]
        if Decimal(balance) < Decimal(amount):
            raise HTTPException(402, f"account {account} has {balance}, and the invoice for {customer} needs {amount}.")
        self._add_to_ledger("invoice", account, amount, reference)
        self.db.execute("UPDATE accounts SET balance = balance - ? WHERE id = ?", [cents, account])
        return self._add("invoices", "inv", reference, account, customer, cents, description, "issued")

    def void(self, id: str, reference: str) -> Record:
        invoice = self._one("invoices", id)
        self._add_to_ledger("void", id, invoice["amount"], reference)
        self.db.execute("UPDATE invoices SET state = 'void' WHERE id = ?", [id])
        self.db.execute(
            "UPDATE accounts SET balance = balance + ? WHERE id = ?", [_cents(invoice["amount"]), invoice["account"]]
        )
        return self._one("invoices", id)

    def notice(self, message: str, reference: str) -> Record:
        self._add_to_ledger("notice", "administrator", None, reference)
        return self._add("notices", "note", reference, message)

    def _add_to_ledger(self, action: str, subject: str, amount: str | None, reference: str) -> None:
        self.db.execute(
            "INSERT INTO ledger (action, subject, amount, reference) VALUES (?, ?, ?, ?)",
            [action, subject, None if amount is None else _cents(amount), reference],
        )

    def _add(self, table: str, prefix: str, *values: object) -> Record:
        id = f"{prefix}-{self.db.execute(f'SELECT count(*) + 1 FROM {table}').fetchone()[0]}"
        self.db.execute(f"INSERT INTO {table} VALUES (?{', ?' * len(values)})", [id, *values])
        return self._one(table, id)

    def _one(self, table: str, id: str) -> Record:
        row = self.db.execute(f"SELECT * FROM {table} WHERE id = ?", [id]).fetchone()
        if row is None:
            raise HTTPException(404, f"There is no {table.removesuffix('s')} {id}.")
        return _as_record(row)


def _cents(amount: str) -> int:
    if not _AMOUNT.fullmatch(amount) or not Decimal(amount):
        raise HTTPException(422, f"{amount!r} is not an amount. Give a positive one, such as '12.50'.")
    return int(Decimal(amount) * 100)


def _as_record(row: sqlite3.Row) -> Record:
    return {
        name: str(Decimal(value).scaleb(-2)) if name in _MONEY and value is not None else value
        for name, value in dict(row).items()
    }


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
