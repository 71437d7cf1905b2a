"""The papers of a company that does not exist: three files, and a page on loopback."""

import contextlib
import threading
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

_FILES = {
    "income.csv": "EUR thousands,2024,2025\nRevenue,4200,5040\nOperating income,380,510\nNet income,290,395\n",
    "balance.csv": "EUR thousands,2024,2025\nTotal assets,3100,3650\nTotal liabilities,1700,1855\n",
    "cash-flow.txt": "Cash flow statement, in EUR thousands\n2024  2025\n"
    "Net cash from operating activities  410  (120)\nCapital expenditure  (150)  (260)\n",
}
_PRESS = b"""<h1>Sample Kettles: press release</h1>
<p>Sample Kettles is the leading maker of kettles. We expect revenue to grow by 60% next year.</p>"""


class _Press(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        self.send_response(200)
        self.send_header("Content-Type", "text/html")
        self.end_headers()
        self.wfile.write(_PRESS)

    def log_message(self, format: str, *args: object) -> None:
        """The worker's terminal is not the place for it."""


@contextlib.contextmanager
def published(folder: Path) -> Iterator[list[str]]:
    folder.mkdir(parents=True, exist_ok=True)
    for name, text in _FILES.items():
        if not (folder / name).exists():
            (folder / name).write_text(text)
    with ThreadingHTTPServer(("127.0.0.1", 0), _Press) as server:
        threading.Thread(target=server.serve_forever, args=(0.1,), daemon=True).start()
        try:
            yield [*(str(folder / name) for name in _FILES), f"http://127.0.0.1:{server.server_port}/press"]
        finally:
            server.shutdown()
