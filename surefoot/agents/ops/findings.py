"""The diagnosis, and the rules that turn the results of the read tools into its symptoms and remedies."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Literal

from pydantic import BaseModel, Field


class ProposedAction(BaseModel):
    action: str
    risk: Literal["low", "medium", "high"]
    why: str


class Diagnosis(BaseModel):
    host: str
    time: str = Field(description="When the host was read")
    summary: str
    symptoms: list[str]
    gaps: list[str] = Field(description="What could not be looked at")
    proposed_actions: list[ProposedAction]
    done: list[str] = Field(description="What came of each write that was proposed")


@dataclass(frozen=True)
class Finding:
    symptom: str
    remedy: ProposedAction | None = None
    tool: str | None = None
    """The tool that applies the remedy, if the agent has one."""
    arguments: dict[str, str] = field(default_factory=dict)


def findings(results: dict[str, Any]) -> list[Finding]:
    """`results` maps the name of each read tool that succeeded to its result."""
    vitals, top = results.get("read_host"), results.get("top_processes", {}).get("top", [])
    found = list(_pressure(vitals, top)) if vitals else []
    if files := results.get("find_big_files"):
        found += _files(files, short_of_space=bool(vitals and _full_disks(vitals)))
    if services := results.get("list_services"):
        found += _services(services)
    for group in results.get("recent_errors", {}).get("commonest", []):
        found.append(Finding(f"Recent error in {group['source']} (x{group['count']}): {group['latest']}"))
    # Drop duplicates, so that no remedy is applied twice.
    return list({finding.symptom: finding for finding in found}.values())


def restart(service: dict[str, str], symptom: str, why: str) -> Finding:
    remedy = ProposedAction(action=f"Restart {service['service']}", risk="high", why=why)
    return Finding(symptom, remedy, "restart_service", {"service": service["service"]})


def _pressure(vitals: dict[str, Any], top: list[dict[str, Any]]) -> Iterator[Finding]:
    if vitals["load_1m"] > vitals["cores"] or vitals["cpu_percent"] >= 90:
        symptom = (
            f"The load is {vitals['load_1m']} on {vitals['cores']} cores, with the CPU {vitals['cpu_percent']}% busy."
        )
        yield Finding(symptom, _suspect(top, "cpu_percent", "of a core"))
    if (vitals["io_wait_percent"] or 0) >= 20:
        yield Finding(f"The CPU spends {vitals['io_wait_percent']}% of its time waiting for disks.")
    if vitals["memory_percent"] >= 90:
        symptom = f"Memory is {vitals['memory_percent']}% used, with {vitals['memory_available_mb']} MB available."
        yield Finding(symptom, _suspect(top, "memory_percent", "of the memory"))
    if vitals["swap_percent"] >= 80:
        yield Finding(f"Swap is {vitals['swap_percent']}% used.")
    for disk in _full_disks(vitals):
        yield Finding(f"The disk at {disk['mount']} is {disk['used_percent']}% full, with {disk['free_gb']} GB free.")


def _full_disks(vitals: dict[str, Any]) -> list[dict[str, Any]]:
    return [disk for disk in vitals["disks"] if disk["used_percent"] >= 90]


def _suspect(top: list[dict[str, Any]], measure: str, unit: str) -> ProposedAction | None:
    process = max(top, key=lambda process: process[measure], default=None)
    if process is None or process[measure] < 20:
        return None
    action = f"Look into {process['name']} (pid {process['pid']})"
    return ProposedAction(action=action, risk="low", why=f"It uses the most: {process[measure]}% {unit}.")


def _files(files: dict[str, Any], *, short_of_space: bool) -> Iterator[Finding]:
    for log in files["rotatable_logs"]:
        why = f"It takes {log['mb']} MB. Rotating compresses it, and can be undone."
        remedy = ProposedAction(action=f"Rotate {log['path']}", risk="medium", why=why)
        arguments = {"path": log["path"]}
        yield Finding(f"The log {log['path']} has grown to {log['mb']} MB.", remedy, "rotate_log", arguments)
    for file in files["other_files"] if short_of_space else []:
        why = "Space is short, and this agent may not change that file."
        remedy = ProposedAction(action=f"Find out whether {file['path']} is needed", risk="low", why=why)
        yield Finding(f"{file['path']} takes {file['mb']} MB.", remedy)


def _services(services: dict[str, Any]) -> Iterator[Finding]:
    for service in services["restartable"]:
        if service["state"] == "failed":
            yield restart(service, f"{service['service']} has failed.", "It has failed.")
        elif service["state"] != "active":
            # It may have been stopped on purpose, so no restart is proposed.
            yield Finding(f"{service['service']} is {service['state']}.")
    listed = {service["service"] for service in services["restartable"]}
    for unit in services["failed_units"]:
        if unit not in listed:
            why = "It has failed. This agent may not restart it, so a person must."
            yield Finding(f"{unit} has failed.", ProposedAction(action=f"Restart {unit}", risk="high", why=why))
