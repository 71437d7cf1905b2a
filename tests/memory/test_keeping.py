"""Versions, expiry, limits, owners and forgetting, on both databases."""

import contextlib
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta, timezone

import pytest

from surefoot.core.errors import SurefootError
from surefoot.core.memory import MAX_MEMORY_CHARACTERS, MemoryStore, Owner
from surefoot.memory import open_store
from tests.memory.support import BUYER, MOCK, SELLER, in_days, lesson, recalled, row_counts


def test_memory_comes_back_whole_from_another_store(opened):
    writer, reader = opened(), opened()
    assert isinstance(writer, MemoryStore)
    assert reader.recall(BUYER, "email", 5) == []
    expiry = in_days(1).astimezone(timezone(timedelta(hours=8)))
    given = lesson("Contact", "Prefers email 📧", kind="preference", expires_at=expiry)
    kept = writer.remember(BUYER, given)
    assert dict(kept).items() >= (dict(given) | {"agent": "shop", "user": "buyer", "version": 1}).items()
    assert reader.list(BUYER, None, 5) == reader.recall(BUYER, "email", 5) == [kept]


def test_newer_lesson_replaces_the_older_whatever_the_keys_case_and_spacing(store):
    old = store.remember(BUYER, lesson("home town", "Lives in Leeds"))
    new = store.remember(BUYER, lesson("  Home\tTOWN ", "Lives in Porto"))
    assert (new.version, new.id != old.id) == (2, True)
    assert store.list(BUYER, None, 5) == store.recall(BUYER, "Porto", 5) == [new]
    assert recalled(store, "Leeds") == []


def test_repeating_a_lesson_makes_no_version_unless_the_writer_is_another(store):
    first = store.remember(BUYER, lesson("town", "Leeds"))
    assert store.remember(BUYER, lesson("Town", "Leeds")) == first
    expiry = in_days(3)
    renewed = store.remember(BUYER, lesson("town", "Leeds", expires_at=expiry))
    assert store.recall(BUYER, "Leeds", 5) == [renewed] == [first.model_copy(update={"expires_at": expiry})]
    assert store.remember(BUYER, lesson("town", "Leeds", writer="run-2")).version == 2


def test_concurrent_writers_each_get_their_own_version(opened, url):
    stores = [opened() for _ in range(3)]
    with ThreadPoolExecutor(6) as pool:
        kept = list(pool.map(lambda n: stores[n % 3].remember(BUYER, lesson("count", f"n{n}")), range(24)))
    assert sorted(memory.version for memory in kept) == list(range(1, 25))
    assert stores[0].list(BUYER, None, 5) == [max(kept, key=lambda memory: memory.version)]
    assert row_counts(url)["postings"] == row_counts(url)["vocabulary"] == 2


def test_forgetting_while_others_write_counts_every_key_and_leaves_no_rows(endpoint, opened, url):
    writer, eraser = opened(MOCK), opened()
    with ThreadPoolExecutor(4) as pool:
        work = [
            pool.submit(writer.remember, BUYER, lesson(f"k{n}", "text"))
            if n % 4
            else pool.submit(eraser.forget, BUYER, None)
            for n in range(24)
        ]
    results = [one.result() for one in work]
    assert sum(results[::4]) + eraser.forget(BUYER, None) == 18
    writer.close()
    assert set(row_counts(url).values()) == {0}


def test_expired_memory_is_never_given_but_its_versions_go_on(store):
    store.remember(BUYER, lesson("offer", "Ten percent discount", expires_at=in_days(-1)))
    assert store.list(BUYER, None, 5) == store.recall(BUYER, "discount", 5) == []
    assert store.remember(BUYER, lesson("offer", "Five percent discount")).version == 2


def test_a_write_erases_what_expired_long_ago(store, url):
    store.remember(BUYER, lesson("offer", "Discount", expires_at=in_days(-31)))
    store.remember(BUYER, lesson("town", "Leeds"))
    assert row_counts(url) == {"owners": 1, "memories": 1, "vocabulary": 2, "postings": 2, "sketches": 0, "vectors": 0}


def test_list_is_newest_first_and_takes_a_kind_and_a_limit(store):
    for key, kind in [("a", "fact"), ("b", "failure"), ("c", "fact"), ("a", "preference")]:
        store.remember(BUYER, lesson(key, "text", kind=kind))
    listed = [store.list(BUYER, kind, limit) for kind, limit in [(None, 10**30), (None, 2), ("fact", 5), (None, -1)]]
    assert ["".join(memory.key for memory in memories) for memories in listed] == ["acb", "ac", "c", ""]


