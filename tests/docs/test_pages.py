"""The manual's links lead somewhere, each page can be found, and its table of settings is whole."""

import fnmatch
import re

import pytest

from tests.docs.pages import FENCE, PAGES, ROOT, name_of

VARIABLE = re.compile(r"\bSUREFOOT_[A-Z_]+\*?")


def anchors(page):
    headings = re.findall(r"^#+ (.+)", FENCE.sub("", page.read_text()), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def links(page):
    prose = re.sub(r"`[^`\n]*`", "", FENCE.sub("", page.read_text()))
    found = re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose)
    return [((page.parent / path).resolve() if path else page, anchor) for path, anchor in found]


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_links_lead_somewhere(page):
    for target, anchor in links(page):
        assert target.exists(), target
        assert not anchor or anchor in anchors(target), f"{target}#{anchor}"


def test_readme_links_to_every_page():
    assert set(PAGES[1:]) - {target for target, _ in links(PAGES[0])} == set()


def source():
    files = [file for folder in ("surefoot", "activities", "workflows") for file in (ROOT / folder).rglob("*.py")]
    return "\n".join(file.read_text() for file in files)


def listed():
    return set(VARIABLE.findall(" ".join(re.findall(r"(?m)^\|([^|]*)", (ROOT / "docs/settings.md").read_text()))))


def test_every_variable_in_the_source_is_in_the_table_of_settings():
    """The source builds some names from a prefix, which must then begin one in the table."""
    table = listed()

    def is_listed(name):
        begins = any(row.startswith(name.rstrip("_*") + "_") for row in table)
        prefix = name.endswith(("_", "*")) or name in ("SUREFOOT_REFUND", "SUREFOOT_INVOICE")
        return begins if prefix else any(fnmatch.fnmatchcase(name, row) for row in table)

    found = set(VARIABLE.findall(source()))
    assert "SUREFOOT_HOME" in found
    assert {name for name in found if not is_listed(name)} == set()


def test_every_variable_on_another_page_is_in_the_table_of_settings():
    """This covers the names that the source builds. A notice's channel can have a role after its name."""
    table = listed() | {"SUREFOOT_NOTIFY_SLACK_*", "SUREFOOT_DB_PASSWORD"}
    found = {name for page in PAGES for name in VARIABLE.findall(page.read_text()) if not name.endswith(("_", "*"))}
    assert {name for name in found if not any(fnmatch.fnmatchcase(name, row) for row in table)} == set()


def test_every_guarantee_names_a_test_that_exists():
    page = (ROOT / "docs/guarantees.md").read_text()
    defined = {
        name for file in (ROOT / "tests").rglob("test_*.py") for name in re.findall(r"def (test_\w+)", file.read_text())
    }
    assert set(re.findall(r"`(test_\w+)`", page)) - defined == set()
    rules = [
        row
        for table in re.findall(r"\| Rule \| Test \|\n\|---\|---\|\n((?:\|.*\n)+)", page)
        for row in table.splitlines()
    ]
    assert rules
    assert [row for row in rules if "`test_" not in row] == []
