"""Reads and writes the `$ref` of a JSON Schema. Only references within the schema are followed; none is fetched.

The `referencing` library could do this, but it comes only with the `mcp` extra, and the core install needs it too.
"""

from collections.abc import Iterable
from urllib.parse import quote, unquote

from surefoot.core.base import Json, value_at


def resolve_ref(root: Json, reference: str) -> Json:
    """The part of `root` that a reference such as "#/$defs/Line" points to, or None if there is no such part."""
    start, *steps = unquote(reference).split("/")
    return value_at(root, (step.replace("~1", "/").replace("~0", "~") for step in steps)) if start == "#" else None


def ref_to(path: Iterable[str]) -> str:
    """The reference to the part that these keys lead to."""
    return "/".join(["#", *(quote(step.replace("~", "~0").replace("/", "~1"), safe="$") for step in path)])
