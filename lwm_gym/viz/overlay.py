"""Skeletons and waypoints drawn over a frame, and sheets of such tiles."""

from collections.abc import Mapping, Sequence
from functools import cache

import numpy as np
import torch
from PIL import Image, ImageDraw, ImageFont
from torch import Tensor

from ..body.camera import Camera
from ..body.kinematics import joint_positions
from ..body.skeleton import PARENTS
from ..body.waypoints import draw_waypoints

Colour = tuple[int, int, int]
Tile = tuple[str, Image.Image]
"""A caption and its picture."""
WHITE = (236, 238, 242)
ORANGE = (255, 158, 66)
TILE = 192


@cache
def font(size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    """Pillow's own font, at `size` pixels."""
    return ImageFont.load_default(size)


def to_picture(image: Tensor, size: int = TILE) -> Image.Image:
    """uint8 (3, H, W) -> a picture `size` across."""
    return Image.fromarray(image.cpu().permute(1, 2, 0).numpy()).resize((size, size), Image.Resampling.BICUBIC)


def with_waypoints(picture: Image.Image, waypoints: Tensor, radius: int, crop: float) -> Image.Image:
    """A copy with every set of `waypoints` (..., 4, 2 or 3) painted on it."""
    image = torch.from_numpy(np.array(picture)).permute(2, 0, 1)[None]
    for points in waypoints.cpu().reshape(-1, 1, *waypoints.shape[-2:]):
        image = draw_waypoints(image, points, radius, crop)
    return to_picture(image[0], picture.width)


def overlay(
    image: Tensor,
    camera: Camera,
    viewer: Tensor,
    offsets: Tensor,
    bodies: Sequence[tuple[Tensor, Colour]] = (),
    waypoints: Tensor | None = None,
) -> Image.Image:
    """The `image` seen from the pose `viewer` (48,), with the skeletons of `bodies`, poses in the same frame."""
    picture = to_picture(image, 2 * TILE)  # drawn large, because Pillow's lines are jagged
    for pose, colour in bodies:
        joints = joint_positions(pose, offsets)
        along = torch.linspace(0, 1, 9, device=pose.device)[:, None]  # a fisheye bends straight bones
        points = camera.to_camera(joints[list(PARENTS[1:]), None].lerp(joints[1:, None], along), viewer, offsets)
        pixels = (camera.image_lens.project(points) + 0.5) * picture.width
        seen = camera.lens.in_range(points)
        for bone, shown in zip(pixels.cpu(), seen.cpu(), strict=True):
            ImageDraw.Draw(picture).line(bone[shown].flatten().tolist(), colour, 4)
    picture = picture.reduce(2)
    return picture if waypoints is None else with_waypoints(picture, waypoints, 4, camera.crop)


def sheet(rows: Sequence[Sequence[Tile]]) -> Image.Image:
    """Rows of tiles of one size, each with its caption."""
    pitch = rows[0][0][1].width + 4
    page = Image.new("RGB", (pitch * max(map(len, rows)) - 4, pitch * len(rows) - 4), "white")
    for y, row in enumerate(rows):
        for x, (caption, tile) in enumerate(row):
            page.paste(tile, (x * pitch, y * pitch))
            place = (x * pitch + 4, y * pitch + 2)
            ImageDraw.Draw(page).text(place, caption, font=font(13), stroke_width=2, stroke_fill="black")
    return page


def strips(batches: Mapping[str, Tensor]) -> Image.Image:
    """A row for each named batch of uint8 images (N, 3, H, W), with its first six."""
    return sheet([[(name, to_picture(image)) for image in batch[:6]] for name, batch in batches.items()])
