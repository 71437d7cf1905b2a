"""`up` and `down`."""

import sys


async def up() -> None:
    """Start the embedded server, and print its Web UI's address."""
    from surefoot.cli.screen import Screen
    from surefoot.server.connection import connect

    connection, out = await connect(), Screen(sys.stdout)
    if not connection.embedded:
        out.say("Your Temporal settings name a server of your own, so the embedded one was not started.")
    out.verbatim(("Server: ", "dim"), connection.address)
    if connection.ui:
        out.verbatim(("Web UI: ", "dim"), connection.ui)


def down() -> None:
    """Stop the embedded server. Its runs are kept."""
    from surefoot.cli.screen import Screen
    from surefoot.environment import settings
    from surefoot.server import embedded

    home = settings.home()
    said = (
        "The embedded server has stopped. Its runs are kept in" if embedded.down(home) else "No server is running for"
    )
    Screen(sys.stdout).verbatim(f"{said} {home}")
