"""Decides with no model: fetch, analyse, write and send; and if a follow-up is wanted, wait and do so again."""

import contextlib
import json
import re
from collections.abc import Callable

from surefoot.agents.common.replies import give_up, one_call
from surefoot.agents.report.settings import variable
from surefoot.models import Exchange, Packet, Reply

_STAGES = {
    "fetch": "Load this week's data",
    "analyse": "Find the anomalies in the data",
    "write": "Write the report",
}
_ADDRESS = re.compile(r"[\w.+-]{1,64}@[\w-]+(?:\.[\w-]+)+")
_FILE = re.compile(r"[\w.-]{1,200}\.(?:csv|tsv|xlsx|jsonl?)\b", re.IGNORECASE)


def rules_for_one_tool(tool: str, why: str) -> Callable[[Packet], Reply]:
    """The rules of a sub-agent: call its one tool, and answer with the result or give up with the error."""

    def decide(packet: Packet) -> Reply:
        if not packet.calls(tool):
            return one_call(tool, why)
        call = packet.calls(tool)[-1]
        return give_up(call.message) if call.error else Reply(text=str(call.result))

    return decide


def rules(packet: Packet) -> Reply:
    if packet.context[0].error:
        return give_up(f"The assignment could not be read. {packet.context[0].message}")
    job, calls = packet.context[0].result, packet.calls(since_message=True)
    for name in _FILE.findall(packet.goal):
        if not job["source"].casefold().endswith(name.casefold()):
            return give_up(f"The goal names {name}, but the source is {job['source']}. Set {variable('file')}.")
    sent = [_outcome(call) for call in calls if call.tool == "send_report" and not call.error]
    if failed := next((call for call in calls if call.error), None):
        missed = "The follow-up was not sent." if sent else "No report was sent."
        return give_up(" ".join([*sent, missed, _cause(failed)]))

    waited = next((index for index, call in enumerate(calls, 1) if call.tool == "wait"), 0)
    done = {call.tool: call for call in calls[waited:]}
    for stage, goal in _STAGES.items():
        if stage not in done:
            return one_call(
                stage, f"The next stage is {stage}.", goal=f"{goal}{' for the follow-up' if waited else ''}."
            )
    if "read_draft" not in done:
        return one_call("read_draft", "The approver must see what the report says.")
    draft = done["read_draft"].result
    if "send_report" not in done:
        to = _ADDRESS.findall(packet.goal) or job["recipients"]
        return one_call(
            "send_report", "The report is drafted.", to=to, subject=draft["subject"], summary=draft["summary"]
        )
    if job["follow_up_after_seconds"] and not waited:
        days, seconds = divmod(job["follow_up_after_seconds"], 86400)
        length = {"days": days} if not seconds else {"seconds": job["follow_up_after_seconds"]}
        return one_call("wait", "A follow-up was asked for.", **length)
    return Reply(text=f"{draft['text']}\n{' Then the follow-up: '.join(sent)}")


def _outcome(call: Exchange) -> str:
    return str(call.result["summary"]) if call.result else "A person confirmed that the report was sent."


def _cause(call: Exchange) -> str:
    """The call's error. For a stopped sub-agent, only its reason, without the text that the engine adds."""
    with contextlib.suppress(ValueError):
        if call.error == "child_stopped":
            (ending,) = json.loads(call.message[call.message.index("{") :]).values()
            return str(ending).partition(": ")[2]
    return call.message
