"""The interface of an embedding model, which turns text into vectors."""

from collections.abc import Sequence
from typing import Protocol

from surefoot.core.errors import SurefootError

VARIABLE = "SUREFOOT_EMBEDDINGS"


class Refused(SurefootError):
    """The embedder is working, but it rejected these texts."""


class Embedder(Protocol):
    name: str
    """Vectors are compared only with others made under the same name."""

    def embed(self, texts: Sequence[str]) -> list[list[float]]:
        """One vector for each text, or a SurefootError. Called from several threads."""
        ...

    def close(self) -> None: ...
