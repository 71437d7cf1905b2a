"""Recall with no embeddings, on both databases."""

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from surefoot.core.base import sanitize_text
from surefoot.memory import keywords, terms
from tests.memory.support import BUYER, in_days, lesson, recalled

MEMORIES = {
    "policy": "Refunds are approved by the supervisor",
    "first": "INV-1042 was paid twice",
    "second": "INV-1043 is overdue",
    "drink": "Meets clients at the Café Noir",
    "preferred_language": "Spanish",
    "mail": "Write to buyer@example.com",
    "地址": "包裹请寄到杭州市西湖区",
    "饮料": "我喜欢喝茶",
    "宠物": "猫",
    "住所": "東京のホテルに泊まります",
    "배송": "주소는 서울입니다",
    "शहर": "दिल्ली में रहती है",
}
QUERIES = {
    "Who is approving a refund?": ["policy"],
    "the supervisor's": ["policy"],
    "inv-1042": ["first"],
    "INV1042": ["first"],
    "1043": ["second"],
    "查一下INV-1043的状态": ["second"],
    "\uff29\uff2e\uff36\uff0d\uff11\uff10\uff14\uff12": ["first"],
    "INV-9999": [],
    "cafe": ["drink"],
    "which languages": ["preferred_language"],
    "buyer@example.com": ["mail"],
    "他住在杭州吗": ["地址", "住所"],
    "茶": ["饮料"],
    "猫叫什么名字": ["宠物"],
    "我的西瓜在哪里": [],
    "ホテルはどこですか": ["住所"],
    "東京": ["住所"],
    "서울에서 만나요": ["배송"],
    "감사합니다": [],
    "दिल्ली": ["शहर"],
    "What is it that they don't do by the way?": [],
    "volcano": [],
    "": [],
}


def test_recall_finds_what_shares_a_word_and_nothing_else(store):
    for key, text in MEMORIES.items():
        store.remember(BUYER, lesson(key, text))
    assert {query: recalled(store, query) for query in QUERIES} == QUERIES


def test_query_is_never_syntax(store):
    store.remember(BUYER, lesson("town", "Leeds"))
    store.remember(BUYER, lesson("pet", "Puppy"))
    for noise in ['"', "NOT", "* OR *", "'; --", "a:* & !(b |", "%s %(x)s :y ? $1", "\\", "\0", "\ud800", "NEAR(", "-"]:
        assert (recalled(store, noise), recalled(store, f"{noise} Leeds {noise}")) == ([], ["town"]), noise


def test_long_goal_finds_the_memory_that_its_last_words_are_about(store):
    store.remember(BUYER, lesson("town", "Leeds"))
    goal = " ".join(f"w{n}" for n in range(3000))
    assert recalled(store, f"{goal} Leeds") == recalled(store, "Leeds " + "x" * 1_000_000) == ["town"]


def test_rare_words_outrank_common_ones_and_weak_matches_are_left_out(store):
    store.remember(BUYER, lesson("rare", "order for a lamp"))
    for n in range(12):
        store.remember(BUYER, lesson(f"k{n}", "order"))
    assert recalled(store, "lamp order") == ["rare"]
    assert [recalled(store, "order", limit=limit) for limit in (2, 0, -1)] == [["k11", "k10"], [], []]
    assert len(recalled(store, "order", limit=10**30)) == 13


def test_search_that_cannot_read_every_posting_still_finds_the_best_and_the_unexpired(store, monkeypatch):
    monkeypatch.setattr(keywords, "_MOST_POSTINGS", 8)
    monkeypatch.setattr(keywords, "_CANDIDATES", 1)
    store.remember(BUYER, lesson("both", "lamp order"))
    store.remember(BUYER, lesson("one", "lamp shade"))
    for n in range(25):
        store.remember(BUYER, lesson(f"k{n}", "order", expires_at=in_days(-1) if n else None))
    assert recalled(store, "order lamp", limit=1) == ["both"]
    assert recalled(store, "order") == ["k0", "both"]


@settings(deadline=None, suppress_health_check=list(HealthCheck))
@given(st.text(st.characters()))
def test_any_text_that_has_terms_is_found_by_itself(text):
    held, asked = terms.of_memory(sanitize_text(text)), terms.of_query(sanitize_text(text))
    assert bool(set(held) & set(asked)) == bool(held)
    assert len(keywords.pack(sanitize_text(text))) == 8 * len(held)
