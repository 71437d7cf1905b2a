import asyncio
from dataclasses import dataclass
from pathlib import Path

import httpx

from surefoot.core.model import Exchange, Packet, ToolSpec, Turn

# Each `show` takes the next state from a file, and the last one stays.
_SYSTEMCTL = """#!/bin/sh
here={folder}
for unit; do :; done
case $1 in
list-units) while read -r line; do echo "$line loaded failed failed A unit"; done < "$here/failed";;
show) read -r state rest < "$here/states"; echo "$state"; [ -z "$rest" ] || echo "$rest" > "$here/states";;
restart) echo "$unit" >> "$here/restarts"; read -r after < "$here/after"; echo "$after" > "$here/states";;
esac
"""


class FakeHost:
    def __init__(self, root: Path):
        self.bin, self.logs, self.outside = root / "bin", root / "logs", root / "outside"
        for folder in (self.bin, self.logs, self.outside):
            folder.mkdir()
        self.program("systemctl", _SYSTEMCTL.format(folder=f"'{self.bin}'"))
        self.units()
        (self.bin / "restarts").touch()

    def program(self, name, script):
        (self.bin / name).write_text(script)
        (self.bin / name).chmod(0o755)

    def units(self, *, state="active", after_restart="active", failed=()):
        (self.bin / "states").write_text(f"{state}\n")
        (self.bin / "after").write_text(f"{after_restart}\n")
        (self.bin / "failed").write_text("".join(f"{unit}\n" for unit in failed))

    def restarts(self):
        return (self.bin / "restarts").read_text().split()


def write_log(path, size=300_000):
    lines = b"".join(b"line %d %s\n" % (number, b"served " * (90 + number % 7)) for number in range(size // 600))
    path.write_bytes(lines)
    return lines


@dataclass
class Service:
    http: httpx.AsyncClient

    async def get(self, path, **query):
        return (await self.http.get(path, params=query)).raise_for_status().json()

    async def post(self, path, **fields):
        return (await self.http.post(path, json=fields)).raise_for_status().json()

    async def fault(self, operation, kind, **more):
        await self.post("/faults", operation=operation, kind=kind, **more)

    async def ledger(self):
        return [(entry["action"], entry["subject"], entry["amount"]) for entry in await self.get("/ledger")]


async def until(condition):
    async with asyncio.timeout(60):
        while not await condition():
            await asyncio.sleep(0.02)


def decide(agent, goal, *calls, input=None):
    """What the agent's rules propose after these calls, each of which is the fields of an `Exchange`."""
    turns = [Turn(calls=[Exchange(**{"id": "c", "arguments": {}, "content": ""} | call)]) for call in calls]
    tools = [ToolSpec(name=tool.name, description="", parameters={}) for tool in agent.tools]
    reply = agent.rules(Packet(instructions="", task=goal, goal=goal, input=input, tools=tools, turns=turns))
    assert all(call.arguments["_decision"]["reason"] for call in reply.calls)
    return reply.calls
