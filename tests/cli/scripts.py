"""Goals for shop.py, and waiting on its runs."""

import json
import shlex

from tests.processes import until

APPROVAL = "[a]pprove, [e]dit, [r]eject, [l]ater?"
QUESTION = {"ask_user": {"question": "Which colour?"}}


def goal(*lines):
    return json.dumps([*lines, "All done."])


def pay(to="baker", amount=10):
    return {"pay": {"to": to, "amount": amount}}


def reaches(cli, run, status):
    """The run, once it has this status."""
    return until(lambda: (view := cli("show", run, "--json").json)["status"] == status and view)


def open_ask(cli, run):
    return reaches(cli, run, "needs_human")["pending"][0]["id"]


def printed_command(text, verb):
    return shlex.split(next(line for line in text.splitlines() if line.startswith(f"  surefoot {verb} ")))[1:]
