"""The generated pages say what the code says today."""

import re

from tests.docs.pages import ALL_PAGES, PAGES, name_of
from tests.docs.reference import generate
from tests.docs.reference.markdown import UNDESCRIBED


def test_reference_is_current_and_describes_every_public_name_event_command_and_route():
    pages = generate()
    undescribed = [
        f"{name_of(path)}: {section.splitlines()[0]}"
        for path, text in pages.items()
        for section in re.split(r"(?m)^#+ ", text)
        if UNDESCRIBED in section
    ]
    assert undescribed == [], "Write a docstring for each."
    committed = {path: path.read_text() for path in set(ALL_PAGES) - set(PAGES)}
    stale = [name_of(path) for path in pages | committed if pages.get(path) != committed.get(path)]
    assert stale == [], "Run: python -m tests.docs.reference"
