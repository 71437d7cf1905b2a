"""The `unpause` command."""

from surefoot.cli.options import AsJson, OfAgent, Reason
from surefoot.cli.pauses import OfTenant, OfTool, print_pause
from surefoot.cli.screen import stdout
from surefoot.cli.text import one_line


async def unpause(
    agent: OfAgent = None, tool: OfTool = None, tenant: OfTenant = None, reason: Reason = None, as_json: AsJson = False
) -> None:
    """End a pause. Its writes are checked again, and then run.

    Give the same --agent, --tool and --tenant as the pause had. Other pauses stay, and are listed.
    """
    from surefoot import Client

    client, out = await Client.connect(), stdout()
    ended = await client.unpause(agent=agent, tool=tool, tenant=tenant)
    remaining = await client.pauses()
    if as_json:
        dumped = [each.model_dump(mode="json") for each in remaining]
        out.json({"ended": ended and ended.model_dump(mode="json"), "reason": reason, "remaining": dumped})
        return
    if ended:
        out.say(one_line(f"Ended the pause: {ended.describe()}. {reason or ''}"))
    else:
        out.say("No pause has exactly that agent, tool and tenant." if remaining else "Nothing is paused.")
    for each in remaining:
        print_pause(out, each)
