"""The `unpause` command."""

from surefoot.cli.options import AsJson, OfAgent, Reason
from surefoot.cli.pauses import OfTenant, OfTool, print_pause
from surefoot.cli.screen import stdout
from surefoot.cli.text import one_line


async def unpause(
    agent: OfAgent = None, tool: OfTool = None, tenant: OfTenant = None, reason: Reason = None, as_json: AsJson = False
) -> int:
    """End a pause. Its writes are checked again, and then run.

    Give the same --agent, --tool and --tenant as the pause had. Other pauses stay, and are listed. It exits with 1
    if it ended no pause and some remain.
    """
    from surefoot import Client
    from surefoot.core.controls import paused_writes

    client, out = await Client.connect(), stdout()
    ended = await client.unpause(agent=agent, tool=tool, tenant=tenant)
    remaining = await client.pauses()
    code = int(not ended and bool(remaining))
    if as_json:
        dumped = [each.model_dump(mode="json") for each in remaining]
        out.json({"ended": ended and ended.model_dump(mode="json"), "reason": reason, "remaining": dumped})
        return code
    if ended:
        out.say(one_line(f"Ended the pause: {paused_writes(ended)}. {reason or ''}"))
    else:
        out.say("No pause has exactly those options, so none has ended." if remaining else "Nothing is paused.")
    if remaining:
        out.say("Still paused:")
    for each in remaining:
        print_pause(out, each)
    return code
