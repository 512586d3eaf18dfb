"""Floors, ceilings, walls and furniture stop the body, which slides along them.

The body is a set of probes: balls along the spine and at the camera, and an upright column for the legs. Arms have
none, so that hands may touch things. A solid counts as its bounding box. Contact shifts the body and never turns it.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..body.camera import Camera
from ..body.kinematics import forward_kinematics
from ..body.poses import unpack
from ..body.skeleton import DEFAULT_OFFSETS, HEAD
from ..core.kernels import exact
from .solids import FLOOR_COVERING, Home

RADIUS = 0.09
"""Metres that the probes keep from every solid."""
_STRIDE = RADIUS / 2  # the most that a probe moves between checks, so that it cannot get inside anything
_SLACK = 1e-4  # metres of overlap that count as none; float32's rounding is far below it
_BATCH = 4  # checks that share one list of the nearest pairs
_ROUNDS = 8  # of pushing out, before a body counts as wedged
_STILL = 1e-5  # metres a frame; a body that moves less is not checked, so standing still never wedges it

_Box = tuple[float, float, float, float, float, float]  # the lower corner, then the upper
_Pair = tuple[_Box, int, float]


class Slide(NamedTuple):
    """What a home does to N motions of T frames."""

    shifts: np.ndarray  # (N, T, 3) metres from the unhindered poses, in the home's frame
    contacts: np.ndarray  # (N, T) bool
    wedged: np.ndarray  # (N, T) bool: the first frame whose posture fits nowhere near; later frames are not worked out


def slide(homes: Sequence[Home], camera: Camera, poses: Tensor, offsets: Tensor) -> Slide:
    """For the unhindered motions `poses` (N, T + 1, 48), in the home's frame, of bodies with `offsets` (N or 1, 15, 3).

    There is a home for each row, or one for all. A body that starts too near a solid may stay as near, and one that
    starts inside it is free to leave.
    """
    pelvis, rotations = unpack(poses.detach())
    joints = forward_kinematics(pelvis, rotations, offsets[:, None])
    spine = joints[..., : HEAD + 1, :]
    eye = camera.on_head(joints, rotations)[0]
    # The first probe stands for the legs.
    probes = torch.cat([pelvis[..., None, :], spine, eye[..., None, :]], -2).cpu().double().numpy()
    shape = (len(poses), poses.shape[1] - 1)
    result = Slide(np.zeros((*shape, 3)), np.zeros(shape, bool), np.zeros(shape, bool))
    lengths = np.linalg.norm(np.diff(probes, axis=1), axis=-1).max(-1)
    size = len(poses) // len(homes)
    for first, home in zip(range(0, len(poses), size), homes, strict=True):
        _slide(home.solids, probes, lengths, first, first + size, *result)
    result.shifts[~result.contacts.cumsum(1).astype(bool)] = 0  # exactly, until something is touched
    return result


def is_unhindered(home: Home, camera: Camera, poses: Tensor) -> bool:
    """Whether nothing would stop a body of the default size from following `poses` (T, 48)."""
    return not slide([home], camera, poses[None], DEFAULT_OFFSETS[None]).contacts.any()


@exact
def _gap(box: _Box, x: float, y: float, z: float, legs: bool) -> tuple[float, float, float, float]:
    """The vector from `box` to the probe at (x, y, z), and its length. `legs` reach from there to the floor."""
    if legs and (box[5] <= FLOOR_COVERING or box[2] > z):
        return 0.0, 0.0, 0.0, math.inf
    x -= min(max(x, box[0]), box[3])
    y -= min(max(y, box[1]), box[4])
    z = 0.0 if legs else z - min(max(z, box[2]), box[5])
    return x, y, z, math.sqrt(x * x + y * y + z * z)


@exact
def _box(boxes: np.ndarray, b: int) -> _Box:
    """As a tuple, because Numba counts the references to a row, which takes longer than the geometry."""
    f = np.float64
    return f(boxes[b, 0]), f(boxes[b, 1]), f(boxes[b, 2]), f(boxes[b, 3]), f(boxes[b, 4]), f(boxes[b, 5])


@exact
def _find_pairs(boxes: np.ndarray, probes: np.ndarray, reach: float) -> list[_Pair]:
    """Each box and probe (P, 3) within `reach` of each other, and the metres that they must keep apart."""
    pairs = []
    for b in range(len(boxes)):
        for p in range(len(probes)):
            gap = _gap(_box(boxes, b), probes[p, 0], probes[p, 1], probes[p, 2], p == 0)[3]
            if gap < reach:
                pairs.append((_box(boxes, b), p, RADIUS if gap > RADIUS - 2 * _SLACK else gap))
    return pairs


@exact
def _within(pairs: list[_Pair], probes: np.ndarray, reach: float) -> list[_Pair]:
    return [
        (box, p, margin)
        for box, p, margin in pairs
        if _gap(box, probes[p, 0], probes[p, 1], probes[p, 2], p == 0)[3] < reach
    ]


@exact
def _move(probes: np.ndarray, x: float, y: float, z: float) -> None:
    for p in range(len(probes)):
        probes[p, 0] += x
        probes[p, 1] += y
        probes[p, 2] += z


@exact
def _push_out(pairs: list[_Pair], probes: np.ndarray) -> int:
    """Move `probes` (P, 3) as one until all `pairs` are apart. Returns the rounds of pushing that it took."""
    for rounds in range(_ROUNDS):
        clear = True
        for box, p, margin in pairs:
            x, y, z, gap = _gap(box, probes[p, 0], probes[p, 1], probes[p, 2], p == 0)
            if gap < margin - _SLACK:
                if gap == 0:
                    return _ROUNDS
                clear = False
                push = margin / gap - 1
                _move(probes, push * x, push * y, push * z)
        if clear:
            return rounds
    return _ROUNDS


@exact
def _slide(
    boxes: np.ndarray,
    path: np.ndarray,
    lengths: np.ndarray,
    first: int,
    end: int,
    shifts: np.ndarray,
    contacts: np.ndarray,
    wedged: np.ndarray,
) -> None:
    """Fill some rows of a `Slide` for probes that would follow `path` (N, T + 1, P, 3), by `lengths` (N, T) at most."""
    for row in range(first, end):
        probes = path[row, 0].copy()
        for frame in range(lengths.shape[1]):
            # A probe has its own motion, and the push that another one gets.
            pairs = _find_pairs(boxes, probes, 2 * (lengths[row, frame] + RADIUS))
            checks = math.ceil((lengths[row, frame] - _STILL) / _STRIDE)
            near = pairs
            for check in range(checks):
                for p in range(len(probes)):
                    for axis in range(3):
                        probes[p, axis] += (path[row, frame + 1, p, axis] - path[row, frame, p, axis]) / checks
                if check % _BATCH == 0:
                    near = _within(pairs, probes, 2 * (_BATCH * _STRIDE + RADIUS))
                rounds = _push_out(near, probes)
                contacts[row, frame] |= rounds > 0
                wedged[row, frame] |= rounds == _ROUNDS
            if wedged[row, frame]:
                break
            for axis in range(3):
                shifts[row, frame, axis] = probes[0, axis] - path[row, frame + 1, 0, axis]
