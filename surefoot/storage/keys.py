"""Reads the encryption keys from the settings, and encrypts with AES-256-GCM."""

import base64
import hashlib
import hmac
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Self

from surefoot.core.errors import SurefootError
from surefoot.environment import settings, user_files
from surefoot.storage import WorkerNotReady

if TYPE_CHECKING:
    from cryptography.hazmat.primitives.ciphers.aead import AESGCM

VARIABLE = "SUREFOOT_ENCRYPTION_KEYS"
FILE_VARIABLE = f"{VARIABLE}_FILE"
_HOW_TO_MAKE = "Make one with `openssl rand -base64 32`."
_KEY = re.compile(r"[A-Za-z0-9+/_-]{43}=?")
_FILE_BYTES = 65_536
# Encrypted data is this marker, 4 bytes of key id, 12 of salt, 12 of nonce, and then the ciphertext with its tag.
_MARK = b"\0sf1"
_ID, _SALT, _NONCE, _HEADER = slice(4, 8), slice(8, 20), slice(20, 32), 32


class Keys:
    """The first key encrypts, and every key decrypts. An id is derived from its key, so a wrong key is missing."""

    def __init__(self, keys: Sequence[bytes] = ()) -> None:
        self._keys = {_derive(key, b"id")[:4]: key for key in keys}
        self._index_keys = [_derive(key, b"index") for key in self._keys.values()]

    @classmethod
    def configured(cls) -> Self:
        text, file = settings.text(VARIABLE), settings.text(FILE_VARIABLE)
        if text and file:
            raise SurefootError(f"Both {VARIABLE} and {FILE_VARIABLE} are set. Unset one.")
        if not text and not file:
            return cls()
        return cls(_parse(_read(file), FILE_VARIABLE) if file else _parse(text or "", VARIABLE))

    def __bool__(self) -> bool:
        return bool(self._keys)

    @property
    def ids(self) -> list[str]:
        return [each.hex() for each in self._keys]

    def name(self, data: bytes) -> str:
        """A digest of the data. With a key it is an HMAC, so nobody without the key can test a guess against it."""
        key = next(iter(self._keys.values()), None)
        return (hmac.digest(_derive(key, b"name"), data, "sha256") if key else hashlib.sha256(data).digest()).hex()

    def digests(self, data: bytes) -> list[bytes]:
        """A digest for an index under each key, the first key first, and then the one that is made with no key."""
        return [*(hmac.digest(key, data, "sha256") for key in self._index_keys), hashlib.sha256(data).digest()]

    def encrypt(self, data: bytes, label: bytes = b"") -> bytes:
        """`label` is authenticated too, so `decrypt` must be given the same label."""
        key_id, key = next(iter(self._keys.items()))
        header = _MARK + key_id + os.urandom(24)
        return header + _cipher(key, header).encrypt(header[_NONCE], data, header + label)

    def decrypt(self, encrypted: bytes, label: bytes = b"") -> bytes:
        header = encrypted[:_HEADER]
        damaged = SurefootError("Encrypted data was changed or cut short, and does not open. Restore it from a backup.")
        if len(header) < _HEADER or not header.startswith(_MARK):
            raise damaged
        if (key := self._keys.get(header[_ID])) is None:
            held = f"only {', '.join(self.ids)}" if self else "no key"
            raise WorkerNotReady(
                f"This was encrypted with the key {header[_ID].hex()}, and this process has {held}. "
                f"Add that key to {VARIABLE}, or to the file that {FILE_VARIABLE} names."
            )
        from cryptography.exceptions import InvalidTag

        try:
            return _cipher(key, header).decrypt(header[_NONCE], encrypted[_HEADER:], header + label)
        except InvalidTag:
            raise damaged from None


def is_encrypted(data: bytes) -> bool:
    return data.startswith(_MARK)


def _cipher(key: bytes, header: bytes) -> "AESGCM":
    from cryptography.hazmat.primitives.ciphers.aead import AESGCM

    # Each message gets its own derived key. Random nonces are safe for only 2**32 messages under one key, and a busy
    # deployment sends that many in weeks.
    return AESGCM(_derive(key, b"seal" + header[_SALT]))


def _derive(key: bytes, purpose: bytes) -> bytes:
    return hmac.digest(key, b"surefoot " + purpose, "sha256")


def _read(file: str) -> str:
    # No error here quotes the setting, because a user may have put the key itself there by mistake.
    try:
        data = user_files.read(Path(file).expanduser(), _FILE_BYTES)
    except user_files.TooLarge as error:
        raise SurefootError(f"The file that {FILE_VARIABLE} names {error}. Put only keys in it.") from None
    except (OSError, RuntimeError) as error:
        reason = getattr(error, "strerror", None) or "no such home folder"
        raise SurefootError(f"Cannot read the file that {FILE_VARIABLE} names: {reason}. Check its path.") from None
    return user_files.decode(data, if_not_unicode="utf-8", errors="replace").text


def _parse(text: str, source: str) -> list[bytes]:
    words = re.sub(r"#[^\r\n]*", "", text).replace(",", " ").split()
    if not words:
        raise SurefootError(f"{source} gives no key. {_HOW_TO_MAKE}")
    for number, word in enumerate(words, 1):
        if not _KEY.fullmatch(word):
            raise SurefootError(f"Key {number} of {source} is not 32 bytes in base64. {_HOW_TO_MAKE}")
    return [base64.urlsafe_b64decode(word.rstrip("=") + "=") for word in words]
