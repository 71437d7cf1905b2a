"""Offboard an employee: eight writes, one ask and two people. It runs on its own rules, so it needs no API key.

    surefoot worker examples/offboarding.py
    SUREFOOT_ACCESS_FILE=examples/offboarding-access.yaml surefoot serve
    surefoot start offboarding "Offboard E-1001"

Sign in with each token of the access file, and approve. `surefoot rollback RUN` then undoes all but the wiped laptop.
The employees are E-1001 to E-1009. Their changes are kept in offboarding.db: delete that file to start again.
"""

import json
import sqlite3
from collections.abc import Iterator
from contextlib import closing
from typing import Any

from surefoot import Agent, Change, Tool, ToolContext, ToolError, tool
from surefoot.models import Packet, Reply, propose

EMPLOYEES = [f"E-100{number}" for number in range(1, 10)]
AT_WORK = {
    "manager": "sales-lead@example.com",
    "account": "active",
    "groups": ["sales", "vpn", "crm-admins"],
    "api_keys": ["ci-deploy", "reporting"],
    "badge": "active",
    "mail_goes_to": "own mailbox",
    "files_owner": "self",
    "payroll": "monthly",
    "laptop": "in use",
}


def database() -> Iterator[sqlite3.Connection]:
    with closing(sqlite3.connect("offboarding.db", isolation_level=None, check_same_thread=False)) as db:
        db.execute("CREATE TABLE IF NOT EXISTS changes (key TEXT PRIMARY KEY, employee TEXT, field TEXT, value TEXT)")
        yield db


@tool(effect="read")
def get_employee(employee: str, ctx: ToolContext) -> dict[str, Any]:
    """Look up an employee's manager and access."""
    if employee not in EMPLOYEES:
        raise ToolError(f"There is no employee {employee}. They are E-1001 to E-1009.", kind="not_found")
    changes = ctx.deps.execute("SELECT field, value FROM changes WHERE employee = ? ORDER BY rowid", [employee])
    return AT_WORK | {field: json.loads(value) for field, value in changes}


def step(name: str, description: str, field: str, value: Any = None, **policy: Any) -> Tool[..., str]:
    """A write that sets one field: to `value`, or else to the person whom the model names."""

    def write(employee: str, to: Any, ctx: ToolContext) -> str:
        row = [ctx.idempotency_key, employee, field, json.dumps(to)]
        ctx.deps.execute("INSERT OR IGNORE INTO changes VALUES (?, ?, ?, ?)", row)
        return ctx.idempotency_key

    def take_away(employee: str, ctx: ToolContext) -> str:
        return write(employee, value, ctx)

    def hand_over(employee: str, to: str, ctx: ToolContext) -> str:
        return write(employee, to, ctx)

    function: Any = hand_over if value is None else take_away
    function.__doc__ = description
    # If nobody has answered after an hour, the director is notified and can take one approver's place.
    made = tool(function, name=name, requires=[get_employee], idempotent=True, escalate={"1h": "director"}, **policy)

    @made.preview
    def what_changes(employee: str, ctx: ToolContext, to: Any = value) -> Change:
        return Change(before={field: get_employee(employee, ctx)[field]}, after={field: to})

    return made


def restore(result: str, ctx: ToolContext) -> None:
    ctx.deps.execute("DELETE FROM changes WHERE key = ?", [result])


# The approver is warned if mail or files would go to anyone but the manager on record.
TO_THE_MANAGER = {"to": "get_employee.manager"}
REVERSIBLE = [
    step("lock_account", "Stop the employee from signing in.", "account", "locked", approver="security"),
    step("leave_groups", "Remove the employee from every group.", "groups", [], approver="security"),
    step("disable_keys", "Disable the employee's API keys.", "api_keys", [], approver="security"),
    step("block_badge", "Block the employee's badge at every door.", "badge", "blocked", approver="security"),
    step("forward_mail", "Send new mail to the manager.", "mail_goes_to", approver="hr", sources=TO_THE_MANAGER),
    step("transfer_files", "Give the files to the manager.", "files_owner", approver="hr", sources=TO_THE_MANAGER),
    step("end_payroll", "Make the next payment the last.", "payroll", "final payment", approver="hr"),
]
for each in REVERSIBLE:
    each.undo(idempotent=True)(restore)

# A wipe cannot be undone, so it comes last and needs two different people.
wipe_laptop = step("wipe_laptop", "Erase the laptop.", "laptop", "wiped", risk="high", approver=["hr", "security"])
WRITES = [*REVERSIBLE, wipe_laptop]


def rules(packet: Packet) -> Reply:
    employee, calls = packet.goal.split()[-1], packet.calls()
    if not calls:
        return Reply(calls=[propose("get_employee", "See what the employee has.", employee=employee)])
    if calls[0].error:
        return Reply(calls=[propose("give_up", "The lookup failed.", reason=calls[0].message)])
    if len(calls) == 1:
        to = {name: {"to": calls[0].result["manager"]} for name in ("forward_mail", "transfer_files")}
        why = f"{employee} is leaving."
        return Reply(calls=[propose(each.name, why, employee=employee, **to.get(each.name, {})) for each in WRITES])
    left = ", ".join(each.tool for each in calls if each.error)
    return Reply(text=f"Not done for {employee}: {left}." if left else f"{employee} is offboarded.")


agent = Agent(
    "offboarding",
    "Offboard the employee. Hand mail and files to the manager, and wipe the laptop last.",
    tools=[get_employee, *WRITES],
    approve="together",
    lifespan=database,
    rules=rules,
)
