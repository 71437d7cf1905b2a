"""The look-up, the invoice and the notice, with their guards and their settings."""

import contextlib
from collections.abc import AsyncIterator
from dataclasses import dataclass
from decimal import Decimal

from pydantic import TypeAdapter, ValidationError

from surefoot import NOT_HAPPENED, NotYet, SurefootError, ToolContext, ToolError, tool
from surefoot.agents.common.environment import setting
from surefoot.agents.invoice.records import Account, Accounts, Invoice, Notice, Outcome
from surefoot.agents.payments.client import LONGEST_TIMEOUT, Amount, Id, Payments, connected

_TIMEOUT = LONGEST_TIMEOUT + 5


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


@tool(effect="read", fresh_for=60, timeout=_TIMEOUT, backoff=0.5)
async def get_accounts(ctx: ToolContext) -> Accounts:
    """Give the ids and balances of the main and the backup account. Use it before issue_invoice, for their ids.

    It does not list customers or invoices. A null balance means that the service does not know that account.
    """
    balances = {account["id"]: account["balance"] for account in await ctx.deps.payments.get("/accounts")}
    main, backup = (Account(id=name, balance=balances.get(name)) for name in (ctx.deps.main, ctx.deps.backup))
    return Accounts(main=main, backup=backup)


def _request_key(ctx: ToolContext) -> str:
    """The `once` key. It omits the account and the amount, so that changing them cannot allow a second invoice."""
    key = f"request/{ctx.input.id}" if ctx.input and ctx.input.id else f"run/{ctx.run}"
    return str(ctx.deps.payments.once_key(key))


@tool(risk="medium", timeout=_TIMEOUT, once=_request_key)
async def issue_invoice(account: Id, customer: Id, amount: Amount, description: str, ctx: ToolContext) -> Invoice:
    """Issue the invoice, once a person has approved it. Its amount is drawn from the account's balance.

    Use the main account first. "Insufficient balance" means that nothing was issued, and the backup may be tried.
    `already_done` means that this request has its invoice: do not try again.

    Args:
        account: An id from get_accounts.
        description: What the invoice is for.
    """
    made = await ctx.deps.payments.post(
        "/invoices",
        account=account,
        customer=customer,
        amount=str(amount),
        description=description,
        reference=ctx.idempotency_key,
    )
    return Invoice.model_validate(made)


@issue_invoice.check
def as_requested(account: str, customer: str, ctx: ToolContext) -> None:
    if account not in (ctx.deps.main, ctx.deps.backup):
        raise ToolError(f"This agent issues only from {ctx.deps.main} and {ctx.deps.backup}, not from {account}.")
    if ctx.input and ctx.input.customer != customer:
        raise ToolError(f"The request is for {ctx.input.customer}, not {customer}.")
    # `once` would also refuse a second invoice, but only after asking a person to approve it.
    if any(effect.tool == issue_invoice.name and effect.state == "done" for effect in ctx.effects):
        raise ToolError("This run has already issued its invoice.")


@issue_invoice.preview
def what_is_drawn(account: str, customer: str, amount: Decimal, ctx: ToolContext) -> str:
    """This leaves out the balance, which other invoices change while the ask waits."""
    which = "main" if account == ctx.deps.main else "backup"
    return f"Draws {amount:.2f} from the {which} account, for an invoice to {customer}."


@issue_invoice.reconcile
async def find_invoice(ctx: ToolContext) -> object:
    found = await ctx.deps.payments.find("/invoices", ctx.idempotency_key)
    return Invoice.model_validate(found) if found else NOT_HAPPENED


@issue_invoice.verify
async def issued(customer: str, amount: Decimal, ctx: ToolContext) -> None:
    invoice = await _recorded(ctx.idempotency_key, ctx)
    if invoice.state == "pending":
        raise NotYet(f"Invoice {invoice.id} is pending.")
    if (invoice.state, invoice.customer, invoice.amount) != ("issued", customer, amount):
        raise ToolError(f"Invoice {invoice.id} is {invoice.state}, and for {invoice.amount} to {invoice.customer}.")


@issue_invoice.undo
async def void(result: Invoice, ctx: ToolContext) -> None:
    # If somebody has already voided the invoice, voiding it again would credit the account twice.
    if (await _recorded(result.reference, ctx)).state != "void":
        await ctx.deps.payments.post(f"/invoices/{result.id}/void", reference=ctx.idempotency_key)


@void.reconcile
async def find_void(result: Invoice, ctx: ToolContext) -> object:
    return (await _recorded(result.reference, ctx)).state == "void" or NOT_HAPPENED


@tool(risk="low", timeout=_TIMEOUT)
async def tell_administrator(message: str, ctx: ToolContext) -> Notice:
    """Leave the administrator a notice. Use it when neither account can cover the invoice, and not for other errors.

    Args:
        message: The customer, the amount, and what each account answered.
    """
    made = await ctx.deps.payments.post("/notices", message=message, reference=ctx.idempotency_key)
    return Notice.model_validate(made)


@tell_administrator.reconcile
async def find_notice(ctx: ToolContext) -> object:
    found = await ctx.deps.payments.find("/notices", ctx.idempotency_key)
    return Notice.model_validate(found) if found else NOT_HAPPENED


def matches_the_effects(answer: Outcome, ctx: ToolContext) -> None:
    needed = {"issued": issue_invoice.name, "escalated": tell_administrator.name}.get(answer.outcome)
    if needed and not any(effect.tool == needed and effect.state == "done" for effect in ctx.effects):
        raise ValueError(f"The outcome {answer.outcome!r} needs a successful call to {needed}.")


async def _recorded(reference: str, ctx: ToolContext) -> Invoice:
    found = await ctx.deps.payments.find("/invoices", reference)
    if found is None:
        raise ToolError("The payments service has no record of the invoice.", kind="not_found")
    return Invoice.model_validate(found)
