"""Copies the pages, and the files that they link to, to where `make docs` builds the site from.

Zensical checks the links to pages, anchors and images. It does not check a link to another file, such as an example.
"""

import shutil
import sys

from tests.docs.pages import ALL_PAGES, ROOT, links, name_of

SOURCE = ROOT / "build/manual"

if __name__ == "__main__":
    linked = {(page, file) for page in ALL_PAGES for file in links(page)}
    if broken := [
        f"{name_of(page)} links to {file}, which is not a file." for page, file in linked if not file.is_file()
    ]:
        sys.exit("\n".join(sorted(broken)))
    shutil.rmtree(SOURCE, ignore_errors=True)
    for file in {*ALL_PAGES, *(file for _, file in linked)}:
        (SOURCE / name_of(file)).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(file, SOURCE / name_of(file))
