import logging
import secrets
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from surefoot.cli.gc_tuning import tune_for_serving
from surefoot.cli.interrupts import stoppable
from surefoot.environment import settings

if TYPE_CHECKING:
    from surefoot.web.access import Access


def serve(
    host: Annotated[
        str, Option("--host", metavar="ADDRESS", help="Where to listen. 0.0.0.0 is everywhere.")
    ] = "127.0.0.1",
    port: Annotated[int, Option("--port", metavar="PORT", min=0, max=65535, help="0 takes any free one.")] = 8000,
) -> None:
    """Serve the HTTP API and the approval inbox.

    Callers need SUREFOOT_API_TOKEN, or an entry in SUREFOOT_ACCESS_FILE. With neither set, it makes a token and prints
    a sign-in link. It runs no agents: `surefoot worker` does.
    """
    from surefoot.cli import logs

    logs.execute(_serve(host, port), logs.FULL | {"uvicorn": logging.WARNING})


async def _serve(host: str, port: int) -> None:
    import structlog

    from surefoot import Client
    from surefoot.server.connection import connect
    from surefoot.web import app, server

    log = structlog.get_logger("surefoot")
    access, made = configured_access()
    with server.listen(host, port) as listener:
        connection, url = await connect(), server.url_of(listener)
        with stoppable(lambda _: log.info("stopping")) as stop:
            async with server.running(app.build(Client(connection), access), listener):
                tune_for_serving()
                log.info("ready", url=url, server=connection.address, ui=connection.ui)
                print_sign_in(url, made)
                await stop.asked.wait()
    log.info("stopped")


def configured_access() -> "tuple[Access, str | None]":
    """Who may call, and the token that was made if the settings give none."""
    from surefoot.web.access import Access

    token, file = settings.text("SUREFOOT_API_TOKEN"), settings.text("SUREFOOT_ACCESS_FILE")
    made = None if token or file else secrets.token_hex(24)
    return Access(token or made, Path(file).expanduser().absolute() if file else None), made


def print_sign_in(url: str, made: str | None) -> None:
    if made:
        print(f"Sign in: {url}/signin?token={made}")
        print("That token has every right, until this stops. Set SUREFOOT_API_TOKEN for one that lasts.")
