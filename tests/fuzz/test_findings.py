"""Inputs that `make fuzz` found. The long ones would run past the timeout of a test, if their time were quadratic."""

import pytest

from surefoot.activities.agent.grounding import find_unsupported
from surefoot.agents.calendar.document import unfolded
from surefoot.agents.incident import sources
from surefoot.authoring.docstrings import argument_docs
from surefoot.core.errors import DefinitionError, SurefootError
from surefoot.runtime.agent_files.syntax import Source
from surefoot.storage.database import urls
from surefoot.storage.rate_limits.limit import limit_of
from surefoot.toolkits import html_text
from surefoot.web import access_file

MANY = 1_000_000


def test_rate_with_many_spaces_is_refused():
    with pytest.raises(DefinitionError, match="Write it as"):
        limit_of("tool", "1 /" + " " * MANY + "!", None)


def test_calendar_with_many_blank_lines_is_unfolded():
    assert unfolded("A:b\r\n\r\n c" + "\r" * MANY + "D:e") == "A:bc\r\nD:e"


def test_page_that_ends_inside_a_tag_keeps_its_text():
    assert html_text("<p>Price</p>" + "<a " * (MANY // 10)) == "Price"
    assert html_text("<p>1 < 2 at AT&T") == "1 < 2 at AT&T"


def test_database_url_with_many_question_marks_is_read():
    assert urls.parse("postgresql://u:p@host/db?" + "?" * MANY).host == "host"


def test_docstring_with_a_very_long_line_is_not_parsed():
    assert argument_docs("Pay.\n\nArgs:\n    a (int)" + "-" * MANY + ": One.") == {}


def test_yaml_with_deep_brackets_is_refused(tmp_path):
    deep = "tokens: " + "[" * 101 + "]" * 101
    with pytest.raises(SurefootError, match="not YAML"):
        access_file.parse(deep.encode())
    (tmp_path / "agent.yaml").write_text(deep)
    with pytest.raises(DefinitionError, match="nested too deeply"):
        Source(tmp_path / "agent.yaml", "agent.yaml")


def test_huge_number_before_pm_is_not_a_time():
    assert find_unsupported("9" * 40 + "pm", ["7"])


def test_metric_that_is_too_large_for_a_float_is_left_out():
    assert sources.parsed(f"up 1\nhuge {'9' * 400}\n").values == {"up": 1}
