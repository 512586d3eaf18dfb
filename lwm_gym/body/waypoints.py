"""Waypoints: where the four leaf joints should be, as (x right, y down) with the image edges at ±0.5."""

import torch
from torch import Tensor

from .camera import Camera
from .kinematics import joint_positions
from .skeleton import DEFAULT_OFFSETS, LEAVES

NAMES = ("pelvis", "head", "right_hand", "left_hand")
COLOURS = ((255, 0, 0), (0, 128, 0), (0, 0, 255), (255, 255, 0))
_DEPTH_RANGE = 2.0  # a 3-D waypoint's third value d means exp(2 d) metres from the camera
MASKED = -1.0
"""A coordinate outside the image. Any other would do as well."""


def visible(waypoints: Tensor) -> Tensor:
    """(..., 2 or 3) -> (...,) bool: inside the image. The others are masked."""
    return (waypoints[..., :2].abs() <= 0.5).all(-1)


def project_waypoints(
    camera: Camera, pose: Tensor, goal: Tensor, offsets: Tensor = DEFAULT_OFFSETS, depth: bool = False
) -> Tensor:
    """The leaves of `goal` (..., 48) as seen from `pose` (..., 48) -> (..., 4, 2) in [-1, 1], or (..., 4, 3)."""
    points = camera.to_camera(joint_positions(goal, offsets)[..., LEAVES, :], pose, offsets)
    if not depth:
        return to_waypoints(camera, points)
    return torch.cat(
        [to_waypoints(camera, points), (points.norm(dim=-1, keepdim=True).log() / _DEPTH_RANGE).clamp(-1, 1)], -1
    )


def waypoint_distances(waypoints: Tensor) -> Tensor:
    """3-D waypoints (..., 3) -> (..., 1) metres from the camera."""
    return (_DEPTH_RANGE * waypoints[..., 2:]).exp()


def to_waypoints(camera: Camera, points: Tensor) -> Tensor:
    """(..., 3) in the camera frame -> (..., 2). A point out of view lies outside the image, on the side it left by."""
    coordinates = camera.lens.project(points)
    folded_back = visible(coordinates) & ~camera.lens.in_range(points)
    return coordinates.clamp(-1, 1).masked_fill(folded_back.unsqueeze(-1), MASKED)


def draw_dots(images: Tensor, pixels: Tensor, shown: Tensor, radius: int = 4) -> Tensor:
    """Paint `pixels` (N, 4, 2), where `shown` (N, 4), on copies of uint8 `images` (N or 1, 3, H, W).

    At radius 4 the dots equal the reference's, pixel for pixel.
    """
    height, width = images.shape[-2:]
    x, y = pixels.trunc()[..., None, None].unbind(2)
    rows = torch.arange(height, device=images.device)
    columns = torch.arange(width, device=images.device)
    dots = ((columns - x) ** 2 < radius * (radius + 1) - (rows[:, None] - y) ** 2) & shown[..., None, None]
    for dot, colour in zip(dots.unbind(1), COLOURS, strict=True):
        images = torch.where(dot[:, None], images.new_tensor(colour)[:, None, None], images)
    return images


def draw_waypoints(images: Tensor, waypoints: Tensor, radius: int = 4, crop: float = 1.0) -> Tensor:
    """Paint the visible `waypoints` (N, 4, 2) on copies of square uint8 `images` (N or 1, 3, H, W), cut to `crop`."""
    places = waypoints[..., :2] / waypoints.new_tensor([1, crop])
    return draw_dots(images, (places + 0.5) * images.shape[-1], visible(waypoints), radius)
