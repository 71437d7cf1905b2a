"""What turns text into vectors, and which one SUREFOOT_EMBEDDINGS chooses."""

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
