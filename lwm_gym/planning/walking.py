"""Follows a route in one or more motions of the head policy. Poses are in the episode frame."""

import math

import numpy as np
import torch
from torch import Tensor

from ..body.kinematics import head_frame
from ..body.poses import yaw_matrix
from ..body.skeleton import FPS
from ..core.records import Context
from ..policy.model import Policy
from ..policy.motions import move_head

_PACE = 1.5  # metres a second, unless the deadline asks for more
_LOOK_AHEAD = 0.8  # metres along the route, to the place that the head faces on the way
_STRAIGHT = 0.7  # metres; a shorter route has nothing to go round


def walk(
    policy: Policy,
    context: Context,
    route: np.ndarray,
    place: Tensor,
    axes: Tensor,
    most_motions: int,
    pace: float = _PACE,
) -> Tensor:
    """(motions × T, 48): along `route` (L, 2), to end with the head joint at `place` (3,) with `axes` (3, 3)."""
    distances = np.append(0, np.linalg.norm(np.diff(route, axis=0), axis=1).cumsum())
    length = distances[-1]
    motions = min(most_motions, max(1, math.ceil(length / (pace * policy.frames / FPS))))

    def along(metres: float | np.ndarray) -> Tensor:
        return place.new_tensor(np.stack([np.interp(metres, distances, values) for values in route.T], -1))

    height = torch.maximum(place[2], head_frame(context.path[0, -1], context.offsets[0])[2])
    paths = []
    for motion in range(1, motions + 1):
        covered = length * motion / motions
        if motion < motions:
            forward, left = along(covered + _LOOK_AHEAD) - along(covered - _LOOK_AHEAD / 4)
            target = (torch.cat([along(covered), height[None]]), yaw_matrix(torch.atan2(left, forward)))
        else:
            target = (place, axes)
        path = move_head(policy, context, target[0][None], target[1][None])
        if length > _STRAIGHT:
            # The policy walks straight, so the route's bends are added to it, which leaves both ends as they are.
            metres = np.linspace(covered - length / motions, covered, policy.frames + 1)
            points = along(metres)
            shares = torch.linspace(0, 1, len(metres)).to(path)[:, None]
            start = context.odometry[0, :2]
            path[0, :, :2] = (points + (start - points[0]).lerp(path[0, -1, :2] - points[-1], shares))[1:]
        paths.append(path[0])
        context = context.advance(path, context.images)
    return torch.cat(paths)
