"""Sample sources about a fictional company: three files, and a page on loopback."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

from surefoot.agents.common.sample_server import serving

_FILES = {
    "income.csv": "EUR thousands,2024,2025\nRevenue,4200,5040\nOperating income,380,510\nNet income,290,395\n",
    "balance.csv": "EUR thousands,2024,2025\nTotal assets,3100,3650\nTotal liabilities,1700,1855\n",
    "cash-flow.txt": "Cash flow statement, in EUR thousands\n2024  2025\n"
    "Net cash from operating activities  410  (120)\nCapital expenditure  (150)  (260)\n",
}
_PRESS = """<h1>Sample Kettles: press release</h1>
<p>Sample Kettles is the leading maker of kettles. We expect revenue to grow by 60% next year.</p>"""


@contextlib.contextmanager
def published(folder: Path) -> Iterator[list[str]]:
    folder.mkdir(parents=True, exist_ok=True)
    for name, text in _FILES.items():
        if not (folder / name).exists():
            (folder / name).write_text(text)
    with serving(lambda request: (200, _PRESS, {})) as url:
        yield [*(str(folder / name) for name in _FILES), f"{url}/press"]
