"""What turns text into vectors, and which one SUREFOOT_EMBEDDINGS chooses."""

import os
from collections.abc import Sequence
from typing import Protocol

from surefoot.core.errors import SurefootError

VARIABLE = "SUREFOOT_EMBEDDINGS"


class Refused(SurefootError):
    """The embedder works, but not on these texts."""


class Embedder(Protocol):
    name: str
    """Vectors are compared only with others made under the same name."""

    def embed(self, texts: Sequence[str]) -> list[list[float]]:
        """One vector for each text, or a SurefootError. Called from several threads."""
        ...

    def close(self) -> None: ...


def choose() -> Embedder | None:
    """Checks the setting, but loads and contacts nothing."""
    spec = os.environ.get(VARIABLE, "").strip()
    kind, _, name = spec.partition(":")
    if not spec:
        return None
    if kind == "onnx" and name:
        from surefoot.memory.local_model import LocalModel

        return LocalModel(name)
    if kind == "openai" and name:
        from surefoot.memory.hosted_model import HostedModel

        return HostedModel(name)
    # The value is not shown: it may be a key or a URL that was pasted into the wrong variable.
    raise SurefootError(
        f"{VARIABLE} must be onnx:NAME, onnx:FOLDER or openai:MODEL, such as onnx:Xenova/all-MiniLM-L6-v2. "
        "Leave it empty to recall by keywords alone."
    )
