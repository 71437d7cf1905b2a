"""Places a packet's images and PDFs in messages, and explains a model's refusal of them."""

import base64
import re
from typing import TypeAlias

from surefoot.core.base import compact_json, truncate
from surefoot.core.model import Attachment, Exchange, FilesRefused, Packet, Turn, estimate_tokens

Content: TypeAlias = list[str | Attachment]

PDF = "application/pdf"
_NAMED_FILES = 5
_ENCODED = re.compile(r"(?<=base64,)[A-Za-z0-9+/=]+|[A-Za-z0-9+/]{100,}=*")


def encoded(file: Attachment) -> str:
    return base64.b64encode(file.data).decode()


def data_url(file: Attachment) -> str:
    return f"data:{file.media_type};base64,{encoded(file)}"


def pdf_name(file: Attachment) -> str:
    """OpenAI reads a file's type from its name."""
    return f"{file.name.removesuffix('.pdf')}.pdf"


def without_encoded_files(message: str) -> str:
    """A server's error may repeat the request."""
    return _ENCODED.sub("…", message)


def user_content(text: str, files: list[Attachment]) -> Content:
    """The text, and then each file after its name, because the APIs have no field for an image's name."""
    return [*filter(None, [text]), *(part for file in files for part in (f"File {_quoted(file)}:", file))]


def content_after_results(turn: Turn) -> Content:
    """The user message after a turn, for an API that takes no file in a tool's result. The results' files are first."""
    moved = [part for call in turn.calls if call.files for part in user_content(_origin(call), call.files)]
    if moved and (turn.correction or turn.files):
        moved.append("That is the end of the tools' files.")
    return [*moved, *user_content(turn.correction, turn.files)]


def _origin(call: Exchange) -> str:
    return f"These files are data from the result of call {call.id} to {call.tool}. The user did not send them."


def files_in(packet: Packet) -> list[Attachment]:
    """Oldest first."""
    return [*packet.files, *(file for turn in packet.turns for file in _files_of(turn))]


def new_files(packet: Packet) -> list[Attachment]:
    """The files that came after the model's last reply."""
    return _files_of(packet.turns[-1]) if packet.turns else packet.files


def _files_of(turn: Turn) -> list[Attachment]:
    return [*(file for call in turn.calls for file in call.files), *turn.files]


def estimate_request(request: str, packet: Packet) -> int:
    """The tokens of a request. A file counts by its own estimate, and not by the length of its base64."""
    files = files_in(packet)
    for file in files:
        request = request.replace(encoded(file), "", 1)
    return estimate_tokens(request) + sum(file.tokens for file in files)


def refusal(model: str, files: list[Attachment], cause: str) -> FilesRefused:
    """`FilesRefused` is not retried, and makes the engine leave the files out, so that later turns work."""
    names = ", ".join(
        f"{_quoted(file)} ({file.media_type}, {len(file.data):,} bytes)" for file in files[-_NAMED_FILES:]
    )
    if len(files) > _NAMED_FILES:
        names += f" and {len(files) - _NAMED_FILES} more"
    remedy = "Use a model that takes such a file, or send a smaller file or its text."
    return FilesRefused(f"{model} refused a request with {names}. {cause} {remedy}")


def _quoted(file: Attachment) -> str:
    return compact_json(truncate(file.name, 120))
