"""Finds room in a home for a recorded motion."""

import numpy as np
import torch
from torch import Tensor

from ..body.kinematics import joint_positions
from ..body.poses import euler_to_matrix, transform
from ..body.skeleton import HEAD, LEAVES, PELVIS
from .solids import Home

Placement = tuple[float, float, float]
"""A motion is turned by the third value (radians) about the vertical, then shifted by the first two (metres)."""

_PROBES = [*LEAVES, 4, 8, 9, 12, 13]  # the leaves, chest, shoulders and elbows


def place(poses: Tensor, placement: Placement) -> Tensor:
    """Poses (T, 48) over a floor at z = 0 -> the same motion in the home's frame."""
    x, y, yaw = placement
    return transform(poses, poses.new_tensor([x, y, 0, 0, 0, yaw]))


def leg_points(joints: Tensor) -> Tensor:
    """Joints (..., 15, 3) -> (..., 2, 3): points under the pelvis that stand for the legs, which the skeleton lacks."""
    return joints[..., PELVIS, None, :] * joints.new_tensor([[1, 1, 0.6], [1, 1, 0.2]])


def _probes(poses: Tensor) -> tuple[np.ndarray, np.ndarray]:
    """Points (T, 11, 3) that stand for the body, legs included, and the metres (11,) that each needs around it."""
    joints = joint_positions(poses)
    margins = [0.3 if joint == HEAD else 0.2 if joint == PELVIS else 0.15 for joint in _PROBES] + [0.2, 0.2]
    return torch.cat([joints[:, _PROBES], leg_points(joints)], 1).numpy(), np.array(margins)


def _clear(home: Home, points: np.ndarray, margins: np.ndarray) -> bool:
    # Midpoints too: a run covers a metre between frames, enough to pass through a wall unnoticed.
    parts = (points[:: max(1, len(points) // 3)], points, (points[1:] + points[:-1]) / 2)
    return all((home.clearance(part) >= margins).all() for part in parts)


def find_placement(home: Home, poses: Tensor, rng: np.random.Generator, tries: int = 400) -> Placement | None:
    """A random placement at which the motion (T, 48) is clear, or None."""
    points, margins = _probes(poses)
    middle = (points.min((0, 1)) + points.max((0, 1))) / 2 * [1, 1, 0]
    draws = rng.uniform([0, 0, -np.pi], [*home.rooms[-1, 3:5], np.pi], (tries, 3))
    turns = euler_to_matrix(torch.from_numpy(draws * [0, 0, 1])).numpy()
    shifts = draws * [1, 1, 0] - turns @ middle
    # Most tries fail, so screen them all at once on three pelvis positions.
    path = points[[0, len(points) // 2, -1], 0] @ turns.transpose(0, 2, 1) + shifts[:, None]
    for i in np.flatnonzero((home.clearance(path.astype(np.float32)) >= margins[0]).all(1)):
        if _clear(home, (points @ turns[i].T + shifts[i]).astype(np.float32), margins + 1e-3):
            x, y, yaw = (round(float(value), 4) for value in (*shifts[i, :2], draws[i, 2]))
            return x, y, yaw
    return None
