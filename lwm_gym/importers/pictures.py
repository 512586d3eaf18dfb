"""Reads users' pictures, and works out the lens that took them."""

import math
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from PIL import ExifTags, Image
from pillow_heif import register_heif_opener
from torch import Tensor

from ..body.camera import Lens

register_heif_opener()

Picture = str | Path | Image.Image | np.ndarray
ORDINARY_FOV = 65.0
"""Degrees across the longer side of a picture whose lens is not known."""
_FILM_DIAGONAL = math.hypot(36, 24)  # millimetres
_MILLIMETRES = {2: 25.4, 3: 10.0, 4: 1.0}  # in each of EXIF's units of resolution
_MALFORMED = (
    OSError,
    SyntaxError,
    ValueError,
    TypeError,
    struct.error,
    EOFError,
    RuntimeError,
)  # what Pillow's parsers raise
_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}  # by EXIF orientation


class Opened(NamedTuple):
    """A picture, upright and in RGB."""

    image: Image.Image
    focal: float | None  # pixels, if its EXIF tells


@dataclass(frozen=True)
class LensHints:
    """What the user knows of the lens."""

    fov: float | None = None
    """Degrees from the left edge of the upright picture to the right."""
    calibration: tuple[float, ...] | None = None
    """fx fy cx cy in pixels. OpenCV's distortion may follow: k1 k2 p1 p2 k3, or for a fisheye k1 k2 k3 k4."""
    fisheye: bool = False
    """The lens is a fisheye, and not a pinhole."""

    def __post_init__(self) -> None:
        widest = 220 if self.fisheye else 150
        if self.fov is not None and not (isinstance(self.fov, int | float | np.number) and 5 <= self.fov <= widest):
            raise ValueError(f"fov must be from 5 to {widest} degrees, got {self.fov!r}; for a wider lens, set fisheye")
        if self.calibration is not None and np.shape(self.calibration) not in ((4,), (6,), (8,), (9,)):
            raise ValueError(f"calibration must be fx, fy, cx, cy and any distortion, got {self.calibration!r}")
        if self.fov is not None and self.calibration is not None:
            raise ValueError("fov and calibration both give the lens; leave one of them out")

    @property
    def is_given(self) -> bool:
        """Whether they settle the lens."""
        return self.fov is not None or self.calibration is not None

    def lens_of(self, picture: Opened) -> tuple[Lens, str]:
        """The lens of the whole `picture`, made square; and what had to be assumed, if anything."""
        width, height = picture.image.size
        if self.calibration is not None:
            fx, _, cx, cy = self.calibration[:4]
            if not (fx > width / 10 and abs(cx / width - 0.5) < 0.2 and abs(cy / height - 0.5) < 0.2):
                raise ValueError(
                    f"the calibration {' '.join(f'{value:g}' for value in self.calibration[:4])} does not fit pictures "
                    f"of {width} × {height}; give fx fy cx cy in their pixels"
                )
            return Lens.from_calibration(self.calibration, width, height, self.fisheye), ""
        if self.fov is not None:
            return Lens.from_fov(float(self.fov), width / height, self.fisheye), ""
        if self.fisheye:
            raise ValueError("fisheyes differ too much to assume one; give its fov or its calibration too")
        focal = picture.focal or max(width, height) * Lens.from_fov(ORDINARY_FOV).focal
        assumption = f"the lens is taken to be an ordinary camera's, {ORDINARY_FOV:g}° across the longer side"
        return Lens(focal / width, stretch=width / height, pinhole=True), "" if picture.focal else assumption


def open_picture(picture: Picture) -> Opened:
    """A file, a Pillow image or an (H, W[, C]) array."""
    with _reading(picture):
        if isinstance(picture, str | Path):
            with Image.open(Path(picture).expanduser()) as file:
                image = _upright(file)
                focal = _exif_focal(file)
        else:
            image = _upright(picture) if isinstance(picture, Image.Image) else _from_array(picture)
            focal = _exif_focal(picture) if isinstance(picture, Image.Image) else None
        if image.mode.startswith(("I", "F")):  # converting these would clip them, not scale them
            image = _from_deep(np.array(image))
        if image.mode != "RGB" or "transparency" in image.info:
            image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA")).convert("RGB")
    return Opened(image, focal)


