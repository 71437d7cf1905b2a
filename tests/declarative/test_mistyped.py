"""Typing mistakes in agent files and eval suites."""

import pytest

from surefoot import DefinitionError
from surefoot.evals.reading import document
from surefoot.runtime.loading import load_agent

SERVED = "mcp:\n  s:\n    command: [x]\n    tools:\n      t:\n        "
SUITE = "agent: refund\nwrites: stub\ncases:\n  - name: a\n    "


@pytest.fixture
def saved(tmp_path):
    def save(text):
        (tmp_path / "a.yaml").write_text(text, encoding="utf-8")
        return tmp_path / "a.yaml"

    return save


@pytest.mark.parametrize(
    ("text", "line"),
    [
        ("instructions: never refund order #1001 or any over 500", 2),
        ("instructions: press # to go on", 2),
        ("instructions: #1 rule is to be kind", 2),
        ("instructions: Be kind.\n  Post in #refunds", 3),
        ("instructions: never refund order\n  #1001", 3),
        (SERVED + "arguments:\n          channel: #general", 8),
    ],
)
def test_text_that_is_cut_at_a_hash_gets_a_warning_with_its_line(saved, caplog, text, line):
    load_agent(str(saved(f"name: a\n{text}")))
    assert f"a.yaml:{line}: YAML takes '#'" in caplog.text


@pytest.mark.parametrize(
    "text",
    [
        "instructions: be kind  # Agreed with support",
        "instructions: Be kind. # Agreed with support",
        "instructions: 'never refund order #1001' #quoted",
        "instructions: |\n  never refund order #1001",
        "instructions: We sell C# books\n#plan: true",
        "budget: #small\n  steps: 20 #at most",
        "on_failure: keep # or rollback",
    ],
)
def test_real_comment_gets_no_warning(saved, caplog, text):
    load_agent(str(saved(f"name: a\n{text}")))
    assert caplog.text == ""


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (SERVED + "roles: [finance\uff0clegal]", r"7: .*U\+FF0C \(fullwidth comma\)"),
        (SERVED + "roles: \u3010finance\u3011", r"7: .*U\+3010"),
        (SERVED + "approver: \u201clegal\u201d", r"7: .*U\+201C"),
        (SERVED + "environments: [prod\u200b]", r"7: .*U\+200B .*Delete it"),
        ("plan\uff1atrue\nnotes: true", r"Line 2 has U\+FF1A"),
        ("budget:\n\u3000steps: 2", r"Line 3 has U\+3000"),
    ],
)
def test_character_that_only_looks_like_punctuation_is_named(saved, text, message):
    with pytest.raises(DefinitionError, match=message):
        load_agent(str(saved(f"name: a\n{text}")))


def test_prose_keeps_its_own_punctuation(saved, caplog):
    prose = "你好\uff0c请说\uff1a\u201c好\u201d"
    assert load_agent(str(saved(f"name: a\ninstructions: {prose}"))).instructions == prose
    assert caplog.text == ""


def test_suite_is_checked_in_the_same_ways(saved, caplog):
    document(saved(SUITE + "goal: Refund order #1001\n    expect: {never_says: [paid\uff0cdone]}"), "a.yaml")
    assert "a.yaml:5: YAML takes '#'" in caplog.text
    assert "a.yaml:6: U+FF0C (fullwidth comma) does not separate items" in caplog.text
    with pytest.raises(DefinitionError, match=r"6: .*U\+3001"):
        document(saved(SUITE + "goal: Go\n    expect: {never: [pay\u3001mail]}"), "a.yaml")
