"""The guard that the kill test puts in each peer. The peer's process serves it, so the kill takes both."""

from benchmarks.contestants import ours
from surefoot import Guard
from surefoot.plugin import call_tool
from surefoot.runtime.background import background

guard = Guard("peers", tools=[ours.write])


async def write(run: str, number: int, size: int) -> str:
    """Write an entry in the ledger."""
    # A peer on Temporal runs this in its workflow.
    outcome = await call_tool(guard.name, "write", {"run": run, "number": number, "size": size})
    return str(outcome.error or outcome.result)


async def serve() -> None:
    await background().submit(background().serve(guard))