def read_values(path: Path) -> np.ndarray:
    """A picture file's numbers, as they are stored."""
    with _reading(path), Image.open(path) as file:
        return np.array(file)


def to_square(image: Image.Image, size: int) -> Tensor:
    """All of it, stretched to uint8 (3, size, size)."""
    return torch.from_numpy(np.array(image.resize((size, size), Image.Resampling.LANCZOS))).permute(2, 0, 1)


@contextmanager
def _reading(picture: Picture) -> Iterator[None]:
    try:
        yield
    except (*_MALFORMED, Image.DecompressionBombError) as error:
        name = picture if isinstance(picture, str | Path) else f"this {type(picture).__name__}"
        raise ValueError(
            f"cannot read {name} as a picture ({error}); use a PNG, a JPEG, a HEIC or an (H, W, 3) array"
        ) from error


def _exif_focal(image: Image.Image) -> float | None:
    """In pixels, even if the picture has been made smaller since it was taken."""
    tags = ExifTags.Base
    diagonal = math.hypot(*image.size)
    try:
        exif = dict(image.getexif()) | image.getexif().get_ifd(ExifTags.IFD.Exif)
        if exif.get(tags.FocalLengthIn35mmFilm):
            share = float(exif[tags.FocalLengthIn35mmFilm]) / _FILM_DIAGONAL
        else:
            density = float(exif[tags.FocalPlaneXResolution]) / _MILLIMETRES[exif.get(tags.FocalPlaneResolutionUnit, 2)]
            taken = math.hypot(exif[tags.ExifImageWidth], exif[tags.ExifImageHeight])
            share = float(exif[tags.FocalLength]) * density / taken
    except (*_MALFORMED, LookupError, ArithmeticError):
        return None
    return share * diagonal if 0.15 < share < 20 else None


def _upright(image: Image.Image) -> Image.Image:
    """A copy, turned as its EXIF says. Pillow's own way also rewrites the other tags, and fails if one is malformed."""
    image.load()  # which turns a TIFF, and clears its tag
    try:
        turn = _UPRIGHT.get(image.getexif().get(ExifTags.Base.Orientation, 1))
    except _MALFORMED:
        turn = None
    return image.copy() if turn is None else image.transpose(turn)


def _from_deep(values: np.ndarray) -> Image.Image:
    """Grey `values` (H, W) of 16 or 32 bits. Files do not state their white, so it is the least usual one that fits."""
    whites = [1, 255, 65535] if values.dtype.kind == "f" else [255, 65535, 2**31 - 1]
    peak = values.max()
    white = next((white for white in whites if peak <= white), None)
    # In 32 bits, values just over one white are not a picture that is nearly black by the next.
    if white is None or values.min() < 0 or (values.itemsize > 2 and white != whites[0] and peak < white / 16):
        raise TypeError(f"its values run from {values.min():g} to {peak:g}, so it is unclear which is white")
    return _from_array(values / white)


def _from_array(picture: np.ndarray) -> Image.Image:
    array = np.asarray(picture)
    if array.size == 0 or array.ndim < 2 or array.shape[2:] not in ((), (1,), (3,), (4,)):
        raise TypeError(f"its shape is {array.shape}")
    top = {"uint8": 255, "uint16": 65535}.get(array.dtype.name, 1 if array.dtype.kind in "fb" else 255)
    if not ((array >= 0) & (array <= top)).all():
        raise TypeError(f"{array.dtype} values must be from 0 to {top}")
    scaled = (array / top * 255).round().astype(np.uint8)
    return Image.fromarray(scaled[..., 0] if array.shape[2:] == (1,) else scaled)
