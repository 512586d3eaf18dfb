"""A task from two of the user's own pictures."""

from pathlib import Path

import numpy as np
import torch
from PIL import Image, ImageOps
from torch import Tensor

from ..body.poses import STANDING
from ..body.skeleton import DEFAULT_OFFSETS, POSE_DIM
from ..core.images import reframe
from ..core.records import Task
from .sources import TaskShape

Picture = str | Path | Image.Image | np.ndarray


def read_picture(picture: Picture, size: int) -> Tensor:
    """A file, a Pillow image or an (H, W[, C]) array -> its upright central square, as uint8 (3, size, size)."""
    try:
        if isinstance(picture, str | Path):
            with Image.open(Path(picture).expanduser()) as file:
                return read_picture(file, size)
        image = ImageOps.exif_transpose(picture) if isinstance(picture, Image.Image) else _from_array(picture)
        if image.mode.startswith(("I", "F")):  # converting these would clip them, not scale them
            image = _from_array(np.array(image).astype(np.uint16 if image.mode.startswith("I") else float))
        flat = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA")).convert("RGB")
    except (OSError, TypeError, Image.DecompressionBombError) as error:
        name = picture if isinstance(picture, str | Path) else f"this {type(picture).__name__}"
        raise ValueError(
            f"cannot read {name} as a picture ({error}); use a PNG, a JPEG or an (H, W, 3) array"
        ) from error
    return torch.from_numpy(np.array(ImageOps.fit(flat, (size, size), Image.Resampling.LANCZOS))).permute(2, 0, 1)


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
