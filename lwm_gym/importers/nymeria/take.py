"""What both of Nymeria's layouts are read into."""

from collections.abc import Callable
from typing import NamedTuple

from PIL import Image
from torch import Tensor

from ...body.camera import Camera


class Take(NamedTuple):
    """An unbroken stretch of one sequence, at 4 frames a second."""

    poses: Tensor  # (T, 48) in a world frame with z up
    offsets: Tensor  # (15, 3) the wearer's bones
    camera: Camera
    picture: Callable[[int], Image.Image]  # a frame's whole view, upright
