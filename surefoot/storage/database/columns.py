"""Column types that mean the same on both databases."""

from datetime import UTC, datetime, timedelta
from typing import Any

from sqlalchemy import BigInteger, Dialect, Integer, LargeBinary, TypeDecorator
from sqlalchemy.types import UserDefinedType

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)


class Timestamp(TypeDecorator[datetime]):
    """A time, stored as microseconds since 1970. SQLite has no type for times, and silently drops the time zone."""

    impl = BigInteger
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: Dialect) -> int | None:
        return None if value is None else (value - _EPOCH) // _MICROSECOND

    def process_result_value(self, value: int | None, dialect: Dialect) -> datetime | None:
        return None if value is None else _EPOCH + value * _MICROSECOND


class _Native(UserDefinedType[Any]):
    """A PostgreSQL type whose values are passed as text."""

    cache_ok = True

    def __init__(self, name: str) -> None:
        self.name = name

    def get_col_spec(self, **_: Any) -> str:
        return self.name


# SQLite numbers rows by itself only in a column whose type is spelled INTEGER.
SERIAL = BigInteger().with_variant(Integer(), "sqlite")
VECTOR = _Native("vector").with_variant(LargeBinary(), "sqlite")
BITS = _Native("bit varying").with_variant(LargeBinary(), "sqlite")
