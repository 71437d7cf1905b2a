"""The manual's links lead somewhere, and its first examples run."""

import re
import runpy
from pathlib import Path

import pytest

from surefoot.testing import ScriptedModel, call

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def anchors(page):
    headings = re.findall(r"^#+ (.+)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(), flags=re.DOTALL)
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


async def test_agent_in_the_readme_archives_and_restores(harness, tmp_path):
    source, notes = tmp_path / "agent.py", tmp_path / "notes.txt"
    source.write_text(re.search(r"```python\n(.*?)```", PAGES[0].read_text(), re.DOTALL)[1])
    notes.touch()
    model = ScriptedModel(call("archive", name=str(notes)), "Archived.")
    run = await harness.approve(await harness.run(runpy.run_path(str(source))["agent"], "Archive", model=model))
    assert (run.status, notes.exists()) == ("ok", False)
    await harness.rollback(run)
    assert notes.exists()


async def test_example_refunds_the_edited_amount(harness, monkeypatch, capsys):
    async def connect():
        return harness.client

    monkeypatch.setattr("surefoot.Client.connect", connect)
    monkeypatch.setenv("SUREFOOT_MODEL", "rules")
    await runpy.run_path(str(ROOT / "examples/refunds.py"))["main"]()
    assert "ok Refunded 4000 cents." in capsys.readouterr().out
