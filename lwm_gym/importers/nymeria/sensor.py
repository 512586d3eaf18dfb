"""Project Aria's RGB sensor, which is mounted sideways. Our images, lenses and camera frames are all upright."""

import numpy as np
import torch

from ...body.camera import BODY_FROM_CAMERA_AXES, Camera, Lens
from ...body.poses import matrix_to_euler

FULL_SIZE = 2880
BINNED_SIZE = 1408
SENSOR_FROM_UPRIGHT = np.array([[0.0, 1, 0, 0], [-1, 0, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]])


def upright_coordinates(pixels: np.ndarray, size: int, image_size: int) -> np.ndarray:
    """Sensor (u, v), (..., 2), counted at `size` -> (x, y) in the upright frame of `image_size`, its edges at ±0.5."""
    u, v = np.moveaxis((pixels + 0.5 - size / 2) / _span(size, image_size), -1, 0)
    return np.stack([-v, u], -1)


def _span(size: int, image_size: int) -> int:
    """How many pixels at `size` an image spans. Binning to 1408 first drops a border of 32."""
    if size != image_size and (size, image_size) != (FULL_SIZE, BINNED_SIZE):
        raise ValueError(f"its calibration is for {size} px, which does not fit its images of {image_size} px")
    return size if size == image_size else 2 * BINNED_SIZE


def upright_lens(params: list[float], size: int, image_size: int) -> Lens:
    """From the 15 Fisheye624 values of a calibration at `size` px, for frames recorded at `image_size`."""
    lens = Lens.from_params(params)
    (p0, p1) = lens.tangential
    (s0, s1, s2, s3) = lens.prism
    x, y = upright_coordinates(np.array(lens.centre), size, image_size).tolist()
    return Lens(
        lens.focal / _span(size, image_size), (x, y), lens.radial, (-p1, p0), (-s2, -s3, s0, s1), lens.max_angle
    )


def mounted(lens: Lens, head_from_camera: np.ndarray) -> Camera:
    """The camera whose upright frame has the pose `head_from_camera` (4, 4) in the head segment's frame."""
    turn = torch.from_numpy(head_from_camera[:3, :3]) @ BODY_FROM_CAMERA_AXES.T.double()
    position = head_from_camera[:3, 3].tolist()
    angles = matrix_to_euler(turn).tolist()
    if not np.linalg.norm(position) < 0.4:
        raise ValueError(f"its camera comes out {np.linalg.norm(position):.2f} m from the head; check its calibration")
    return Camera(lens, tuple(position), tuple(angles))
