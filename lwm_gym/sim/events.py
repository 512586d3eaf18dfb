"""What happens between a body and a home. Poses are (T, 48), in the home's frame."""

import numpy as np
import torch
from torch import Tensor

from ..body.camera import Camera, pixel_rays
from ..body.kinematics import joint_positions
from ..body.skeleton import CHEST, HEAD, LEFT_HAND, PELVIS, RIGHT_HAND
from .placement import leg_points
from .render import render_depth
from .solids import Home

_BODY_RADIUS = 0.08  # metres
_GRASP = 0.12  # metres from the wrist to a thing that is in reach
_SPACING = 0.1  # metres between checks along the way, which is less than a wall's thickness


def collides(home: Home, poses: Tensor) -> bool:
    """Whether the head, trunk or legs meet a wall or furniture, at a frame or between two. Hands may touch things."""
    joints = joint_positions(poses)
    points = torch.cat([joints[:, [HEAD, CHEST, PELVIS]], leg_points(joints)], 1).numpy()
    checks = 2 + int(np.linalg.norm(np.diff(points, axis=0), axis=-1).max() / _SPACING)
    return bool((home.clearance(np.linspace(points[:-1], points[1:], checks, dtype=np.float32)) < _BODY_RADIUS).any())


def reaching_hands(home: Home, poses: Tensor) -> np.ndarray:
    """(T, 2) bool: whether the right and the left hand are at a thing."""
    hands = joint_positions(poses)[:, [RIGHT_HAND, LEFT_HAND]].numpy()
    return (np.linalg.norm(hands[:, :, None] - home.handles[:, :3], axis=-1) < _GRASP).any(-1)


def in_bedroom(home: Home, poses: Tensor) -> np.ndarray:
    """(T,) bool: which side of the doorway the pelvis is on."""
    return poses[:, 0].numpy() > (home.rooms[0, 3] + home.rooms[1, 0]) / 2


def seen_before(home: Home, camera: Camera, poses: Tensor, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """The share of the view at each of the frames `ends` that was in plain sight at `starts`, of the same shape."""
    size = 8
    depth = render_depth(home, camera, size, poses).flatten(1)
    origins, axes = camera.extrinsics(poses)
    points = (pixel_rays(camera.lens, size).view(-1, 3) * depth[..., None]) @ axes.mT + origins[:, None]
    local = (points[ends] - origins[starts][..., None, :]) @ axes[starts]
    where = camera.lens.project(local)
    x, y = ((where + 0.5) * size).long().clamp(0, size - 1).unbind(-1)
    # Neither behind something, nor so far off that it must be much enlarged.
    plain = local.norm(dim=-1) < torch.minimum(1.4 * depth[starts].gather(-1, y * size + x), 2.2 * depth[ends])
    return (plain & (where.abs() < 0.5).all(-1)).float().mean(-1).numpy()
