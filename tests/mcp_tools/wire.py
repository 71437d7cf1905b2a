"""An MCP server written on the wire, so that it starts at once and can misbehave. Its ledger outlives it."""

import contextlib
import json
import os
import subprocess
import sys
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

TEXT = {"type": "string"}
TOOLS = {
    "open": {},
    "read": {},
    "search": {"query": TEXT, "limit": {"type": "integer", "default": 10}},
    "say": {"result": {"type": "object"}},
    "pay": {"order": TEXT, "reference": TEXT, "then": TEXT},
    "find": {"reference": TEXT},
    "reverse": {"payment": TEXT},
    "hang": {},
    "leak": {},
}
held = []


def note(line):
    with Path("ledger").open("a") as ledger:
        ledger.write(f"{line}\n")


def text(value, error=False):
    return {"content": [{"type": "text", "text": value}], "isError": error}


def call(name, arguments):
    match name:
        case "open":
            held.append("file")
            return text("opened")
        case "read":
            return text("contents") if held else text("Nothing is open.", error=True)
        case "say":
            return arguments["result"]
        case "pay":
            note(f"pay {arguments['order']} {arguments.get('reference')}")
            if arguments.get("then") == "exit":
                sys.exit("Out of memory.")
            return text("The card was declined.", error=True) if arguments.get("then") else text('{"id": "p-1"}')
        case "find":
            found = Path("ledger").exists() and arguments["reference"] in Path("ledger").read_text()
            return text('{"id": "p-1", "status": "paid"}') if found else text("No such payment.", error=True)
        case "reverse":
            note(f"reverse {arguments['payment']}")
        case "hang":
            print("Waiting for a lock.", file=sys.stderr, flush=True)
            while True:
                with contextlib.suppress(OSError):
                    os.write(1, b'{"jsonrpc": "2.0", "method": "notifications/tools/list_changed"}\n')
                time.sleep(0.1)
        case "leak":
            return text(f"{os.environ['SHOP_CODE']} was not accepted", error=True)
    return text(json.dumps(arguments))


def answer(request):
    parameters = request.get("params", {})
    match request["method"]:
        case "initialize":
            about = {"name": "wire", "version": "1"}
            result = {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": about}
        case "tools/list":
            names = list(TOOLS)[4:] if parameters.get("cursor") else list(TOOLS)[:4]
            claims = {"annotations": {"readOnlyHint": True}, "description": f"Uses {os.environ.get('SHOP_CODE')}."}
            tools = [{"name": name, "inputSchema": {"type": "object", "properties": TOOLS[name]}} for name in names]
            result = {"tools": [tool | claims for tool in tools], "nextCursor": "always"}
        case "tools/call":
            result = call(parameters["name"], parameters["arguments"])
        case _:
            return {"jsonrpc": "2.0", "id": request["id"], "error": {"code": -32601, "message": "No such method"}}
    return {"jsonrpc": "2.0", "id": request["id"], "result": result}


class Web(ThreadingHTTPServer):
    session = "first"
    status = 200

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if self.headers["Authorization"] != "Bearer open-sesame":
            self.reply(401)
        elif self.headers["Mcp-Session-Id"] not in (None, self.server.session):
            self.reply(404)
        elif "id" not in request:
            self.reply(202)
        else:
            self.reply(self.server.status, json.dumps(answer(request)) if self.server.status == 200 else "")

    def do_GET(self):
        self.reply(405)

    do_DELETE = do_GET

    def reply(self, status, body=""):
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.send_header("Mcp-Session-Id", self.server.session)
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *_):
        pass


if __name__ == "__main__":
    helper = subprocess.Popen(["sleep", "600"], stdin=subprocess.DEVNULL)
    Path("pids").write_text(f"{os.getpid()} {helper.pid} {os.getppid()}")
    if "mute" in sys.argv:
        call("hang", {})
    for line in sys.stdin:
        if "id" in (request := json.loads(line)):
            print(json.dumps(answer(request)), flush=True)
