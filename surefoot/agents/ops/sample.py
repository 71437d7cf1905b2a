"""Writes the sample logs of `surefoot demo`."""

from datetime import UTC, datetime, timedelta
from pathlib import Path


def write_log(path: Path, lines: int) -> None:
    day = f"{datetime.now(UTC) - timedelta(days=1):%Y-%m-%d}"
    with path.open("w") as log:
        for number in range(lines):
            second = number * 86400 // lines
            stamp = f"{day}T{second // 3600:02}:{second // 60 % 60:02}:{second % 60:02}Z"
            if number % 250 == 249:
                log.write(f"{stamp} ERROR request-{number} the cache did not answer in 2000 ms\n")
            else:
                log.write(f"{stamp} DEBUG request-{number} customer-{number % 97} served in {number % 41 + 3} ms\n")
