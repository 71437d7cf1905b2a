"""The options and the output that `pause` and `unpause` share."""

from typing import TYPE_CHECKING, Annotated

from typer import Option

from surefoot.cli.screen import Screen
from surefoot.cli.text import command, one_line

if TYPE_CHECKING:
    from surefoot.core.controls import Pause

OfTool = Annotated[str | None, Option("--tool", metavar="NAME", help="Only this tool's.")]
OfTenant = Annotated[str | None, Option("--tenant", metavar="NAME", help="Only this tenant's.")]


def print_pause(screen: Screen, pause: "Pause") -> None:
    from surefoot.core.controls import explain_pause

    screen.say(
        (one_line(explain_pause(pause)), "yellow"), (f" (since {pause.since.astimezone():%Y-%m-%d %H:%M})", "dim")
    )
    for warning in pause.warnings:
        screen.say(("Warning: ", "red"), one_line(warning), hang=2)
    target = {"--agent": pause.agent, "--tool": pause.tool, "--tenant": pause.tenant}
    flags = [word for flag, name in target.items() if name for word in (flag, name)]
    screen.suggest("To end it:", command("unpause", options=flags))
