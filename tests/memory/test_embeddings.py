"""Recall by meaning, with the real local model and with a mock endpoint."""

import contextlib
import socket
import sys
import threading
from pathlib import Path

import pytest
from huggingface_hub import constants, try_to_load_from_cache
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from surefoot.core.errors import SurefootError
from surefoot.memory import open_store, semantic, vectors
from surefoot.memory.embedders import DEFAULT_MODEL, named_embedder
from tests.memory.support import BUYER, MOCK, MODEL, in_days, lesson, recalled, row_counts
from tests.processes import until

on_sqlite = pytest.mark.parametrize("url", ["sqlite"], indirect=True)


def test_local_model_finds_paraphrases_and_ids_and_leaves_out_strangers(opened):
    store = opened(f"onnx:{MODEL}")
    texts = {"pet": "Has a puppy", "job": "Works as a physician", "饮料": "我喜欢喝绿茶"}
    for key, text in (texts | {f"bill {n}": f"Invoice INV-10{n}2 is unpaid" for n in range(5)}).items():
        store.remember(BUYER, lesson(key, text))
    assert recalled(opened(), "Does she own a dog?") == []
    assert recalled(store, "Does she own a dog?") == ["pet"]
    assert recalled(store, "doctor") == ["job"]
    assert recalled(store, "INV-1032")[0] == "bill 3"
    assert recalled(store, "绿茶 " * 2000) == ["饮料"]
    assert recalled(store, "When did the volcano erupt?") == recalled(store, "明天北京会下雨吗") == []


@on_sqlite
def test_local_model_loads_from_a_folder(opened, tmp_path):
    named_embedder(f"onnx:{MODEL}").embed(["Download it."])
    for file in ("tokenizer.json", "onnx/model.onnx"):
        (tmp_path / Path(file).name).symlink_to(try_to_load_from_cache(MODEL, file))
    store = opened(f"onnx:{tmp_path}")
    store.remember(BUYER, lesson("pet", "Has a puppy"))
    assert recalled(store, "dog") == ["pet"]


@on_sqlite
def test_damaged_local_model_leaves_keywords_working(opened, tmp_path, logged):
    for file in ("tokenizer.json", "model.onnx"):
        (tmp_path / file).write_text("damaged")
    opened().remember(BUYER, lesson("pet", "puppy"))
    assert recalled(opened(f"onnx:{tmp_path}"), "puppy") == ["pet"]
    assert f"Cannot use the model {tmp_path}" in logged[0]["cause"]


@pytest.mark.parametrize(
    ("model_type", "from_pytorch"),
    [
        ("bert", [-0.7295, -0.2636, 1.1968, -0.2955, 0.2393, -0.1842, 0.3922, 0.4877]),
        ("xlm-roberta", [-0.7168, -0.2572, 1.2144, -0.2897, 0.2383, -0.2065, 0.3868, 0.4759]),
    ],
)
def test_safetensors_model_gives_the_vector_that_transformers_gives(tmp_path, model_type, from_pytorch):
    from tests.memory.tiny_models import write_model

    model = named_embedder(f"local:{write_model(tmp_path / 'model', model_type)}")
    vector, long = model.embed(["puppy dog 小狗 other", "dog " * 500])
    assert vector == pytest.approx(from_pytorch, abs=1e-4)
    assert len(long) == len(vector)


@on_sqlite
def test_offline_machine_is_told_how_to_get_the_default_model(opened, logged, monkeypatch, tmp_path):
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "empty"))
    opened().remember(BUYER, lesson("pet", "puppy"))
    assert recalled(opened("local"), "puppy") == ["pet"]
    assert f"`hf download {DEFAULT_MODEL} tokenizer.json config.json" in logged[0]["cause"]
    assert "SUREFOOT_EMBEDDINGS=local:FOLDER" in logged[0]["cause"]


def test_vectors_that_0_1_stored_keep_their_model_number(monkeypatch):
    # An install of the extra from 0.1 lacks these.
    monkeypatch.setitem(sys.modules, "onnx", None)
    monkeypatch.setitem(sys.modules, "safetensors", None)
    model = named_embedder(f"onnx:{MODEL}")
    assert semantic.calibrate(model.name, [[1.0] * 384] * len(semantic.PROBES)).model == 74135035098179195
    with pytest.raises(SurefootError, match="`embeddings` extra"):
        named_embedder("local")


