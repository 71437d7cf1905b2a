"""Every reader of a user's file has a limit on its size, and all of them decode text in the same way."""

import os
import threading

import pytest

from surefoot import SurefootError, ToolError
from surefoot.agents.calendar.document import Document
from surefoot.agents.price_watch.watchlist import read_watchlist
from surefoot.cli.inputs import read_json
from surefoot.cli.options import UsageError
from surefoot.client.exports import Export
from surefoot.environment import user_files
from surefoot.evals import results
from surefoot.runtime.loading import load_agent


@pytest.mark.parametrize(
    ("name", "read"),
    [
        ("input.json", lambda path: read_json(f"@{path}", "--input")),
        ("run.json", Export.read),
        ("baseline.json", results.read_baseline),
        ("agent.py", lambda path: load_agent(str(path))),
        ("agent.yaml", lambda path: load_agent(str(path))),
        ("shops.toml", read_watchlist),
        ("work.ics", Document.read),
    ],
)
def test_huge_file_is_refused_by_its_size(tmp_path, name, read):
    with (tmp_path / name).open("wb") as file:
        file.truncate(3 * 2**30)
    with pytest.raises((SurefootError, ToolError, UsageError), match=rf"{name} (has 3,221,225,472 bytes|is .* MB)"):
        read(tmp_path / name)


def test_pipe_is_read_only_as_far_as_the_limit(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    refused = threading.Event()

    def write_and_stay_open():
        with pipe.open("wb") as file:
            file.write(b"x" * 2**20)
            refused.wait()

    threading.Thread(target=write_and_stay_open, daemon=True).start()
    with pytest.raises(user_files.TooLarge, match="limit of 1,000 bytes"):
        user_files.read(pipe, 1000)
    refused.set()


@pytest.mark.parametrize(
    ("encoding", "word"), [("cp1252", "£12"), ("cp1252", "Müller"), ("gbk", "北京"), ("cp1253", "Θεσσαλονίκη")]
)
def test_one_word_far_down_a_large_table_decides_its_code_page(encoding, word):
    text = "name,n\n" + "plain,1\n" * 50_000 + f"{word},2\n"
    assert user_files.decode(text.encode(encoding)).text == text


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
@pytest.mark.parametrize("text", ["名称,数量\n北京,12\n", "Город,Сумма\n12,Москва\n", "{}", "a: 1"])
def test_unicode_is_read_with_or_without_a_byte_order_mark(encoding, text):
    assert user_files.decode(text.encode(encoding)).text == text


@pytest.mark.parametrize("padding", [1, 2, 7, 20])
def test_nul_padding_does_not_turn_utf8_into_utf16(padding):
    text = "day,shop,amount\n2024-01-31,Köln" + "\0" * padding + ",1234.5\n2024-02-01,Noël,7\n"
    assert user_files.decode(text.encode()).text == text


def test_encoding_that_is_given_settles_an_ambiguous_file():
    data = "제품".encode("cp949")
    assert [user_files.decode(data, name).text for name in ("cp949", "gbk")] == ["제품", "力前"]
