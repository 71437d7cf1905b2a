"""Tells which database each worker has, and which database holds a namespace's pauses and caps.

Temporal is the only thing that all workers are sure to share, so both facts are kept there.
"""

import asyncio
import contextlib
import re
from datetime import timedelta
from typing import TYPE_CHECKING

from temporalio.client import Client as Temporal
from temporalio.common import WorkflowIDReusePolicy
from temporalio.exceptions import WorkflowAlreadyStartedError
from temporalio.service import RPCError, RPCStatusCode

from surefoot.core.errors import SurefootError

if TYPE_CHECKING:
    from surefoot.storage.database.engine import Database

NO_DATABASE = "none"
SHARE_ONE = "Give every worker and client the same SUREFOOT_DATABASE_URL, or the same SUREFOOT_HOME."
_QUEUE = "surefoot-database-"


async def worker_identity(temporal: Temporal, database: "Database") -> str:
    """Temporal's name for this worker. A worker whose home cannot be written still starts, with no database."""
    try:
        found = await asyncio.to_thread(database.identity)
    except SurefootError:
        found = NO_DATABASE
    return f"{temporal.identity} db={found}"


def database_of(worker: str) -> str | None:
    """The database in a worker's identity, or None for a worker of Surefoot 0.1."""
    found = re.search(r" db=(\w+)$", worker)
    return found[1] if found else None


async def registered_database(temporal: Temporal, scope: str) -> str | None:
    """The identity of the database that holds the pauses and caps, or None if neither was ever used."""
    try:
        described = await temporal.get_workflow_handle(_workflow_id(scope)).describe()
    except RPCError as error:
        if error.status != RPCStatusCode.NOT_FOUND:
            raise
        return None
    return described.task_queue.removeprefix(_QUEUE)


async def register_database(temporal: Temporal, scope: str, identity: str) -> str | None:
    """Register this database unless another came first, and return the one that is registered.

    The registration is a workflow that no worker runs, because every user may start one, and its id is unique. The
    identity is in its task queue's name, which needs no encryption key. It still counts after somebody terminates it.
    """
    with contextlib.suppress(WorkflowAlreadyStartedError):
        await temporal.start_workflow(
            "SurefootDatabase",
            id=_workflow_id(scope),
            task_queue=_QUEUE + identity,
            id_reuse_policy=WorkflowIDReusePolicy.REJECT_DUPLICATE,
            # The scope of a test or an eval is used once, so its registration need not stay open.
            execution_timeout=timedelta(hours=1) if scope else None,
            static_summary="Names the database that holds pauses and caps. It needs no worker.",
        )
    return await registered_database(temporal, scope)


def other_database(who: str, own: str, registered: str | None, scope: str) -> str | None:
    """Why `who` cannot see the pauses and caps, or None if it can."""
    if registered in (None, own):
        return None
    return (
        f"Pauses and caps are in the database {registered}, and {who} has the database {own}. {SHARE_ONE} "
        f"If you have replaced the database, run `temporal workflow delete -w {_workflow_id(scope)}`."
    )


def space(temporal: Temporal, scope: str) -> str:
    """Namespaces and scopes that share a database have separate pauses and caps."""
    return f"{temporal.namespace}~{scope}"


def _workflow_id(scope: str) -> str:
    # A run's id cannot hold "~".
    return f"surefoot.database~{scope or 'all'}"