def test_workers_with_the_old_and_the_new_model_recall_what_each_other_writes(endpoint, opened, url):
    old = opened(MOCK)
    old.remember(BUYER, lesson("pet", "puppy"))
    assert recalled(old, "dog") == ["pet"]
    new = opened("openai:new")
    assert recalled(new, "dog") == ["pet"]
    old.remember(BUYER, lesson("drives", "automobile"))
    assert recalled(new, "car") == recalled(old, "car") == ["drives"]
    new.remember(BUYER, lesson("pet", "goldfish"))
    assert recalled(new, "dog") == recalled(old, "dog") == []
    old.forget(BUYER, "drives")
    assert row_counts(url)["vectors"] == 2


def test_backlog_is_found_by_keywords_at_once_and_by_meaning_in_time(endpoint, opened, url):
    plain, size = opened(), 2 * semantic.BATCH + 3
    for n in range(size - 1):
        plain.remember(BUYER, lesson(f"k{n}", f"w{n}"))
    plain.remember(BUYER, lesson("pet", "puppy"))
    for models, name in enumerate([MOCK, "openai:other"], start=1):
        store = opened(name)
        assert recalled(store, "puppy") == ["pet"]
        until(lambda wanted=models * size: row_counts(url)["vectors"] == wanted)
        assert recalled(store, "dog") == ["pet"]


def test_meaning_follows_what_another_store_writes_replaces_and_forgets(endpoint, opened):
    reader, writer = opened(MOCK), opened()
    writer.remember(BUYER, lesson("town", "Leeds"))
    assert recalled(reader, "dog") == []
    writer.remember(BUYER, lesson("owns", "puppy"))
    assert recalled(reader, "dog") == ["owns"]
    writer.remember(BUYER, lesson("owns", "automobile"))
    assert (recalled(reader, "dog"), recalled(reader, "car")) == ([], ["owns"])
    writer.remember(BUYER, lesson("owns", "automobile", expires_at=in_days(-1)))
    assert recalled(reader, "car") == []
    writer.remember(BUYER, lesson("owns", "automobile"))
    assert recalled(reader, "car") == ["owns"]
    writer.forget(BUYER, "owns")
    assert recalled(reader, "car") == []


def test_shortlist_holds_the_nearest(endpoint, opened, monkeypatch):
    monkeypatch.setattr(vectors, "_SHORTLIST", 1)
    plain, store = opened(), opened(MOCK)
    for n in range(30):
        plain.remember(BUYER, lesson(f"k{n}", "puppy" if n == 4 else f"w{n}"))
        assert recalled(store, "dog") == (["k4"] if n >= 4 else [])


@settings(deadline=None, suppress_health_check=list(HealthCheck))
@given(st.data(), st.integers(1, 100))
def test_sketches_compared_in_bulk_differ_as_they_do_one_by_one(data, width):
    one_sketch = st.binary(min_size=width, max_size=width)
    sketch, held = data.draw(one_sketch), data.draw(st.lists(one_sketch, max_size=5))
    held.append(bytes(255 - byte for byte in sketch))
    expected = [(int.from_bytes(sketch) ^ int.from_bytes(other)).bit_count() for other in held]
    assert vectors._distances(sketch, b"".join(other + bytes(8) for other in held)) == expected


def test_outage_loses_no_write_and_ends_by_itself(endpoint, opened, logged, monkeypatch):
    monkeypatch.setattr(semantic, "PAUSE_SECONDS", 3600)
    endpoint.intercept = lambda texts: (503, {"error": "overloaded"})
    store = opened(MOCK)
    store.remember(BUYER, lesson("pet", "puppy"))
    until(lambda: logged)
    assert (recalled(store, "puppy"), recalled(store, "dog")) == (["pet"], [])
    assert (logged[0]["log_level"], "503" in logged[0]["cause"], len(endpoint.requests)) == ("warning", True, 1)
    endpoint.intercept = lambda texts: None
    monkeypatch.setattr(semantic, "PAUSE_SECONDS", 0)
    assert recalled(store, "dog") == ["pet"]


def test_memory_forgotten_while_it_is_being_embedded_leaves_no_vector(endpoint, opened, url):
    arrived, release = threading.Event(), threading.Event()

    def hold(texts):
        if "pet: puppy" in texts:
            arrived.set()
            release.wait(60)

    endpoint.intercept = hold
    store = opened(MOCK)
    store.remember(BUYER, lesson("pet", "puppy"))
    assert arrived.wait(60)
    assert store.forget(BUYER, "pet") == 1
    release.set()
    store.close()
    assert set(row_counts(url).values()) == {0}


