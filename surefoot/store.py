"""Long results, kept outside history under the digest of their bytes."""

import hashlib
import os
import re
import tempfile
from pathlib import Path

from surefoot.errors import SurefootError


class Store:
    def __init__(self, home: Path) -> None:
        self._folder = home / "results"

    def put(self, data: bytes) -> str:
        name = hashlib.sha256(data).hexdigest()
        path = self._path(name)
        if not path.exists():
            self._folder.mkdir(parents=True, exist_ok=True, mode=0o700)
            path.parent.mkdir(exist_ok=True)
            # History will point here, so the file must be whole and on disk first.
            with tempfile.NamedTemporaryFile(dir=path.parent, suffix=".partial", delete=False) as partial:
                partial.write(data)
                partial.flush()
                os.fsync(partial.fileno())
            Path(partial.name).replace(path)
        return name

    def get(self, name: str) -> bytes:
        try:
            return self._path(name).read_bytes()
        except OSError:
            raise SurefootError(
                f"The stored result {name[:12]} is not in {self._folder}. Give every worker the same SUREFOOT_HOME."
            ) from None

    def _path(self, name: str) -> Path:
        if not re.fullmatch("[0-9a-f]{64}", name):
            raise SurefootError(f"{name!r} is not the name of a stored result.")
        return self._folder / name[:2] / name
