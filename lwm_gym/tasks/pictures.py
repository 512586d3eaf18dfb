"""A task from two of the user's own pictures."""

import struct
from pathlib import Path

import numpy as np
import torch
from PIL import ExifTags, Image, ImageOps
from torch import Tensor

from ..body.poses import STANDING
from ..body.skeleton import DEFAULT_OFFSETS, POSE_DIM
from ..core.images import reframe
from ..core.records import Task
from .shape import TaskShape

Picture = str | Path | Image.Image | np.ndarray

_MALFORMED = (OSError, SyntaxError, ValueError, TypeError, struct.error)  # what Pillow's parsers raise
_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}  # by EXIF orientation


def read_picture(picture: Picture, size: int) -> Tensor:
    """A file, a Pillow image or an (H, W[, C]) array -> its upright central square, as uint8 (3, size, size)."""
    try:
        if isinstance(picture, str | Path):
            with Image.open(Path(picture).expanduser()) as file:
                image = _upright(file)
        else:
            image = _upright(picture) if isinstance(picture, Image.Image) else _from_array(picture)
        if image.mode.startswith(("I", "F")):  # converting these would clip them, not scale them
            image = _from_deep(np.array(image))
        flat = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA")).convert("RGB")
    except (*_MALFORMED, Image.DecompressionBombError) as error:
        name = picture if isinstance(picture, str | Path) else f"this {type(picture).__name__}"
        raise ValueError(
            f"cannot read {name} as a picture ({error}); use a PNG, a JPEG or an (H, W, 3) array"
        ) from error
    return torch.from_numpy(np.array(ImageOps.fit(flat, (size, size), Image.Resampling.LANCZOS))).permute(2, 0, 1)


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


def picture_task(image: Picture, goal_image: Picture, shape: TaskShape) -> Task:
    """The wearer is taken to have been standing still, with a level head. The goal has no pose."""
    pair = torch.stack([read_picture(picture, shape.image_size) for picture in (image, goal_image)])
    start, goal = reframe(pair, shape.image_size, shape.camera.crop).split(1)
    images = start.repeat(shape.frames_shown, 1, 1, 1)
    poses = STANDING.repeat(shape.frames_shown, 1)
    unknown = torch.full((1, POSE_DIM), torch.nan)
    return Task("pictures", "pictures", images, poses, DEFAULT_OFFSETS, goal, unknown, unknown[:0], None, shape.camera)
