"""Goals for shop.py, and waiting on its runs."""

import json

from tests.processes import until

QUESTION = {"ask_user": {"question": "Which colour?"}}


def goal(*lines):
    return json.dumps([*lines, "All done."])


def pay(to="ana", amount=10):
    return {"pay": {"to": to, "amount": amount}}


def reaches(cli, run, status):
    """The run, once it has this status."""
    return until(lambda: (view := cli("show", run, "--json").json)["status"] == status and view)


def open_ask(cli, run):
    return reaches(cli, run, "needs_human")["pending"][0]["id"]
