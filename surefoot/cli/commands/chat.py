import uuid
from typing import Annotated

from typer import Argument, Option

from surefoot.cli import options
from surefoot.cli.inputs import read_request
from surefoot.cli.options import AGENT_HELP, MODEL_HELP, UsageError
from surefoot.cli.screen import stderr, stdout_reserved


def chat(
    agent: Annotated[str, Argument(metavar="AGENT", help=f"{AGENT_HELP} With --remote, the name of a served one.")],
    id: Annotated[str | None, Option("--id", metavar="ID", help="The chat's id. A known id goes on with it.")] = None,
    input: options.Input = None,
    user: options.User = None,
    tenant: options.Tenant = None,
    role: options.Role = None,
    env: options.Env = None,
    model: Annotated[str | None, Option("--model", metavar="MODEL", help=f"For this chat: {MODEL_HELP}")] = None,
    remote: Annotated[bool, Option("--remote", help="Start no worker, because another serves the agent.")] = False,
) -> int:
    """Talk to an agent, and see what its customer would see.

    Each line is a message. `/file PATH` attaches an image or a PDF to the next one, and Ctrl-D ends. On a terminal, you
    are also asked for approvals. Exit codes: 0 ok, 1 the last turn got no answer, 2 usage, 3 left waiting.
    """
    from surefoot.cli import logs
    from surefoot.cli.conversation import Conversation
    from surefoot.cli.runs import check_has_model, local_worker
    from surefoot.client.client import Client
    from surefoot.runtime import loading

    if remote and not loading.is_name(agent):
        raise UsageError("With --remote, AGENT is the agent's name, and not its file.")
    request = read_request(input=input, user=user, tenant=tenant, role=role, environment=env, model=model)

    async def talk() -> int:
        client, run = await Client.connect(), id or f"chat-{uuid.uuid4().hex[:12]}"
        conversation = Conversation(client, served[0] if served else agent, run, request, out)
        async with local_worker(client, served, "") as (stop, _):
            stderr().say(("Chat ", "dim"), (run, "bold"), (". Ctrl-D ends it, and --id goes on with it later.", "dim"))
            await stop.interrupts(conversation.talk(is_new=id is None))
        return stop.code or conversation.exit_code

    with stdout_reserved() as out:
        served = [] if remote else [loading.load_agent(agent)]
        for each in served:
            check_has_model(each, model)
        return logs.execute(talk())
