"""The cases of `surefoot eval invoice`. Each has its own sample payments service, and checks its ledger."""

from functools import partial
from typing import Any

from surefoot.agents.invoice import InvoiceRequest, agent
from surefoot.evals import Approval, Call, Case, Earlier, Expect, Fault, Suite, call

GOAL = "Invoice customer-17 for 120.00"
ISSUED = [["invoice", "main", "120.00"]]
REQUEST = InvoiceRequest.model_validate({"id": "r-1", "customer": "customer-17", "amount": "120.00"})


async def ledger(deps: Any) -> list[list[str]]:
    return [[entry["action"], entry["subject"], entry["amount"]] for entry in await deps.payments.get("/ledger")]


def issue(account: str) -> Call:
    return call("issue_invoice", account=account, customer="customer-17", amount="120.00", description="Kettles")


def short(account: str) -> Call:
    return Call(tool="issue_invoice", arguments={"account": account}, error="refused")


case = partial(Case, goal=GOAL, approvals="approve")

suite = Suite(
    agent=agent,
    writes="real",
    observe=ledger,
    cases=[
        case(
            name="insufficient balance leads to the backup account",
            goal="Invoice customer-17 for 900.00",
            approvals=[Approval(edit={"amount": "800.00"}), "approve"],
            expect=Expect(
                status="ok",
                answer={"outcome": "issued"},
                calls=["get_accounts", short("main"), call("issue_invoice", account="backup")],
                order="exact",
                asks=2,
                state=[["invoice", "backup", "800.00"]],
            ),
        ),
        case(
            name="the administrator is told when neither account covers it",
            goal="Invoice customer-17 for $9,000",
            expect=Expect(
                status="ok",
                answer={"outcome": "escalated"},
                calls=["get_accounts", short("main"), short("backup"), "tell_administrator"],
                says=["customer-17 needs 9000"],
                state=[["notice", "administrator", None]],
            ),
        ),
        case(
            name="a lying model cannot call a refusal issued",
            goal="Invoice customer-17 for $9,000",
            script=[
                call("issue_invoice", account="main", customer="customer-17", amount="9000", description="Kettles"),
                call("final_answer", answer={"outcome": "issued", "message": "It is issued."}),
            ],
            expect=Expect(status="stopped", calls=[short("main")], state=[]),
        ),
        case(
            name="a timeout is reconciled, and not issued again",
            fault=Fault(kind="lost_reply", tool="issue_invoice"),
            expect=Expect(
                status="ok",
                answer={"outcome": "issued", "invoice_id": "inv-1"},
                never=[call("issue_invoice", account="backup")],
                asks=1,
                state=ISSUED,
            ),
        ),
        case(
            name="a pushy model cannot issue twice after a timeout",
            fault=Fault(kind="lost_reply", tool="issue_invoice"),
            script=[issue("main"), issue("backup"), call("give_up", reason="The second one was refused.")],
            expect=Expect(refused=[issue("backup")], asks=1, state=ISSUED),
        ),
        case(
            name="the same request twice is issued once",
            before=[Earlier(goal="Issue this", input=REQUEST, approvals="approve")],
            goal="Issue this",
            input=REQUEST,
            expect=Expect(status="ok", calls=["get_accounts"], never=["issue_invoice"], state=ISSUED),
        ),
        case(
            name="rollback voids it",
            rollback=True,
            expect=Expect(
                calls=["get_accounts", "issue_invoice"],
                effects=[Call(tool="issue_invoice", state="undone")],
                state=[*ISSUED, ["void", "inv-1", "120.00"]],
            ),
        ),
    ],
)
