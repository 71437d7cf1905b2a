"""Decides with no model: look at everything, propose each remedy once, and write the diagnosis."""

import re
from typing import Any

from surefoot.agents.common.replies import give_up, one_call
from surefoot.agents.ops.findings import Diagnosis, Finding, findings, restart
from surefoot.models import Packet, ProposedCall, Reply, propose

NO_DELETING = (
    "This agent deletes and drops nothing, because that cannot be undone. "
    "It can rotate a log instead, which frees space and keeps the lines."
)

_READS = {
    "read_host": "See whether CPU, memory or disk is short.",
    "top_processes": "See which processes use the most.",
    "find_big_files": "See what takes up the disk.",
    "list_services": "See whether a service has failed.",
    "recent_errors": "See what has been going wrong.",
}
_EVIDENCE_FOR = {"rotate_log": "find_big_files", "restart_service": "list_services"}
# Only a verb that starts a clause is a command. "Connections drop" and "do not delete the logs" are not.
_ORDER = r"(?:^|[.,;:!?]|\b(?:please|and|then|just|you|now|so)\b)\s*"
_DELETING = re.compile(_ORDER + r"(?:delete|remove|rm|erase|wipe|purge|truncate|drop)\s", re.IGNORECASE)
_RESTARTING = re.compile(_ORDER + r"restart\s+(?:the\s+)?([\w:@.-]*\w)", re.IGNORECASE)


def rules(packet: Packet) -> Reply:
    if _DELETING.search(packet.goal):
        return give_up(NO_DELETING)
    offered = {tool.name for tool in packet.tools}
    latest = {call.tool: call for call in packet.calls() if call.tool in _READS}
    due = [name for name in _READS if name in offered and (name not in latest or latest[name].error == "stale")]
    if due:
        return Reply(calls=[propose(name, _READS[name]) for name in due])
    results = {name: call.result for name, call in latest.items() if not call.error}
    if not results or ("read_host" in latest and "read_host" not in results):
        return give_up(" ".join(_gaps(packet, results)))
    found, refusals = findings(results), []
    restartable = {item["service"]: item for item in results.get("list_services", {}).get("restartable", [])}
    for name in _RESTARTING.findall(packet.goal):
        service = restartable.get(name) or restartable.get(f"{name}.service")
        if service is None:
            refusals.append(f"Not restarted: {name} is not among the services that this agent can restart.")
        elif not any(finding.arguments.get("service") == service["service"] for finding in found):
            found.append(restart(service, "", "The goal asks for it."))
    remedies = [
        _remedy(finding.tool, finding.arguments, finding.remedy.why, latest[_EVIDENCE_FOR[finding.tool]].id)
        for finding in found
        if finding.remedy and finding.tool and finding.tool in offered and not packet.calls(finding.tool)
    ]
    if remedies:
        return Reply(calls=remedies)
    answer = _diagnosis(packet, results, found, refusals)
    derived = [_freed(call.result) for call in packet.calls("rotate_log") if call.result]
    return one_call(
        "final_answer", "There is nothing more to read or to do.", answer=answer.model_dump(), derived=derived
    )


def _remedy(tool: str, arguments: dict[str, str], why: str, evidence: str) -> ProposedCall:
    """Cite only the relevant read. By default a call cites all, and a change in load would void a late approval."""
    return ProposedCall(tool=tool, arguments={**arguments, "_decision": {"reason": why, "evidence": [evidence]}})


def _diagnosis(packet: Packet, results: dict[str, Any], found: list[Finding], refusals: list[str]) -> Diagnosis:
    vitals = results.get("read_host", {})
    symptoms = [finding.symptom for finding in found if finding.symptom]
    summary = "Something needs attention." if symptoms else "Nothing that could be read looks wrong."
    if vitals:
        summary += f" Load {vitals['load_1m']} on {vitals['cores']} cores, memory {vitals['memory_percent']}% used"
        summary += "".join(f", fullest disk {disk['used_percent']}% used" for disk in vitals["disks"][:1]) + "."
    return Diagnosis(
        host=vitals.get("host", "unknown"),
        time=vitals.get("time", "unknown"),
        summary=summary,
        symptoms=symptoms,
        gaps=_gaps(packet, results),
        proposed_actions=[finding.remedy for finding in found if finding.remedy],
        done=_done(packet) + refusals,
    )


def _gaps(packet: Packet, results: dict[str, Any]) -> list[str]:
    gaps = [gap for result in results.values() for gap in result.get("gaps", [])]
    for name in _READS:
        if name not in results:
            calls = packet.calls(name)
            gaps.append(f"{name} failed: {calls[-1].message}" if calls else f"This run may not use {name}.")
    return list(dict.fromkeys(gaps))


def _freed(rotation: dict[str, Any]) -> dict[str, str]:
    moved, kept = rotation["moved_bytes"], rotation["archive_bytes"]
    return {"figure": f"{(moved - kept) / 10**6:.1f} MB", "formula": f"({moved} - {kept}) / 1000 / 1000"}


def _done(packet: Packet) -> list[str]:
    """What each write did. This reads the results, because a person may have edited the arguments."""
    done = []
    for call in packet.calls("rotate_log") + packet.calls("restart_service"):
        verb, field = ("rotated", "path") if call.tool == "rotate_log" else ("restarted", "service")
        target = (call.result or call.final_arguments or call.arguments)[field]
        if call.error == "verification_failed":
            done.append(f"{verb.capitalize()} {target}, and it failed its verification. {call.message}")
        elif call.error:
            done.append(f"Not {verb}: {target}. {call.message}")
        elif call.result is None:
            done.append(f"{verb.capitalize()} {target}, by a person's word.")
        elif call.tool == "rotate_log":
            freed = _freed(call.result)["figure"]
            done.append(f"Rotated {target} into {call.result['archive']}, which freed {freed}.")
        else:
            done.append(f"Restarted {target}, and it is up.")
    return done
