"""The manual, as its tests read it."""

import re
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).parents[2]
GENERATED = "<!-- Generated from the code by `python -m tests.docs.reference`. Do not edit. -->"
ALL_PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").rglob("*.md"))]
PAGES = [page for page in ALL_PAGES if GENERATED not in page.read_text()]
FENCE = re.compile(r"^( *)```(\w*)\n(.*?)^\1```$", re.DOTALL | re.MULTILINE)


@dataclass(frozen=True)
class Block:
    page: Path
    line: int
    language: str
    text: str

    def __str__(self) -> str:
        return f"{name_of(self.page)}:{self.line}"


def name_of(page):
    return str(page.relative_to(ROOT))


def links(page):
    """The files of the repository that the page links to."""
    prose = re.sub(r"`[^`\n]*`", "", FENCE.sub("", page.read_text()))
    return [(page.parent / path).resolve() for path in re.findall(r"\]\((?!https?:)([^)#]+)", prose)]


def blocks(*languages, pages=PAGES):
    found = []
    for page in pages:
        text = page.read_text()
        for fence in FENCE.finditer(text):
            body = re.sub(f"(?m)^{fence[1]}", "", fence[3])
            found.append(Block(page, text.count("\n", 0, fence.start()) + 1, fence[2], body))
    return [block for block in found if block.language in languages]
