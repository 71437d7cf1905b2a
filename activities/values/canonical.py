"""Gives equal values one canonical form, so that a repeated write or `once` key is recognised."""

from collections.abc import Mapping, Set
from datetime import UTC, datetime
from decimal import Decimal

from pydantic import BaseModel, SecretStr

from surefoot.activities.values.to_json import jsonable
from surefoot.core.base import compact_json, digest
from surefoot.core.model_inputs import fields_of


def canonical(value: object) -> object:
    """For example, Decimal("10.00") becomes "10", 10.0 becomes 10, and a time in any zone becomes UTC."""
    if isinstance(value, Decimal) and value.is_finite() and abs(value.adjusted()) < 100:
        text = f"{value:f}"
        return text.rstrip("0").rstrip(".") if "." in text else text
    if isinstance(value, float) and value.is_integer():
        return int(value)
    if isinstance(value, datetime) and value.tzinfo:
        return value.astimezone(UTC)
    if isinstance(value, SecretStr):
        return digest(value.get_secret_value())
    if isinstance(value, Mapping):
        return {key: canonical(item) for key, item in value.items()}
    if isinstance(value, Set):
        return sorted((jsonable(canonical(item)) for item in value), key=compact_json)
    if isinstance(value, list | tuple):
        return [canonical(item) for item in value]
    if (fields := fields_of(value)) is not None:
        extra = value.model_extra if isinstance(value, BaseModel) else None
        return canonical({field.name: getattr(value, field.name) for field in fields} | (extra or {}))
    return value
