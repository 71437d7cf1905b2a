"""Checks the files of a message and stores them, so that the request or the signal carries only references."""

import asyncio
import os
from collections.abc import Sequence
from pathlib import Path
from typing import TypeAlias

from temporalio.client import Client as Temporal

from surefoot.core.errors import SurefootError
from surefoot.core.file_formats import problem_with
from surefoot.core.files import MAX_FILE_BYTES, MAX_MESSAGE_BYTES, MAX_MESSAGE_FILES, File, safe_name
from surefoot.core.model import Attachment
from surefoot.environment import user_files
from surefoot.storage import attachments
from surefoot.storage.payloads import namespace_of, store_of

Uploads: TypeAlias = Sequence[Path | File]


async def checked_files(given: Uploads) -> list[File]:
    if not isinstance(given, list | tuple):
        raise SurefootError(f"files is a {type(given).__name__}. Pass a list, as in files=[Path('receipt.pdf')].")
    if len(given) > MAX_MESSAGE_FILES:
        raise SurefootError(f"The message has {len(given)} files, and the limit is {MAX_MESSAGE_FILES}. Send fewer.")
    files: list[File] = []
    for each in given:
        files.append(await asyncio.to_thread(_checked, each))
        if sum(len(file.data) for file in files) > MAX_MESSAGE_BYTES:
            raise SurefootError(f"The message's files have over {MAX_MESSAGE_BYTES:,} bytes in all. Send fewer.")
    return files


def text_or_names(text: str, files: list[File]) -> str:
    """A message that is only files gets their names as its text, so that lists and notices have something to show."""
    if not files or not isinstance(text, str) or text.strip():
        return text
    return " ".join(f"[{safe_name(file.name)}]" for file in files)


async def upload(temporal: Temporal, run: str, files: list[File]) -> list[Attachment]:
    if not files:
        return []
    store = store_of(temporal)
    await namespace_of(temporal)  # The store records it with each file, for `prune`.
    try:
        return [await asyncio.to_thread(attachments.save, store.publish, run, file) for file in files]
    except OSError as error:
        raise SurefootError(f"The files cannot be stored in {store.files.folder}: {error.strerror}.") from None


def _checked(given: object) -> File:
    # Text is never taken as a path, because it may have come from a request and could name any file on this machine.
    if isinstance(given, os.PathLike):
        given = _read(Path(given))
    if not isinstance(given, File):
        raise SurefootError(f"files holds a {type(given).__name__}. Pass a Path, or File(name=..., data=...).")
    if problem := problem_with(given.data):
        raise SurefootError(f"{safe_name(given.name)} {problem}")
    return given


def _read(path: Path) -> File:
    try:
        return File(name=safe_name(path.name), data=user_files.read(path, MAX_FILE_BYTES))
    except user_files.TooLarge as error:
        raise SurefootError(f"{path} {error}. Send a smaller file.") from None
    except OSError as error:
        raise SurefootError(f"Cannot read {path}: {error.strerror}.") from None
