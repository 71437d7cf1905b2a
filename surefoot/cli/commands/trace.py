from surefoot.cli.options import RunId
from surefoot.cli.screen import stdout


async def trace(run: RunId) -> None:
    """Print all that has happened in a run, as JSON Lines."""
    from surefoot import Client

    out = stdout()
    for event in await (await Client.connect()).trace(run):
        out.json(event, indent=None)
