from surefoot.cli.inputs import read_request
from surefoot.cli.options import Allow, Env, Files, Forbid, Goal, Id, Input, Role, Startable, Tenant, UsageError, User
from surefoot.cli.screen import stdout_reserved


def start(
    agent: Startable,
    goal: Goal = "",
    id: Id = None,
    input: Input = None,
    file: Files = None,
    user: User = None,
    tenant: Tenant = None,
    role: Role = None,
    env: Env = None,
    allow: Allow = None,
    forbid: Forbid = None,
) -> int:
    """Start a run for a worker to take, and print its id."""
    from surefoot import Client
    from surefoot.cli import logs
    from surefoot.cli.runs import print_started, start_run
    from surefoot.runtime import loading

    if not (goal or file):
        raise UsageError("GOAL is missing. Say what the agent should do.")
    request = read_request(
        id=id, input=input, files=file, user=user, tenant=tenant, role=role, environment=env, allow=allow, forbid=forbid
    )

    async def work() -> int:
        client = await Client.connect()
        run = await start_run(client, target, goal, request)
        return await print_started(client, run, None if isinstance(target, str) else agent, out)

    with stdout_reserved() as out:
        # A name is not checked here, because a worker may serve its own agent under a ready-made agent's name.
        target = agent if loading.is_name(agent) else loading.load_agent(agent)
        return logs.execute(work())
