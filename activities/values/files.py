"""Moves the images and PDFs in a tool's result to the store."""

import base64
import contextlib

import structlog

from surefoot.core.base import Json
from surefoot.core.file_formats import media_type_of, problem_with
from surefoot.core.files import BASE64, File, file_id, placeholder
from surefoot.core.model import Attachment
from surefoot.storage import attachments
from surefoot.storage.store import Store

MAX_RESULT_FILES = 100

log = structlog.get_logger("surefoot")


class FileExtractor:
    """Only a result that holds a file's content gets an attachment, so no text in a result can name a stored file."""

    def __init__(self, store: Store, run: str, *, has_raw_bytes: bool) -> None:
        """A tool's own `{"name": ..., "data": bytes}` looks like a `File`, and must stay whole if it is no image."""
        self._has_raw_bytes = has_raw_bytes
        self._store = store
        self._run = run
        self.files: dict[str, Attachment] = {}
        self.is_lossy = False

    def extract(self, value: Json, name: str | None = None) -> Json:
        """The JSON value with a placeholder for each file. `name` is set for the content of a `File`."""
        if isinstance(value, dict):
            is_file = value.keys() == File.model_fields.keys() and isinstance(value["name"], str)
            return {key: self.extract(item, value["name"] if is_file else None) for key, item in value.items()}
        if isinstance(value, list):
            return [self.extract(item) for item in value]
        if isinstance(value, str) and value.startswith(BASE64):
            with contextlib.suppress(ValueError):
                data = base64.b64decode(value.removeprefix(BASE64), validate=True)
                if (name is not None and not self._has_raw_bytes) or not problem_with(data):
                    return self._save(name, data)
        return value

    def _save(self, name: str | None, data: bytes) -> str:
        """The tool has run, so this must not raise."""
        if (id := file_id(data)) in self.files:
            return placeholder(id)
        problem = problem_with(data)
        if len(self.files) >= MAX_RESULT_FILES:
            problem = f"is past the limit of {MAX_RESULT_FILES} files in one result."
        if problem is None:
            name = name or f"{id}.{(media_type_of(data) or '').partition('/')[2]}"
            try:
                self.files[id] = attachments.save(self._store.put, self._run, File(name=name, data=data))
            except OSError as error:
                log.error("file not stored", folder=str(self._store.files.folder), cause=str(error))
                problem = "could not be stored."
            else:
                return placeholder(id)
        self.is_lossy = True
        return f"[not shown: the file {problem}]"
