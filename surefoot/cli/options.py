"""Arguments and options that several commands share."""

import getpass
from typing import Annotated

from typer import Argument, BadParameter, Option

from surefoot.core.errors import SurefootError

AGENT_HELP = "A ready-made name, FILE.py, FILE.yaml, FILE.py:ATTRIBUTE or MODULE:ATTRIBUTE."
MODEL_HELP = "openai:NAME, openai-chat:NAME, anthropic:NAME, ollama:NAME or rules."


def _named(agent: str | None) -> str | None:
    from surefoot.core.request import AGENT_FILES

    # Other commands take a file here. Taken for a name, it would match nothing, and all would seem quiet.
    if agent and agent.lower().partition(":")[0].endswith(AGENT_FILES):
        raise BadParameter("this takes the agent's name, and not its file. `surefoot list` shows the names.")
    return agent


OfAgent = Annotated[str | None, Option("--agent", metavar="NAME", callback=_named, help="Only this agent's.")]
RunId = Annotated[str, Argument(metavar="RUN", help="The run's id.")]
AsJson = Annotated[bool, Option("--json", help="Print JSON on standard output.")]
By = Annotated[str | None, Option("--by", metavar="NAME", help="Who decided. The default is your user name.")]
Reason = Annotated[str | None, Option("--reason", metavar="TEXT", help="Why, for the record.")]


class UsageError(SurefootError):
    """The command was not given what it needs. It exits with 2."""


def signer(by: str | None = None) -> str | None:
    """The name that goes on a signal."""
    try:
        return by or getpass.getuser()
    except (KeyError, OSError):  # A container's user may have no name.
        return None
