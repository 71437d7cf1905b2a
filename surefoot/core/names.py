"""The names of runs and agents, and the ids, task queues and keys that they have in Temporal."""

import re

WORKFLOW = "AgentRun"
STATUS_ATTRIBUTE = "SurefootStatus"
ID_CHECKED = "surefoot-id-checked"
"""A memo key. The client that started the workflow has checked that no earlier run has the same id."""
CHILDREN_CANCELLED_AT = "surefoot-children-cancelled-at"
"""A memo key. The run has cancelled every sub-agent that it started before this time."""
PAYLOAD_MARKER = "surefoot-request"
"""A metadata key of a payload in a user's workflow. Surefoot's codec encodes that payload, and theirs does not."""
UNDOABLE_TOOLS_QUERY = "undoable_tools"
MAX_ID_LENGTH = 200
REOPENED = "~"
AGENT_NAME = re.compile(r"\w[\w.-]{0,99}")
AGENT_FILES = (".py", ".yaml", ".yml")


def id_problem(run: str) -> str | None:
    if not run.strip() or run != run.strip() or not run.isprintable():
        return f"The run id {run!r} is blank, or has spaces at its ends or control characters. Choose another."
    if REOPENED in run:
        return f"The run id {run!r} holds '{REOPENED}', which marks a reopened run. Choose another."
    if len(run.encode()) > MAX_ID_LENGTH:
        return f"The run id is longer than {MAX_ID_LENGTH} bytes. Choose a shorter one."
    return None


def run_of(workflow_id: str) -> str:
    return workflow_id.partition(REOPENED)[0]


def number_of(workflow_id: str) -> int:
    """3 for RUN~3, and 1 for RUN."""
    suffix = workflow_id.partition(REOPENED)[2]
    return int(suffix) if re.fullmatch("[1-9][0-9]{0,8}", suffix) else 1


def next_workflow(workflow_id: str) -> str:
    """The id under which this workflow's run is reopened: RUN~2, then RUN~3."""
    run, _, number = workflow_id.partition(REOPENED)
    return f"{run}{REOPENED}{int(number or 1) + 1}"


def task_queue(agent: str, scope: str = "") -> str:
    """A scope gives tests and demos their own task queues and `once` keys, separate from those of real runs."""
    return f"surefoot.{agent}/{scope}" if scope else f"surefoot.{agent}"


def agent_of(queue: str) -> str:
    return queue.removeprefix("surefoot.").partition("/")[0]


def scope_of(queue: str) -> str:
    return queue.partition("/")[2]
