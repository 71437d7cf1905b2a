"""Each page can be found, and the table of settings is whole. `make docs` checks the links."""

import fnmatch
import re

from tests.docs.pages import ALL_PAGES, PAGES, ROOT, links

VARIABLE = re.compile(r"\bSUREFOOT_[A-Z_]+\*?")


def test_readme_links_to_every_page():
    assert set(PAGES[1:]) - set(links(PAGES[0])) == set()


def test_navigation_of_the_site_has_every_page():
    named = re.findall(r'"([^"]+\.md)"', (ROOT / "zensical.toml").read_text())
    assert sorted(ROOT / name for name in named) == sorted(ALL_PAGES)


def source():
    files = [file for folder in ("surefoot", "activities", "workflows") for file in (ROOT / folder).rglob("*.py")]
    return "\n".join(file.read_text() for file in files)


def listed():
    return set(
        VARIABLE.findall(" ".join(re.findall(r"(?m)^\|([^|]*)", (ROOT / "docs/reference/settings.md").read_text())))
    )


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
    page = "".join(text for each in PAGES if "| Rule | Test |" in (text := each.read_text()))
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
