"""The agent itself."""

from collections.abc import Callable

from surefoot import Agent
from surefoot.agents.ops import reads, writes
from surefoot.agents.ops.card import Diagnosis
from surefoot.agents.ops.reach import Reach
from surefoot.agents.ops.rules import NO_DELETING, rules

INSTRUCTIONS = f"""\
Find out what is wrong with this host. First call read_host, top_processes, find_big_files, list_services and \
recent_errors. Rotate a log or restart a service only if a result shows the need.
If you are asked to delete or drop anything, give up with this reason: {NO_DELETING}
Finish with the diagnosis card. Whatever could not be read is a gap, and never a sign of health."""


def build(lifespan: Callable[[], Reach]) -> Agent:
    return Agent(
        "ops",
        INSTRUCTIONS,
        tools=[
            reads.read_host,
            reads.top_processes,
            reads.find_big_files,
            reads.list_services,
            reads.recent_errors,
            writes.rotate_log,
            writes.restart_service,
        ],
        output=Diagnosis,
        lifespan=lifespan,
        rules=rules,
    )


agent = build(Reach.from_environment)
