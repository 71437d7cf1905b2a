import pytest

from surefoot.cli.inputs import read_edits, read_json
from surefoot.cli.options import UsageError


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
def test_file_reads_the_same_however_it_was_saved(tmp_path, encoding):
    (tmp_path / "in.json").write_bytes('\r\n{\r\n\t"name": "Zoë",\r\n "n": 1.5\r\n}\r\n'.encode(encoding))
    assert read_json(f"@{tmp_path}/in.json", "--input") == {"name": "Zoë", "n": 1.5}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b'{"a": {"b": 1, "b": 2}}', "the key 'b' twice"),
        (b'{\n"name": "Zo\xeb"}', "line 2 has the byte 0xeb"),
        (b'{\r\n"a": 1\r\n"b": 2}', "line 3, column 1"),
        (b'// note\n{"a": 1}', "no comments"),
        (b"[NaN]", "NaN, which is not a JSON number"),
        (b"[1e999]", "1e999"),
        (b"[" * 5000, "nested too deeply"),
        (b"\xef\xbb\xbf\n", "is empty"),
    ],
    ids=range(8),
)
def test_file_that_could_be_misread_is_refused(tmp_path, content, message):
    (tmp_path / "in.json").write_bytes(content)
    with pytest.raises(UsageError, match=message):
        read_json(f"@{tmp_path}/in.json", "--input")


def test_edit_keeps_a_string_a_string_and_reads_the_rest_as_json():
    settings = ["id=007", "note=true", "n=40", "tags=[1]", "new=a=b", "gap=", "odd=NaN"]
    edits = read_edits(settings, {"id": "1", "note": "x", "n": 100, "tags": []})
    assert edits == {"id": "007", "note": "true", "n": 40, "tags": [1], "new": "a=b", "gap": "", "odd": "NaN"}


@pytest.mark.parametrize("settings", [["amount"], ["=4"], ["a=1", "a=2"], ['a={"b": 1, "b": 2}']])
def test_edit_that_is_unclear_is_refused(settings):
    with pytest.raises(UsageError):
        read_edits(settings, {})
