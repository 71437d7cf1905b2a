"""Writes the generated pages."""

from tests.docs.pages import ALL_PAGES, PAGES
from tests.docs.reference import generate

pages = generate()
for old in set(ALL_PAGES) - set(PAGES):
    old.unlink()
for path, text in pages.items():
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