def test_text_that_the_endpoint_refuses_holds_up_no_other(endpoint, opened, logged):
    endpoint.intercept = lambda texts: (400, "too long") if any("saga" in text for text in texts) else None
    plain, store = opened(), opened(MOCK)
    plain.remember(BUYER, lesson("book", "saga"))
    plain.remember(BUYER, lesson("pet", "puppy"))
    assert [recalled(store, query) for query in ("saga", "dog")] == [["book"], ["pet"]]
    assert "only keywords will find it" in logged[0]["event"]


def test_model_that_changes_size_under_its_name_starts_afresh(endpoint, opened, logged, monkeypatch):
    monkeypatch.setattr(semantic, "PAUSE_SECONDS", 0)
    opened().remember(BUYER, lesson("pet", "puppy"))
    store = opened(MOCK)
    assert recalled(store, "dog") == ["pet"]
    endpoint.dimensions = 3072
    assert [recalled(store, query) for query in ("puppy", "dog")] == [["pet"], ["pet"]]
    assert len(logged) == 1


@on_sqlite
def test_model_that_finds_everything_alike_brings_no_strangers(endpoint, opened):
    endpoint.bias = 2.0
    store = opened(MOCK)
    store.remember(BUYER, lesson("pet", "puppy"))
    store.remember(BUYER, lesson("town", "Leeds"))
    assert (recalled(store, "dog"), recalled(store, "volcano")) == (["pet"], [])


@on_sqlite
@pytest.mark.parametrize("vector", [None, [], [0, 0], [float("nan")], ["x"]])
def test_nonsense_from_the_endpoint_leaves_keywords_working(endpoint, opened, logged, vector):
    endpoint.intercept = lambda texts: (200, {"data": [{"embedding": vector} for _ in texts]})
    opened().remember(BUYER, lesson("pet", "puppy"))
    assert recalled(opened(MOCK), "puppy") == ["pet"]
    assert [event["log_level"] for event in logged] == ["warning"]


@on_sqlite
def test_endpoint_that_is_not_listening_leaves_keywords_working(opened, logged, monkeypatch):
    opened().remember(BUYER, lesson("pet", "puppy"))
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        monkeypatch.setenv("SUREFOOT_EMBEDDINGS_URL", f"http://127.0.0.1:{deaf.getsockname()[1]}")
        assert recalled(opened(MOCK), "puppy") == ["pet"]
    assert "No answer from" in logged[0]["cause"]


@on_sqlite
def test_each_address_gets_its_own_key_and_no_warning_shows_it(endpoint, opened, logged, monkeypatch):
    endpoint.intercept = lambda texts: (401, f"Bad key: {endpoint.requests[-1]['authorization']}")
    opened().remember(BUYER, lesson("pet", "puppy"))
    monkeypatch.setenv("OPENAI_BASE_URL", endpoint.url)
    monkeypatch.setenv("OPENAI_API_KEY", "secret-one")
    recalled(opened(MOCK), "dog")
    monkeypatch.setenv("SUREFOOT_EMBEDDINGS_KEY", "secret-two")
    recalled(opened(MOCK), "dog")
    monkeypatch.delenv("SUREFOOT_EMBEDDINGS_URL")
    recalled(opened(MOCK), "dog")
    assert [request["authorization"] for request in endpoint.requests] == [
        None,
        "Bearer secret-two",
        "Bearer secret-one",
    ]
    assert {(request["path"], request["model"]) for request in endpoint.requests} == {("/v1/embeddings", "mock")}
    assert len(logged) == 3
    assert "secret" not in str(logged)


def test_embeddings_are_off_unless_chosen(endpoint):
    with contextlib.closing(open_store()) as store:
        store.remember(BUYER, lesson("pet", "puppy"))
        assert recalled(store, "dog") == endpoint.requests == []


@pytest.mark.parametrize(
    ("setting", "remedy"),
    [("yes", "must be local"), ("openai:", "must be local"), ("onnx:./missing", "not a folder with")],
)
def test_bad_setting_is_refused_when_the_store_opens(monkeypatch, setting, remedy):
    monkeypatch.setenv("SUREFOOT_EMBEDDINGS", setting)
    with pytest.raises(SurefootError, match=remedy):
        open_store()


def test_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    monkeypatch.setenv("SUREFOOT_EMBEDDINGS", f"onnx:{MODEL}")
    with pytest.raises(SurefootError, match=r"pip install '\.\[embeddings\]'"):
        open_store()
