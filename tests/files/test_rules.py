"""Which files are accepted, what they cost, and what a model is sent of them. These need no server."""

import io
import sys
import zlib

import pytest
from PIL import Image

from surefoot import File, SurefootError
from surefoot.activities.agent.files import CannotShow, with_content
from surefoot.activities.values.results import original_value, pack
from surefoot.activities.values.to_json import decode_binary
from surefoot.client.uploads import checked_files
from surefoot.core import entries as e
from surefoot.core.file_formats import dimensions, media_type_of, tokens_of
from surefoot.core.files import safe_name
from surefoot.core.fold import fold
from surefoot.core.model import Packet
from surefoot.core.request import Request
from surefoot.core.signals import Send, as_first_read
from surefoot.storage import attachments
from surefoot.storage.store import Store
from surefoot.workflows.run.checkpoints import checkpoint
from tests.files.samples import image, pdf, phone_photo, picture


@pytest.mark.parametrize(
    ("format", "options"),
    [
        ("PNG", {}),
        ("GIF", {}),
        ("JPEG", {"progressive": True, "comment": b"\xff\xc0 not a frame"}),
        ("WEBP", {}),
        ("WEBP", {"lossless": True}),
        ("WEBP", {"mode": "RGBA", "colour": (9, 9, 9, 9)}),
    ],
)
def test_type_and_pixels_come_from_the_content(format, options):
    data = image((301, 200), format, **options)
    assert (media_type_of(data), dimensions(data), tokens_of(data)) == (f"image/{format.lower()}", (301, 200), 180)


def test_a_pdf_counts_by_its_pages_even_if_they_are_compressed():
    packed = b"%PDF-1.5\n1 0 obj<</Type/ObjStm/N 5>>stream\n" + zlib.compress(
        b"<</Type/Pages>>" + b"<</Type/Page>>" * 4
    )
    assert [tokens_of(each) for each in (pdf(3), packed, b"%PDF-1.7")] == [6000, 8000, 2000]


async def test_bad_files_are_refused_with_their_cause(tmp_path):
    with (large := tmp_path / "large.pdf").open("wb") as file:
        file.truncate(10**10)

    def named(data):
        return [File(name="photo.jpg", data=data)]

    for files, words in [
        (named(b""), "photo.jpg is empty"),
        (named(b"<svg onload='alert(1)'/>"), "is not a JPEG, PNG"),
        (named(b"\0\0\0\x18ftypheic\0\0\0\0mif1heic"), "HEIC photo.*Save it as JPEG"),
        (named(image(format="JPEG")[:30]), "damaged or cut short"),
        (named(image()[:16] + b"\0\1\0\0" * 2), "65,536 by 65,536 pixels"),
        (named(pdf() + bytes(25_000_000)), "the limit is 25,000,000"),
        (named(pdf() + bytes(20_000_000)) * 3, "over 50,000,000 bytes in all"),
        (named(pdf()) * 21, "21 files, and the limit is 20"),
        ([large], "10,000,000,000 bytes"),
        ([tmp_path / "absent.png"], "Cannot read"),
        ([tmp_path], "Cannot read"),
        ([str(large)], "Pass a Path"),
        (large, "Pass a list"),
    ]:
        with pytest.raises(SurefootError, match=words):
            await checked_files(files)


def test_a_name_is_one_short_line_with_no_folder():
    assert safe_name("C:\\Users\\kim/收据\n\x1b[2J\u202e.pdf") == "收据 [2J .pdf"
    assert (safe_name("/"), len(safe_name("x" * 5000))) == ("file", 100)


def sent(tmp_path, data):
    store = Store(tmp_path)
    file = attachments.save(store.put, "run", File(name="photo", data=data))
    return with_content(Packet(instructions="", task="", files=[file]), store).files[0]


def test_a_model_is_sent_an_image_upright_and_within_the_vendors_limits(tmp_path):
    assert len(phone_photo()) > 12_000_000
    photo = sent(tmp_path, phone_photo())
    assert (dimensions(photo.data), photo.tokens, len(photo.data) < 3_750_000) == ((1500, 2000), 2500, True)
    strip = sent(tmp_path, image((100, 10_000), mode="RGBA", colour=(0, 0, 0, 0)))
    assert (strip.media_type, dimensions(strip.data)) == ("image/jpeg", (20, 2000))
    assert Image.open(io.BytesIO(strip.data)).getpixel((5, 5)) == (255, 255, 255)
    assert sent(tmp_path, image()).data == image()
    with pytest.raises(CannotShow) as raised:
        sent(tmp_path, image((3000, 3000), "JPEG")[:2000])
    assert "damaged or cut short" in raised.value.entry.reason


def test_without_pillow_only_a_large_image_is_refused(tmp_path, monkeypatch):
    small, large = image((3000, 30)), image((9000, 30))
    monkeypatch.setitem(sys.modules, "PIL", None)
    assert sent(tmp_path, small).data == small
    with pytest.raises(CannotShow) as raised:
        sent(tmp_path, large)
    assert "pip install '.[images]'" in raised.value.entry.reason


def test_a_result_keeps_other_bytes_and_names_a_file_that_cannot_be_shown(tmp_path):
    store, value = Store(tmp_path), {"scan": pdf(), "other": {"name": "key", "data": b"\0\1"}}
    result = pack(value, store, is_write=True)
    assert [file.media_type for file in result.files] == ["application/pdf"]
    assert decode_binary(original_value(result, store)) == value
    table = pack(File(name="table.csv", data=b"a,b"), store)
    assert table.value["data"].startswith("[not shown: the file is not a JPEG")


def test_a_worker_of_0_1_cannot_take_a_run_with_files_for_one_without(tmp_path):
    files = [attachments.save(Store(tmp_path).put, "run", picture())]
    assert "files: there is no such field" in as_first_read(Send(text="Look", files=files)).reason
    requests = [Request(goal="Look"), Request(goal="Look", files=files)]
    assert [each.has_newer_fields for each in requests] == [False, True]
    states = [fold([e.Requested(run="run", agent="shop", request=each)]) for each in requests]
    assert [checkpoint(state)["version"] for state in states] == [1, 2]
