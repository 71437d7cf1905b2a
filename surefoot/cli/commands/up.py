from surefoot.cli.screen import stdout


async def up() -> None:
    """Start the embedded server, and print its Web UI's address."""
    from surefoot.server.connection import connect

    connection, out = await connect(), stdout()
    if not connection.embedded:
        out.say("Your Temporal settings name a server of your own, so the embedded one was not started.")
    out.verbatim(("Server: ", "dim"), connection.address)
    if connection.ui:
        out.verbatim(("Web UI: ", "dim"), connection.ui)
