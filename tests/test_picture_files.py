"""Pictures whose pixels are sound, in files that are unusual."""

import struct

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageOps

from lwm_gym.importers.pictures import open_picture, to_square

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:PIL")
GREY = np.array([[10, 90], [170, 250]], np.uint8).repeat(8, 0).repeat(8, 1)


def error(path, expected=GREY):
    return np.abs(to_square(open_picture(path).image, 16).numpy().astype(int) - expected).max()


def exif(*entries):
    """Each entry is a tag, a type, a count and a value."""
    table = b"".join(struct.pack("<HHII", *entry) for entry in entries)
    return b"Exif\0\0II*\0" + struct.pack("<IH", 8, len(entries)) + table + bytes(4)


JUNK = st.binary(max_size=30).map(lambda junk: b"Exif\0\0" + junk)
ENTRIES = st.tuples(st.sampled_from([0x10F, 0x11A, 0x128, 0x8769, 0x8825]), st.integers(1, 12), st.just(1), st.just(9))


@given(JUNK | st.lists(ENTRIES, max_size=3).map(lambda some: exif(*some)), st.sampled_from(["jpg", "png", "webp"]))
def test_malformed_exif_does_not_hide_sound_pixels(tmp_path_factory, tags, suffix):
    path = tmp_path_factory.getbasetemp() / f"junk.{suffix}"
    Image.fromarray(GREY).save(path, exif=tags, quality=100, lossless=True)
    assert error(path) <= 2


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_an_orientation_holds_beside_a_malformed_tag(tmp_path, orientation, suffix):
    image = Image.fromarray(GREY)
    image.getexif()[0x112] = orientation
    broken = exif((0x112, 3, 1, orientation), (0x11A, 2, 3, 0x3237), (0x8769, 4, 1, 10**6))
    options = {"exif": image.getexif()} if suffix == "tif" else {"exif": broken, "quality": 100}
    image.save(tmp_path / f"a.{suffix}", **options)
    assert error(tmp_path / f"a.{suffix}", np.array(ImageOps.exif_transpose(image))) <= 2


@pytest.mark.parametrize(
    ("dtype", "white"),
    [("i4", 255), ("i4", 65535), ("i4", 2**31 - 1), ("f4", 1), ("f4", 255), ("f4", 65535), ("u2", 255), ("u2", 65535)],
)
def test_a_deep_tiff_keeps_its_brightness(tmp_path, dtype, white):
    Image.fromarray((GREY / 255 * white).astype(dtype)).save(tmp_path / "a.tif")
    assert error(tmp_path / "a.tif") <= 1


@pytest.mark.parametrize("values", [GREY / np.float32(100), GREY * np.int32(2), GREY - np.int32(100)])
def test_a_deep_tiff_with_no_usual_white_is_refused(tmp_path, values):
    Image.fromarray(values).save(tmp_path / "a.tif")
    with pytest.raises(ValueError, match=r"a\.tif.*unclear which is white"):
        open_picture(tmp_path / "a.tif")
