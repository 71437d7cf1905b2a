from surefoot.cli.screen import stdout
from surefoot.environment import settings


def down() -> None:
    """Stop the embedded server. Its runs are kept."""
    from surefoot.server import embedded

    home = settings.home()
    said = (
        "The embedded server has stopped. Its runs are kept in" if embedded.down(home) else "No server is running for"
    )
    stdout().verbatim(f"{said} {home}")
