"""Puts the content of files into a packet, and says which files to leave out when a model cannot be given them."""

import functools
import io
from collections.abc import Callable
from importlib.util import find_spec

from surefoot.core.entries import FilesLeftOut
from surefoot.core.errors import SurefootError
from surefoot.core.file_formats import MAX_EDGE, PDF, dimensions, media_type_of
from surefoot.core.model import Attachment, Packet
from surefoot.core.prompt.files import file_bytes, files_of_packet, files_of_turn, new_files
from surefoot.core.state import State
from surefoot.environment import extras
from surefoot.storage import WorkerNotReady, attachments
from surefoot.storage.store import Store

# The lowest limits among the vendors: 5 MB of base64, and 8,000 pixels on a side.
_MAX_SENT_BYTES = 3_750_000
_MAX_SENT_EDGE = 8000
# Pillow decodes a JPEG at a smaller scale, but any other image whole, at up to four bytes a pixel.
_MAX_DECODED_PIXELS = 80_000_000
_ORIENTATION = 0x0112


class CannotShow(Exception):
    def __init__(self, files: list[Attachment], reason: str) -> None:
        self.entry = FilesLeftOut(files=[file.id for file in files], reason=reason)


def with_content(packet: Packet, store: Store) -> Packet:
    """It can block. Raises CannotShow for a file that is missing or damaged, or WorkerNotReady."""

    def loaded(files: list[Attachment]) -> dict[str, list[Attachment]]:
        return {"files": [_loaded(store, file) for file in files]}

    turns = [
        turn.model_copy(
            update=loaded(turn.files) | {"calls": [call.model_copy(update=loaded(call.files)) for call in turn.calls]}
        )
        for turn in packet.turns
    ]
    return packet.model_copy(update=loaded(packet.files) | {"turns": turns})


def refuse_what_cannot_fit(state: State, packet: Packet, size: int) -> None:
    """Raise CannotShow if compaction cannot make room. `size` is that of the packet with only its last step."""
    window, new = state.agent_spec.window, new_files(state)
    kept = [*packet.files, *(file for turn in packet.turns[-1:] for file in files_of_turn(turn))]
    free = (3 * window - size + file_bytes(kept)) // 3
    _refuse_largest(new, free, window)
    if len(packet.turns) == 1:  # No step is left to drop, so drop older files to make room for the new files.
        _refuse_largest([file for file in kept if file not in new], free - file_bytes(new) // 3, window)


def _refuse_largest(files: list[Attachment], free: int, window: int) -> None:
    """Raise CannotShow for the largest files, so that the others fit in `free` tokens."""
    kept, dropped = sorted(files, key=lambda file: file.tokens), []
    while kept and sum(file.tokens for file in kept) > free:
        dropped.append(kept.pop())
    if dropped and free >= 0:
        raise CannotShow(
            dropped,
            f"The files need about {sum(file.tokens for file in files):,} tokens, and the window of {window:,} has "
            f"room for {free:,}. Send fewer pages or files, or raise the agent's window.",
        )


def likely_refused(state: State, packet: Packet) -> list[Attachment]:
    """A model does not say which file it refused. Assume the new files, or all the files if none is new."""
    return new_files(state) or files_of_packet(packet)


def _loaded(store: Store, file: Attachment) -> Attachment:
    try:
        if file.media_type == PDF:
            return file.model_copy(update={"data": attachments.load(store, file).data})
        return _image(store, file)
    except WorkerNotReady:
        raise
    except SurefootError as error:
        raise CannotShow([file], str(error)) from None


@functools.lru_cache(maxsize=32)  # Every later step sends the image again, and shrinking a photo is slow.
def _image(store: Store, file: Attachment) -> Attachment:
    data = attachments.load(store, file).data
    if len(data) > _MAX_SENT_BYTES or max(dimensions(data)) > _MAX_SENT_EDGE:
        extras.require("images", f"{file.name} is larger than models accept. To shrink it, the worker")
    data, media_type = (find_spec("PIL") and _shrunk(file.name, data)) or (data, file.media_type)
    return file.model_copy(update={"data": data, "media_type": media_type})


def _shrunk(name: str, data: bytes) -> tuple[bytes, str] | None:
    """The image, rotated and resized, or None if it needs neither. Most vendors ignore EXIF rotation."""
    from PIL import GifImagePlugin, Image, ImageFile, ImageOps, JpegImagePlugin, PngImagePlugin, WebPImagePlugin

    # `Image.open` would try every format that Pillow knows, and refuse a photo of 200 megapixels before `draft`.
    readers: dict[str | None, Callable[[io.BytesIO], ImageFile.ImageFile]] = {
        "image/jpeg": JpegImagePlugin.JpegImageFile,
        "image/png": PngImagePlugin.PngImageFile,
        "image/gif": GifImagePlugin.GifImageFile,
        "image/webp": WebPImagePlugin.WebPImageFile,
    }
    try:
        with readers[media_type_of(data)](io.BytesIO(data)) as source:
            edge = max(source.size)
            if edge > MAX_EDGE:
                source.draft("RGB", (-(-source.width * MAX_EDGE // edge), -(-source.height * MAX_EDGE // edge)))
            if source.width * source.height > _MAX_DECODED_PIXELS:
                raise SurefootError(f"{name} has too many pixels to shrink. Send a smaller image, or a JPEG.")
            if len(data) <= _MAX_SENT_BYTES and edge <= MAX_EDGE and source.getexif().get(_ORIENTATION, 1) == 1:
                return None
            image = ImageOps.exif_transpose(source).convert("RGBA" if source.has_transparency_data else "RGB")
    except SurefootError:
        raise
    except Exception:  # Pillow raises many types for damaged data.
        raise SurefootError(f"{name} is damaged or cut short. Send it again.") from None
    image.thumbnail((MAX_EDGE, MAX_EDGE))
    if image.mode == "RGBA":
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image).convert("RGB")
    out = io.BytesIO()
    image.save(out, "JPEG", quality=85)
    return out.getvalue(), "image/jpeg"
