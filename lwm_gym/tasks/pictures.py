"""A task from two of the user's own pictures."""

import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from ..body.camera import Camera, Lens
from ..body.poses import STANDING
from ..body.skeleton import DEFAULT_OFFSETS, POSE_DIM
from ..core.images import reframe, through_lens
from ..core.records import Task
from ..importers.pictures import LensHints, Picture, open_picture, to_square
from .shape import TaskShape


def picture_task(
    shape: TaskShape,
    takes: Callable[[Camera], bool],
    image: Picture,
    goal_image: Picture,
    lens: Lens | None = None,
    **hints: Any,
) -> Task:
    """The wearer is taken to have been standing still, with a level head. The goal has no pose.

    The task has the first picture's lens if the world model `takes` that, and otherwise the model's own.
    """
    known = LensHints(**hints)
    if lens is not None and (not isinstance(lens, Lens) or hints):
        raise ValueError("lens must be a lwm_gym.body.camera.Lens, and comes without fov, calibration or fisheye")
    pictures = [open_picture(picture) for picture in (image, goal_image)]
    lenses, assumptions = zip(*((lens, "") if lens else known.lens_of(picture) for picture in pictures), strict=True)
    if assumption := max(assumptions):
        warnings.warn(f"{assumption}; if it is not, add 'fov': degrees to the reset's options", stacklevel=2)
    camera = replace(shape.camera, lens=lenses[0])
    camera = camera if takes(camera) else shape.camera

    def redraw(number: int) -> Tensor:
        whole = to_square(pictures[number].image, shape.image_size)[None]
        return reframe(through_lens(whole, lenses[number], camera.lens), shape.image_size, camera.crop)

    images = redraw(0).repeat(shape.frames_shown, 1, 1, 1)
    poses = STANDING.repeat(shape.frames_shown, 1)
    unknown = torch.full((1, POSE_DIM), torch.nan)
    return Task("pictures", "pictures", images, poses, DEFAULT_OFFSETS, redraw(1), unknown, unknown[:0], None, camera)
