"""Arguments and options that several commands share."""

import getpass
from pathlib import Path
from typing import Annotated

from typer import Argument, BadParameter, Option

from surefoot.core.errors import SurefootError

AGENT_HELP = "A ready-made name, FILE.py, FILE.yaml, FILE.py:ATTRIBUTE or MODULE:ATTRIBUTE."
GOAL_HELP = "What the agent should do."
MODEL_HELP = "openai:NAME, openai-chat:NAME, anthropic:NAME, ollama:NAME, google:NAME, bedrock:NAME or rules."


def _refuse_agent_file(agent: str | None) -> str | None:
    from surefoot.core.names import AGENT_FILES

    # Other commands take a file for --agent. Here it would match no runs, and wrongly suggest that there are none.
    if agent and agent.lower().partition(":")[0].endswith(AGENT_FILES):
        raise BadParameter("this takes the agent's name, and not its file. `surefoot list` shows the names.")
    return agent


OfAgent = Annotated[
    str | None, Option("--agent", metavar="NAME", callback=_refuse_agent_file, help="Only this agent's.")
]
RunId = Annotated[str, Argument(metavar="RUN", help="The run's id.")]
AsJson = Annotated[bool, Option("--json", help="Print JSON on standard output.")]
By = Annotated[str | None, Option("--by", metavar="NAME", help="Who decided. The default is your user name.")]
Reason = Annotated[str | None, Option("--reason", metavar="TEXT", help="Why, for the record.")]
AskId = Annotated[str | None, Argument(metavar="ASK", help="The ask's id. On a terminal it may be left out.")]
Id = Annotated[str | None, Option("--id", metavar="ID", help="The run's id. A known id gives that run again.")]
Input = Annotated[str | None, Option("--input", metavar="JSON", help="The run's input: JSON, or @FILE.")]
User = Annotated[str | None, Option("--user", metavar="NAME", help="Whom the run acts for. Tools see it.")]
Tenant = Annotated[str | None, Option("--tenant", metavar="NAME", help="The customer that the run belongs to.")]
Role = Annotated[str | None, Option("--role", metavar="NAME", help="The role that the run acts in. Tools see it.")]
Env = Annotated[str | None, Option("--env", metavar="NAME", help="Its environment. Tools can be bound to one.")]
Yes = Annotated[bool, Option("--yes", help="Approve its calls, and its sub-agents'. Other asks still need a person.")]
Startable = Annotated[str, Argument(metavar="AGENT", help=f"{AGENT_HELP} Or the name of one that a worker serves.")]
Allow = Annotated[list[str] | None, Option("--allow", metavar="TOOL", help="Offer only these tools. Repeatable.")]
Forbid = Annotated[list[str] | None, Option("--forbid", metavar="TOOL", help="Withhold these tools. Repeatable.")]
Files = Annotated[list[Path] | None, Option("--file", metavar="PATH", help="An image or a PDF to attach. Repeatable.")]
Goal = Annotated[str, Argument(metavar="GOAL", help=GOAL_HELP)]


class UsageError(SurefootError):
    """The command line is wrong or incomplete. The command exits with 2."""


def sender_name(by: str | None = None) -> str | None:
    """The name to record on a signal: `by`, or else the operating system's user name."""
    try:
        return by or getpass.getuser()
    except (KeyError, OSError):  # A container's user may have no name.
        return None
