"""`File`, an image or a PDF with its content, and the limits on files. History holds only an `Attachment`."""

import base64
import hashlib
from collections.abc import Iterable
from typing import Annotated

from pydantic import ConfigDict, Field, PlainSerializer, field_validator

from surefoot.core.base import Json, Record, sanitize_text

MAX_FILE_BYTES = 25_000_000
MAX_MESSAGE_BYTES = 50_000_000
MAX_MESSAGE_FILES = 20
BASE64 = "base64:"
"""In JSON, bytes are this prefix and then their base64."""


def as_text(data: bytes) -> str:
    return BASE64 + base64.b64encode(data).decode()


class File(Record):
    """An image or a PDF, to send with a message or to return from a tool. Its type comes from its content."""

    model_config = ConfigDict(extra="forbid", use_attribute_docstrings=True, hide_input_in_errors=True)

    name: str
    data: Annotated[bytes, Field(repr=False), PlainSerializer(as_text, when_used="json")]
    """The content. In JSON it is base64."""

    @field_validator("data", mode="before")
    @classmethod
    def _decode(cls, data: object) -> object:
        if not isinstance(data, str):
            return data
        try:
            return base64.b64decode("".join(data.removeprefix(BASE64).split()), validate=True)
        except ValueError:
            raise ValueError("it must be the file's bytes, or their base64") from None


def file_id(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]


def safe_name(name: str) -> str:
    """The last part of a path, on one short line. A name is shown to people and to models, and an upload chose it."""
    last = sanitize_text(name[-1000:]).replace("\\", "/").rpartition("/")[2]
    shown = " ".join("".join(each if each.isprintable() else " " for each in last).split())
    return (shown if len(shown) <= 100 else f"{shown[:80]}…{shown[-19:]}") or "file"


def placeholder(id: str) -> str:
    """The text that stands for a file's content in a tool's result. It gives no access: only `Attachment` does."""
    return f"[file {id}]"


def with_content(value: Json, files: Iterable[File]) -> Json:
    """The result with the content of each of these files in the place of its placeholder."""
    texts = {placeholder(file_id(file.data)): as_text(file.data) for file in files}

    def restored(part: Json) -> Json:
        if isinstance(part, dict):
            return {key: restored(item) for key, item in part.items()}
        if isinstance(part, list):
            return [restored(item) for item in part]
        return texts.get(part, part) if isinstance(part, str) else part

    return restored(value) if texts else value
