import pytest

from tests.frozen import releases, surface


@pytest.fixture(scope="module")
def today():
    return surface.lines()


def lines_of(folder):
    return (folder / releases.SURFACE).read_text(encoding="utf-8").splitlines()


def test_this_release_has_been_recorded():
    assert releases.current() in releases.RELEASES, "Run `python -m tests.frozen record`, and commit the folder."


def test_all_that_any_release_offered_is_still_there(today):
    broken = [f"{each.name}  {line}" for each in releases.RELEASES for line in surface.broken(lines_of(each), today)]
    assert not broken, "\n".join(
        ["This would break users of a release. See docs/reference/compatibility.md.", *broken[:50]]
    )


def test_surface_changes_only_on_purpose(today):
    accepted = set(lines_of(releases.HERE))
    changed = [f"{'-' if line in accepted else '+'} {line}" for line in sorted(accepted ^ set(today))]
    advice = "The public surface has changed. If you mean it, run `python -m tests.frozen surface` and commit the file."
    assert not changed, "\n".join([advice, *changed[:50]])


def test_only_a_new_thing_may_bring_a_new_requirement():
    frozen = ["f(): takes a by name", "f(): requires a"]
    assert surface.broken(frozen, ["f(): takes a by name", "f(): takes b by name", "g(): requires b"]) == []
    assert surface.broken(frozen, ["f(): requires b"]) == ["Gone: f(): takes a by name", "New: f(): requires b"]
