"""Keeps the content of a run's files in the store. Every function here can block."""

from collections.abc import Callable

from surefoot.core.base import digest
from surefoot.core.errors import SurefootError
from surefoot.core.file_formats import media_type_of, tokens_of
from surefoot.core.files import File, file_id, safe_name
from surefoot.core.model import Attachment
from surefoot.storage import WorkerNotReady
from surefoot.storage.store import Store

# The content follows this marker and a digest of the run's id. So two runs never share a stored file, and erasing one
# run deletes its copy. The marker also keeps the content from being read as a result or as a payload.
_MARK = b"\0file"
_HEADER_BYTES = len(_MARK) + len(digest())


def save(put: Callable[[bytes], str], run: str, file: File) -> Attachment:
    """Store a file that `problem_with` has passed. `put` is the store's `put` or its `publish`."""
    return Attachment(
        name=safe_name(file.name),
        media_type=media_type_of(file.data) or "",
        id=file_id(file.data),
        size=len(file.data),
        tokens=tokens_of(file.data),
        stored=put(_MARK + digest(run).encode() + file.data),
    )


def load(store: Store, attachment: Attachment) -> File:
    """Pass only an attachment from a run's journal. Never build one from a request, an argument or a result."""
    try:
        return File(name=attachment.name, data=store.get(attachment.stored)[_HEADER_BYTES:])
    except WorkerNotReady:
        raise
    except SurefootError as error:
        raise SurefootError(
            f"The file {attachment.name} cannot be read. {error} A client that sends or reads files needs it too."
        ) from None
