"""Real images and PDFs, made for each test."""

import functools
import io
import random

from PIL import Image
from pypdf import PdfWriter

from surefoot import File


def image(size=(40, 30), format="PNG", colour="red", mode="RGB", **options):
    out = io.BytesIO()
    Image.new(mode, size, colour).save(out, format, **options)
    return out.getvalue()


def picture(name="parcel.png", canary=""):
    """A PNG that ends with the canary, so that a test can search for its content."""
    return File(name=name, data=image() + canary.encode())


def pdf(pages=1):
    out, writer = io.BytesIO(), PdfWriter()
    for _ in range(pages):
        writer.add_blank_page(200, 200)
    writer.write(out)
    return out.getvalue()


@functools.cache
def phone_photo():
    """Over 12 MB, and taken upright: the sensor's pixels lie on their side, and EXIF says to turn them."""
    exif, out = Image.Exif(), io.BytesIO()
    exif[0x0112] = 6
    noise = Image.frombytes("RGB", (4032, 3024), random.Random(0).randbytes(4032 * 3024 * 3))
    noise.save(out, "JPEG", quality=95, exif=exif)
    return out.getvalue()
