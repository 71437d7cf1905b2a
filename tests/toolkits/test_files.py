"""The files toolkit, on folders that each test sets up."""

import os
from types import SimpleNamespace

import pytest

from surefoot import NOT_HAPPENED, Agent, DefinitionError, ToolContext, ToolError
from surefoot.testing import ScriptedModel, call
from surefoot.toolkits import file_folders, files
from surefoot.toolkits.file_changes import Changes
from surefoot.toolkits.file_folders import Folders


@pytest.fixture
def root(tmp_path, monkeypatch):
    monkeypatch.setenv("SUREFOOT_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("SUREFOOT_HEARTBEAT", "60")
    (tmp_path / "data" / "out").mkdir(parents=True)
    (tmp_path / "data-private").mkdir()
    (tmp_path / "data-private" / "note.txt").write_text("private")
    (tmp_path / "data" / "out" / "note.txt").write_text("first")
    return (tmp_path / "data").resolve()


@pytest.fixture
def kit(root):
    return SimpleNamespace(**{tool.name: tool for tool in files([root], writable=[root / "out"])})


@pytest.fixture
def changes(root):
    return Changes(Folders([root], [root / "out"]))


def test_it_only_reads_unless_a_folder_is_writable(root):
    names = [tool.name for tool in files(str(root), prefix="logs")]
    assert names == ["logs_list_files", "logs_read_file", "logs_search_files", "logs_read_table"]


@pytest.mark.parametrize("options", [{}, {"folders": ["nowhere"]}, {"folders": 5}, {"writable": True}, {"folders": ""}])
def test_bad_folders_are_refused_at_definition(options):
    with pytest.raises(DefinitionError, match="folder"):
        files(**options)


@pytest.mark.parametrize("path", ["../data-private/note.txt", "out/away/note.txt", "out/link", "{outside}/note.txt"])
def test_no_path_leads_outside(root, kit, path):
    outside = root.with_name("data-private")
    (root / "out" / "away").symlink_to(outside)
    (root / "out" / "link").symlink_to(outside / "note.txt")
    path, ctx = path.format(outside=outside), ToolContext()
    for attempt in (
        kit.read_file, kit.read_table, kit.list_files, lambda path: kit.search_files("private", ctx, path),
        lambda path: kit.write_file(path, "x", ctx), lambda path: kit.delete_file(path, ctx),
    ):  # fmt: skip
        with pytest.raises(ToolError, match="not inside a folder"):
            attempt(path)
    assert (kit.search_files("private", ctx)["matches"], (outside / "note.txt").read_text()) == ([], "private")
    assert len(kit.list_files(recursive=True)["entries"]) == 4


@pytest.mark.parametrize("swapped", ["out", "out/note.txt"])
@pytest.mark.parametrize("write", [False, True])
def test_link_swapped_in_after_the_path_was_judged_leads_nowhere(root, kit, monkeypatch, swapped, write):
    outside, locate = root.with_name("data-private"), Folders.locate

    def judge_and_swap(*args, **kwargs):
        real = locate(*args, **kwargs)
        (root / swapped).rename(root / "moved")
        (root / swapped).symlink_to(outside if swapped == "out" else outside / "note.txt")
        return real

    monkeypatch.setattr(Folders, "locate", judge_and_swap)
    with pytest.raises(ToolError, match="link"):
        kit.write_file("out/note.txt", "x", ToolContext()) if write else kit.read_file("out/note.txt")
    assert (outside / "note.txt").read_text() == "private"


def test_link_inside_is_read_but_gives_no_right_to_write(root, kit):
    (root / "kept.txt").write_text("kept")
    (root / "out" / "link").symlink_to(root / "kept.txt")
    assert kit.read_file("out/link")["text"] == "kept"
    for path in ("kept.txt", "out/link", "out"):
        with pytest.raises(ToolError, match="may be changed"):
            kit.write_file(path, "x", ToolContext())


@pytest.mark.parametrize(
    ("path", "message"),
    [("pipe", "not a plain file"), ("out", "is a folder"), ("big", "limit"), ("none", "There is no"), ("a\0", "valid")],
)
def test_what_is_no_plain_file_is_refused_at_once(root, kit, path, message):
    os.mkfifo(root / "pipe")
    (root / "big").touch()
    os.truncate(root / "big", file_folders.MAX_BYTES + 1)
    with pytest.raises(ToolError, match=message):
        kit.read_file(path)


def test_pages_add_up_to_the_file_and_search_points_into_it(root, kit):
    text = "".join(f"Zeile {number}: Größe\r\n" for number in range(3000))
    (root / "log.txt").write_bytes(text.encode("utf-16"))
    pages = [kit.read_file("log.txt")]
    while offset := pages[-1]["next_offset"]:
        pages.append(kit.read_file("log.txt", offset))
    assert (len(pages), "".join(page["text"] for page in pages)) == (3, text)
    (match,) = kit.search_files("ZEILE 2500:", ToolContext())["matches"]
    assert (match["line"], kit.read_file("log.txt", match["offset"])["first_line"]) == (2501, 2501)
    assert "Narrow" in kit.search_files("Zeile", ToolContext(), "log.txt")["skipped"][0]


def test_table_is_paged_and_its_ambiguity_can_be_settled(root, kit):
    (root / "t.csv").write_text("day;n\n01/02/2024;1,5\n02/02/2024;2\n")
    with pytest.raises(ToolError, match=r"t\.csv: .*line 2.*date_order"):
        kit.read_table("t.csv")
    page = kit.read_table("t.csv", limit=1, date_order="dmy")
    assert (page["rows"], page["total_rows"], page["next_offset"]) == ([{"day": "2024-02-01", "n": 1.5}], 2, 1)


def test_reconcile_tells_what_became_of_a_write(root, changes):
    assert changes.find("key") is NOT_HAPPENED
    change = changes.make("out/note.txt", b"second", "key")
    assert (changes.find("key"), changes.in_effect(change)) == (change, True)
    (root / "out" / "note.txt").write_text("somebody's")
    assert (changes.find("key"), changes.in_effect(change)) == (None, False)


def test_change_is_undone_though_the_home_variable_has_moved(root, changes, monkeypatch):
    """`eval` moves it for a moment whenever another case starts."""
    change = changes.make("out/note.txt", b"second", "key")
    monkeypatch.setenv("SUREFOOT_HOME", str(root / "elsewhere"))
    assert changes.find("key") == change
    changes.undo(change)
    assert (root / "out" / "note.txt").read_text() == "first"


def test_number_that_a_float_would_change_is_given_as_text(root, kit):
    (root / "sums.csv").write_text("name,amount\nsmall,12.50\nlarge,900719925474099.37\n")
    assert [row["amount"] for row in kit.read_table("sums.csv")["rows"]] == [12.5, "900719925474099.37"]


def test_failed_write_leaves_the_file_whole(root, changes, monkeypatch):
    replace = os.replace

    def full_disk(source, name, **folders):
        if name == "note.txt":
            raise OSError(28, "No space left on device")
        replace(source, name, **folders)

    monkeypatch.setattr(os, "replace", full_disk)
    with pytest.raises(ToolError, match="No space"):
        changes.make("out/note.txt", b"second", "key")
    assert ([each.read_text() for each in (root / "out").iterdir()], changes.find("key")) == (["first"], NOT_HAPPENED)


@pytest.mark.parametrize("content", [b"second", None])
def test_undo_never_overwrites_a_later_change_and_is_safe_to_repeat(root, changes, content):
    note = root / "out" / "note.txt"
    change = changes.make("out/note.txt", content, "key")
    note.write_text("somebody's")
    with pytest.raises(ToolError, match="changed since"):
        changes.undo(change)
    assert note.read_text() == "somebody's"
    note.write_bytes(content) if content else note.unlink()
    changes.undo(change)
    changes.undo(change)
    assert note.read_text() == "first"


async def test_changes_wait_for_approval_and_a_later_worker_undoes_them(harness, root):
    note = root / "out" / "note.txt"
    note.chmod(0o640)
    model = ScriptedModel(
        [call("read_file", path="out/note.txt"), call("write_file", path="elsewhere.txt", text="x")],
        call("write_file", path="out/note.txt", text="second"),
        call("write_file", path="out/new/deep.txt", text="new"),
        call("delete_file", path="out/note.txt"),
        "Done.",
    )

    def agent():
        return Agent("clerk", tools=files(root, writable=root / "out"), model=model)

    run = await harness.run(agent(), "Tidy up")
    assert ([each.error for each in run.calls[:2]], note.read_text()) == ([None, "refused"], "first")
    run = await harness.approve(run)
    assert (note.read_text(), note.stat().st_mode & 0o777) == ("second", 0o640)
    run = await harness.approve(await harness.approve(run))
    assert (run.status, [effect.verified for effect in run.effects], note.exists()) == ("ok", [True] * 3, False)
    await harness.stop()
    await harness.serve(agent())
    assert [effect.state for effect in (await harness.rollback(run)).effects] == ["undone"] * 3
    assert (list(note.parent.iterdir()), note.read_text(), note.stat().st_mode & 0o777) == ([note], "first", 0o640)


async def test_an_approval_lapses_only_if_the_files_content_has_changed(harness, root):
    note, photo = root / "out" / "note.txt", root / "out" / "photo"
    photo.write_bytes(b"\xff\0")
    script = call("write_file", path="out/note.txt", text="second"), call("delete_file", path="out/photo"), "Done."
    run = await harness.run(Agent("clerk", tools=files(writable=root)), "Tidy", model=ScriptedModel(*script))
    assert run.pending[0].preview.diff == ["-first", "+second"]
    note.write_text("second\r\n")
    run = await harness.approve(run)
    assert run.pending[0].preview.text == "Only the line ends would change."
    os.utime(note, (0, 0))
    run = await harness.approve(run)
    assert run.pending[0].preview.diff[0].startswith("-(2 bytes that are not UTF-8 text")
    assert note.read_bytes() == b"second"
