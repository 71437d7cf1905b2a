"""The model and the ledger, in a process of their own: Chat Completions that answers at once, and counts.

It searches a request and never parses it, so that a long conversation costs the contestant and not the mock.
"""

import asyncio
import contextlib
import json
import re
import sys
import time
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import Any

from benchmarks.job import FINISHED, Job, proof

_CALL = re.compile(rb"call_step(\d+)")
_LENGTH = re.compile(rb"content-length: *(\d+)", re.IGNORECASE)


@dataclass
class Tally:
    job: Job | None = None
    sent: int = 0
    seen: dict[int, tuple[float, int]] = field(default_factory=dict)
    """For each step whose result the model was shown: when, and the bytes sent until then."""
    writes: Counter[str] = field(default_factory=Counter)
    told_failed: bool = False
    held: bool = False
    resumed: float | None = None


class Mock:
    def __init__(self) -> None:
        self._tallies: defaultdict[str, Tally] = defaultdict(Tally)
        self._latest: dict[str, Tally] = {}

    async def serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with contextlib.closing(writer), contextlib.suppress(asyncio.IncompleteReadError, ConnectionError):
            while head := await reader.readuntil(b"\r\n\r\n"):
                length = _LENGTH.search(head)
                answer = await self._answer(
                    head.split()[1].decode(), await reader.readexactly(int(length[1]) if length else 0)
                )
                if answer is None:
                    await reader.read()
                    return
                body = json.dumps(answer).encode()
                start = b"HTTP/1.1 200 OK\r\ncontent-type: application/json\r\ncontent-length: %d\r\n\r\n" % len(body)
                writer.write(start + body)
                await writer.drain()
                if b"connection: close" in head:
                    return

    async def _answer(self, path: str, body: bytes) -> Any:
        match path.split("/")[1:]:
            case ["write", run, number]:
                tally = self._tallies[run]
                tally.writes[number] += 1
                return None if _holds(tally, "write") else True
            case ["undo", run, number]:
                self._tallies[run].writes[number] -= 1
                return True
            case ["tally", run]:
                tally = self._tallies[run]
                return vars(tally) | {"seen": len(tally.seen)}
            case ["totals"]:
                tallies = self._tallies.values()
                return {"begun": sum(bool(t.job) for t in tallies), "written": sum(bool(t.writes) for t in tallies)}
            case ["seen", run, number]:
                return self._tallies[run].seen.get(int(number), False)
            case [contestant, "v1", "chat", "completions"]:
                message = await self._decide(contestant, body)
                return message and _completion(message, len(body))
        raise ValueError(f"The mock has no {path}")

    async def _decide(self, contestant: str, body: bytes) -> dict[str, Any] | None:
        job = Job.within(body)
        # A request for a summary need not name its job, and its bytes still count.
        tally = self._latest[contestant] = self._tallies[job.run] if job else self._latest[contestant]
        tally.sent += len(body)
        if job is None or b'"tools"' not in body:
            return {"content": "Pages were read in order, and each told of a parcel that left on time. " * 10}
        tally.job = job
        last = _CALL.match(body, max(body.rfind(b"call_step"), 0))
        done = int(last[1]) if last else 0
        if done:
            if body.rfind(proof(done).encode()) < 0:
                # A real model might now write again. This one does not, so each duplicate is the engine's own.
                tally.told_failed = True
                return {"content": "The tool failed."}
            tally.seen.setdefault(done, (time.time(), tally.sent))
            if _holds(tally, "model"):
                return None
            if tally.held and tally.resumed is None:
                tally.resumed = time.time()
        if done == 1 and job.think:
            await asyncio.sleep(job.think)
        if done == job.steps:
            return {"content": FINISHED}
        arguments: dict[str, Any] = {"number": done + 1, "size": job.size}
        name, arguments = (job.writer, arguments | {"run": job.run}) if done < job.writes else ("read", arguments)
        function = {"name": name, "arguments": json.dumps(arguments)}
        return {
            "content": "Next.",
            "tool_calls": [{"id": f"call_step{done + 1}", "type": "function", "function": function}],
        }


def _holds(tally: Tally, what: str) -> bool:
    now = tally.job is not None and tally.job.hold == what and not tally.held
    tally.held |= now
    return now


def _completion(message: dict[str, Any], sent: int) -> dict[str, Any]:
    finish = "tool_calls" if "tool_calls" in message else "stop"
    return {
        "id": f"chatcmpl-{time.time_ns()}",
        "object": "chat.completion",
        "created": int(time.time()),
        "model": "mock",
        "choices": [{"index": 0, "message": {"role": "assistant"} | message, "finish_reason": finish}],
        "usage": {"prompt_tokens": sent // 4, "completion_tokens": 20, "total_tokens": sent // 4 + 20},
    }


async def main() -> None:
    server = await asyncio.start_server(Mock().serve, "127.0.0.1", 0, limit=2**22, backlog=1024)
    print(f"127.0.0.1:{server.sockets[0].getsockname()[1]}", flush=True)
    await asyncio.to_thread(sys.stdin.read)


if __name__ == "__main__":
    asyncio.run(main())
