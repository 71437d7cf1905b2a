"""What `erase` returns."""

from surefoot.core.base import Record

OUT_OF_REACH = (
    "Backups, exports, eval cases, logs and traces.",
    "Notices that were sent, and the data that your tools and model providers hold.",
    "Your own workflows that started a run or called a guard, and a memory store of your own.",
    "This user's name in what belongs to others: their runs, a pause, or a bulk undo.",
    "A write of this user that another user's run quotes, because it met the same `once` key.",
    "The ids of the runs, in Temporal's own timers and in bulk undos.",
)
OWN_SERVER = "Your Temporal server's archive, and deleted rows that its database has not yet overwritten."
POSTGRES = "Deleted rows in PostgreSQL's files, until `VACUUM FULL`, and in its write-ahead log and replicas."


class Erasure(Record):
    """What was erased or, in a dry run, what would be."""

    user: str
    tenants: list[str | None]
    """The tenants in which the user had data. None stands for the runs that have no tenant."""
    runs: list[str]
    """The ids of the runs, with those of sub-agents and forks."""
    workflows: int
    """How many workflow executions those runs, their notices and claims, and the schedules had."""
    schedules: int
    results: int
    """How many stored results the runs referred to."""
    memories: int
    problems: list[str]
    """Why some of the user's data may remain, each with its remedy. The erasure is complete only if this is empty."""
    not_reached: list[str]
    """The places that can hold the user's data, and that Surefoot cannot change."""
