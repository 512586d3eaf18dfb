"""What happens between a body and a home. Poses are (T, 48), in the home's frame."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..body.camera import Camera, pixel_rays
from ..body.kinematics import joint_positions
from ..body.skeleton import CHEST, DEFAULT_OFFSETS, HEAD, LEFT_HAND, PELVIS, RIGHT_HAND
from ..core.kernels import kernel
from .placement import leg_points
from .render import render_depth
from .solids import Home, clearances

_BODY_RADIUS = 0.08  # metres
_GRASP = 0.12  # metres from the wrist to a thing that is in reach
_SPACING = 0.1  # metres between checks along the way, which is less than a wall's thickness
_VIEW_SIZE = 8  # pixels across
IN_SIGHT = 0.25
"""The share of a goal's view that must show in another view, for the goal to be in sight from there."""


class CoarseViews(NamedTuple):
    """What T cameras see at P pixels each. Metres, in the home's frame."""

    origins: Tensor  # (T, 3)
    axes: Tensor  # (T, 3, 3)
    depth: Tensor  # (T, P)
    points: Tensor  # (T, P, 3)


class Sight(NamedTuple):
    """Shares of what a later view shows, as seen from an earlier one."""

    in_view: float
    unhidden: float  # in view or not, nothing stands in the way


def collides(homes: Sequence[Home | None], poses: Tensor) -> np.ndarray:
    """(N,) bool, for `poses` (N, T, 48), each row in its home if it has one. Hands may touch things.

    Whether the head, trunk or legs meet a wall or furniture, at a frame or between two.
    """
    joints = joint_positions(poses)
    points = torch.cat([joints[..., [HEAD, CHEST, PELVIS], :], leg_points(joints)], -2).numpy()
    pairs = zip(homes, points, strict=True)
    return np.array([home is not None and _meets(home.boxes, home.rooms, path) for home, path in pairs])


@kernel
def _meets(boxes: np.ndarray, rooms: np.ndarray, path: np.ndarray) -> bool:
    """For points along `path` (T, P, 3). One that starts a frame with room for all its move is not followed."""
    for frame in range(len(path) - 1):
        room = clearances(boxes, rooms, path[frame])
        for p in range(len(room)):
            move = path[frame + 1, p] - path[frame, p]
            length = np.sqrt(move[0] ** 2 + move[1] ** 2 + move[2] ** 2)
            if room[p] - length < _BODY_RADIUS:
                checks = 2 + int(length / _SPACING)
                way = np.empty((checks, 3), np.float32)
                for check, axis in np.ndindex(checks, 3):
                    way[check, axis] = path[frame, p, axis] + move[axis] * check / (checks - 1)
                for gap in clearances(boxes, rooms, way):
                    if gap < _BODY_RADIUS:
                        return True
    return False


def reaching_hands(home: Home, poses: Tensor) -> np.ndarray:
    """(T, 2) bool: whether the right and the left hand are at a thing."""
    hands = joint_positions(poses)[:, [RIGHT_HAND, LEFT_HAND]].numpy()
    return (np.linalg.norm(hands[:, :, None] - home.handles[:, :3], axis=-1) < _GRASP).any(-1)


def in_bedroom(home: Home, poses: Tensor) -> np.ndarray:
    """(T,) bool: which side of the doorway the pelvis is on."""
    return poses[:, 0].numpy() > home.divide


def coarse_views(home: Home, camera: Camera, poses: Tensor, offsets: Tensor = DEFAULT_OFFSETS) -> CoarseViews:
    """The surfaces that `poses` look at."""
    depth = render_depth(home, camera, _VIEW_SIZE, poses, offsets).flatten(1)
    origins, axes = camera.extrinsics(poses, offsets)
    points = (pixel_rays(camera.lens, _VIEW_SIZE).view(-1, 3) * depth[..., None]) @ axes.mT + origins[:, None]
    return CoarseViews(origins, axes, depth, points)


def sight(home: Home, camera: Camera, views: CoarseViews, earlier: int = 0) -> Sight:
    """How much of the view after number `earlier` shows from that one, however small."""
    origin = views.origins[earlier]
    rays = views.points[earlier + 1] - origin
    local = rays @ views.axes[earlier]
    framed = (camera.lens.project(local).abs() < 0.5).all(-1) & camera.lens.in_range(local)
    unhidden = home.free_range(origin.numpy(), rays.numpy()) > 1 - _SPACING / rays.norm(dim=-1).numpy()
    return Sight(float((unhidden & framed.numpy()).mean()), float(unhidden.mean()))


def seen_before(home: Home, camera: Camera, poses: Tensor, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """The share of the view at each of the frames `ends` that was in plain sight at `starts`, of the same shape."""
    size = _VIEW_SIZE
    views = coarse_views(home, camera, poses)
    depth = views.depth
    local = (views.points[ends] - views.origins[starts][..., None, :]) @ views.axes[starts]
    where = camera.lens.project(local)
    x, y = ((where + 0.5) * size).long().clamp(0, size - 1).unbind(-1)
    # Neither behind something, nor so far off that it must be much enlarged.
    plain = local.norm(dim=-1) < torch.minimum(1.4 * depth[starts].gather(-1, y * size + x), 2.2 * depth[ends])
    return (plain & (where.abs() < 0.5).all(-1)).float().mean(-1).numpy()