def test_lesson_outside_the_limits_is_refused_with_the_remedy(store):
    for bad, remedy in [
        (lesson("k", "x" * (MAX_MEMORY_CHARACTERS + 1)), "2,001 characters. Shorten it to 2,000"),
        (lesson("k" * 501, "x"), "Shorten it to 500"),
        (lesson(" ", "x"), "key is empty"),
        (lesson("k", "\n"), "text is empty"),
        (lesson("k", "x", expires_at=in_days(1).replace(tzinfo=None)), "no time zone"),
    ]:
        with pytest.raises(SurefootError, match=remedy):
            store.remember(BUYER, bad)
    assert store.owners() == []


def test_awkward_lessons_within_the_limits_are_kept(store):
    longest = "".join(chr(0x4E00 + n) for n in range(MAX_MEMORY_CHARACTERS))
    kept = [
        store.remember(BUYER, lesson(longest[:500], longest, source="s" * 5000)),
        store.remember(BUYER, lesson("nul\0", "a\0b \ud800")),
        store.remember(
            BUYER, lesson("the", "?", expires_at=datetime.max.replace(tzinfo=timezone(-timedelta(hours=5))))
        ),
    ]
    assert store.list(BUYER, None, 5) == kept[::-1]
    assert (len(kept[0].source), kept[1].text, kept[2].expires_at.tzinfo) == (2000, "a\ufffdb \ufffd", UTC)
    assert [store.forget(BUYER, key) for key in (longest[:500], "nul\0", "the")] == [1, 1, 1]


def test_owners_with_names_alike_share_nothing(endpoint, opened):
    store = opened(MOCK)
    users = ["", "buyer", "Buyer", "buyer ", "%", "buye_", "' OR ''='", "a/b", "买家", "u" * 5000]
    owners = [Owner(agent="shop", user=user) for user in users] + [
        Owner(agent="shop/a", user="b"),
        Owner(agent="shopbuyer"),
    ]
    kept = [store.remember(owner, lesson("pet", f"puppy {n}")) for n, owner in enumerate(owners)]
    for owner, own in zip(owners, kept, strict=True):
        assert store.recall(owner, "pet", 50) == store.recall(owner, "dog", 50) == store.list(owner, None, 50) == [own]
    assert store.forget(Owner(agent="shop", user="%"), None) == store.forget(BUYER, "pet") == 1
    assert set(store.owners()) == set(owners) - {BUYER, Owner(agent="shop", user="%")}
    with pytest.raises(SurefootError, match="NUL"):
        store.recall(Owner(agent="shop", user="buyer\0"), "pet", 5)


def test_forget_removes_text_index_and_vectors_of_every_model(endpoint, opened, url):
    stores = [opened(MOCK), opened("openai:other")]

    def teach(owner, key, text):
        stores[0].remember(owner, lesson(key, text))
        for store in stores:
            assert key in recalled(store, text, owner)

    teach(SELLER, "pet", "puppy")
    only_seller = row_counts(url)
    teach(BUYER, "town", "Leeds")
    before_pet = row_counts(url)
    teach(BUYER, "pet", "kitten")
    teach(BUYER, "pet", "puppy")
    assert row_counts(url)["vectors"] == 6
    assert [stores[1].forget(BUYER, key) for key in (" PET", "pet", "")] == [1, 0, 0]
    assert row_counts(url) == before_pet
    teach(BUYER, "drive", "automobile")
    assert [stores[1].forget(BUYER, None), stores[1].forget(BUYER, None)] == [2, 0]
    assert row_counts(url) == only_seller
    assert stores[0].remember(BUYER, lesson("pet", "puppy")).version == 1


def test_forgotten_text_is_in_none_of_sqlites_files(tmp_path):
    def on_disk():
        return b"".join(file.read_bytes() for file in (tmp_path / "home").iterdir())

    with contextlib.closing(open_store()) as store:
        for n in range(60):
            store.remember(
                BUYER if n % 3 else SELLER, lesson(f"k{n}", f"{'zanzibar' if n % 3 else 'quokka'} " * (n + 1))
            )
        store.remember(SELLER, lesson("pin", "xylophone"))
        store.remember(SELLER, lesson("pin", "marimba"))
        assert b"marimba" in on_disk()
        store.forget(SELLER, "pin")
        store.forget(BUYER, None)
        assert [word for word in (b"xylophone", b"marimba", b"zanzibar", b"quokka") if word in on_disk()] == [b"quokka"]
