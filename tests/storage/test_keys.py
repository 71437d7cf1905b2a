import hashlib

import pytest

from surefoot.core.errors import SurefootError
from surefoot.environment.redaction import redact
from surefoot.storage.keys import Keys
from surefoot.storage.store import Store
from tests.storage.support import KEYS, NEW, OLD, id_of

DATA = b'{"salary": 91000}'


def test_stored_result_gives_nothing_away_and_opens_after_rotation(monkeypatch, tmp_path):
    plain = Store(tmp_path / "home").put(b'"from before"')
    monkeypatch.setenv(KEYS, OLD)
    name = Store(tmp_path / "home").put(DATA)
    assert name == Store(tmp_path / "other").put(DATA) != hashlib.sha256(DATA).hexdigest()
    assert b"salary" not in Store(tmp_path / "home").files.get(name)

    monkeypatch.setenv(KEYS, f"{NEW},{OLD}")
    store = Store(tmp_path / "home")
    assert (store.get(name), store.get(plain), store.put(DATA) == name) == (DATA, b'"from before"', False)
    monkeypatch.setenv(KEYS, NEW)
    with pytest.raises(SurefootError, match=f"the key {id_of(OLD)}, and this process has only {id_of(NEW)}"):
        Store(tmp_path / "home").get(name)


def test_stored_result_that_was_changed_or_swapped_does_not_open(monkeypatch, tmp_path):
    monkeypatch.setenv(KEYS, NEW)
    store = Store(tmp_path)
    name, other = store.put(DATA), store.put(b"1")
    sealed = store.files.get(name)
    for damaged in (sealed[:-1], sealed[:10], sealed[:-1] + bytes([sealed[-1] ^ 1]), store.files.get(other)):
        (tmp_path / "results" / name[:2] / name).write_bytes(damaged)
        with pytest.raises(SurefootError, match="changed or cut short"):
            store.get(name)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_key_file_reads_the_same_however_it_was_saved(monkeypatch, tmp_path, encoding):
    url_safe = NEW.replace("+", "-").replace("/", "_").rstrip("=")
    (tmp_path / "keys").write_bytes(f"# Current\r\n{url_safe} \r\n\r\n{OLD} # Old".encode(encoding))
    monkeypatch.setenv(f"{KEYS}_FILE", str(tmp_path / "keys"))
    assert Keys.configured().ids == [id_of(NEW), id_of(OLD)]


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ({KEYS: f"{NEW},{OLD[:-4]}"}, "Key 2 of SUREFOOT_ENCRYPTION_KEYS is not 32 bytes"),
        ({KEYS: ","}, "gives no key"),
        ({f"{KEYS}_FILE": "empty"}, "gives no key"),
        ({f"{KEYS}_FILE": NEW}, "Cannot read the file"),
        ({KEYS: NEW, f"{KEYS}_FILE": "empty"}, "Unset one"),
    ],
)
def test_bad_setting_never_means_no_encryption_and_is_not_repeated(monkeypatch, tmp_path, settings, said):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "empty").touch()
    for name, value in settings.items():
        monkeypatch.setenv(name, value)
    with pytest.raises(SurefootError, match=said) as error:
        Store(tmp_path)
    assert NEW[:8] not in str(error.value)
    assert OLD[:8] not in str(error.value)


def test_keys_are_hidden_in_errors(monkeypatch):
    monkeypatch.setenv(KEYS, f"{NEW},{OLD}")
    assert redact(f"The environment has {NEW},{OLD}") == "The environment has [hidden]"
