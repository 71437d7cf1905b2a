"""The agent's settings: its service, and the two accounts that it may issue from."""

import contextlib
from collections.abc import AsyncIterator
from dataclasses import dataclass

from pydantic import TypeAdapter, ValidationError

from surefoot import SurefootError
from surefoot.agents.common.environment import setting
from surefoot.agents.payments.client import Payments, connected
from surefoot.agents.payments.fields import Id


@dataclass(frozen=True)
class Settings:
    payments: Payments
    main: str
    backup: str


@contextlib.asynccontextmanager
async def open_settings() -> AsyncIterator[Settings]:
    main, backup = _account("SUREFOOT_INVOICE_ACCOUNT", "main"), _account("SUREFOOT_INVOICE_BACKUP_ACCOUNT", "backup")
    if main == backup:
        raise SurefootError(f"SUREFOOT_INVOICE_BACKUP_ACCOUNT is {backup!r}, as is the main account. Name another.")
    async with connected("SUREFOOT_INVOICE") as payments:
        yield Settings(payments, main, backup)


def _account(variable: str, default: str) -> str:
    name = setting(variable) or default
    try:
        return TypeAdapter[str](Id).validate_python(name)
    except ValidationError:
        raise SurefootError(f"{variable} is {name!r}. Set it to an id of letters, digits, '_' and '-'.") from None
