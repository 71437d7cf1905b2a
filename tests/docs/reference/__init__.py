"""The pages of `docs/reference` that are generated from the code. They are committed, so that a git host shows them."""

from tests.docs.pages import GENERATED, ROOT
from tests.docs.reference import agent_file, commands, metrics, python, routes, trace
from tests.docs.reference.source import Source


def generate():
    """The text of each page, by its path."""
    source = Source()
    pages = {
        "agent-file.md": agent_file.page(),
        "commands.md": commands.page(),
        "metrics.md": metrics.page(),
        "routes.md": routes.page(source),
        "trace.md": trace.page(source),
    }
    pages = {name: list(parts) for name, parts in pages.items()}
    # This comes last, because it also describes the types that the other pages have named.
    pages |= {f"python/{name}": parts for name, parts in python.pages(source).items()}
    return {
        ROOT / "docs/reference" / name: "\n\n".join(filter(None, [title, GENERATED, *parts])) + "\n"
        for name, (title, *parts) in pages.items()
    }
