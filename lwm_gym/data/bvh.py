"""Retargets BVH motion to the default Xsens skeleton.

Orientations come from bone directions and the hip and shoulder lines, so the rig's rest pose does not matter.
Distances are scaled by leg length, so its unit does not either.
"""

from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal

import numpy as np
import pybvh
import roma
import torch
from torch import Tensor
from torch.nn.functional import normalize

from ..body.poses import pack, rotate, unpack
from ..body.skeleton import DEFAULT_OFFSETS, FPS, LEG_LENGTH
from .rigs import Rig, find_rig

UpAxis = Literal["auto", "y", "z"]
MAX_FILE_BYTES = 512 * 2**20

_TO_Z_UP = {"y": torch.tensor([[0.0, 0, 1], [1, 0, 0], [0, 1, 0]]), "z": torch.eye(3)}
_SPINE_SHARES = (DEFAULT_OFFSETS[[0, 1, 2, 3, 4, 7], 2].cumsum(0) / DEFAULT_OFFSETS[[1, 2, 3, 4, 7], 2].sum()).numpy()


@dataclass(frozen=True)
class Motion:
    """Poses (T, 48) at `fps`, z up, over a floor at z = 0."""

    poses: Tensor
    fps: float

    def resample(self, phase: float = 0.0, speed: float = 1.0) -> Tensor:
        """(T', 48) at 4 frames a second, starting `phase` of a frame in and played at `speed`."""
        last = len(self.poses) - 1
        step = speed * self.fps / FPS
        times = torch.from_numpy(np.arange(phase * step, last + 1e-3, step)).float()
        before = times.long().clamp(max=last)
        share = (times - before)[:, None]
        (x0, r0), (x1, r1) = unpack(self.poses[before]), unpack(self.poses[(before + 1).clamp(max=last)])
        turn = roma.rotvec_to_rotmat(roma.rotmat_to_rotvec(r0.mT @ r1) * share[..., None])
        return pack(x0.lerp(x1, share), r0 @ turn)


def read_bvh(path: Path, up: UpAxis = "auto") -> Motion:
    """Raises ValueError, naming the file, if it cannot be read or is not a human rig."""
    scratch = TemporaryDirectory()
    plain = Path(scratch.name, "motion.bvh")  # pybvh wants a lower-case suffix, and no byte-order mark
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise ValueError(f"it is over the limit of {MAX_FILE_BYTES >> 20} MiB; split the take")
        plain.write_text(path.read_text("utf-8-sig", "replace"))
        return _retarget(pybvh.read_bvh_file(plain, world_up="+y"), up)
    except (OSError, ValueError, IndexError, RecursionError) as error:
        raise ValueError(f"cannot import {path}: {str(error).replace(str(plain), path.name)}") from error
    finally:
        scratch.cleanup()


def _retarget(bvh: pybvh.Bvh, up: UpAxis) -> Motion:
    joints = [node for node in bvh.nodes if not node.is_end_site()]
    index = {id(node): joint for joint, node in enumerate(joints)}
    parents = [index.get(id(node.parent), -1) for node in joints]
    rig = find_rig(bvh.joint_names, parents)
    if bvh.frame_count < 2 or not 1 <= bvh.fps <= 10_000:
        raise ValueError(f"it has {bvh.frame_count} frames at {bvh.fps:g} fps; check 'Frames' and 'Frame Time'")
    points = torch.tensor(bvh.joint_positions(), dtype=torch.float32)
    turns = torch.tensor(bvh.to_rotmat()[1], dtype=torch.float32)
    if not np.any(bvh.joint_angles[0, 1:].round(3)) and np.any(bvh.joint_angles[1, 1:].round(3)):
        points, turns = points[1:], turns[1:]  # an exporter's calibration pose, not motion
    rest = torch.from_numpy(np.array([node.offset for node in joints], np.float32))
    for joint, parent in enumerate(parents[1:], 1):
        turns[:, joint] = turns[:, parent] @ turns[:, joint]
        rest[joint] += rest[parent]
    points *= LEG_LENGTH / points[0, rig.legs[0]].diff(dim=0).norm(dim=-1).sum()
    if not points.isfinite().all():
        raise ValueError("it has values that are not numbers, or legs of no length; export it again")
    upright = _TO_Z_UP[_find_up(points, rig) if up == "auto" else up]
    points, turns = points @ upright.T, upright @ turns
    points[..., 2] += 0.04 - points[..., 2].amin(1).quantile(0.1)  # the lowest joint is a toe, just off the floor
    hips = points[:, [leg[0] for leg in rig.legs]]
    return Motion(pack(hips.mean(1), _orient(points, turns, rest, rig, parents[rig.head])), bvh.fps)


def _find_up(points: Tensor, rig: Rig) -> str:
    """The axis along which the body stands, or, for crawling and lying, the one whose zero is the floor."""
    standing = normalize(points[:, rig.head] - points[:, [leg[2] for leg in rig.legs]].mean(1), dim=-1).mean(0)
    grounded = points.amin(1).abs().quantile(0.8, dim=0) < 0.25
    for evidence in (grounded & (standing > 0), standing > 0.7):
        if evidence[1] != evidence[2]:
            return "y" if evidence[1] else "z"
    raise ValueError("it is unclear which axis points up; pass --up y or --up z")


def _frame(y: Tensor, z: Tensor, keep: Literal["y", "z"]) -> Tensor:
    """Rotations (..., 3, 3) with the `keep` axis as given, and the other as near as possible."""
    x = normalize(torch.linalg.cross(y, z), dim=-1)
    y = normalize(y if keep == "y" else torch.linalg.cross(z, x), dim=-1)
    return torch.stack([x, y, torch.linalg.cross(x, y)], -1)


def _local_mean(turn: Tensor, direction: Tensor) -> Tensor:
    """The mean of world `direction`s (T, 3) in the frame of a joint with world rotations `turn` (T, 3, 3)."""
    return rotate(turn.mT, direction).mean(0)


def _nearest_axis(direction: Tensor) -> Tensor:
    return torch.eye(3)[direction.abs().argmax()] * direction.sign()


def _deviation(frame: Tensor, bone: Tensor) -> Tensor:
    """How `bone` (T, ..., 3) strays from its usual place in `frame`. The usual place is only the rig's habit."""
    local = rotate(frame.mT, bone)
    return rotate(frame, local - local.median(0).values)


def _orient(points: Tensor, turns: Tensor, rest: Tensor, rig: Rig, neck: int) -> Tensor:
    """Joint positions (T, J, 3), world rotations (T, J, 3, 3) and rest positions (J, 3) -> (T, 15, 3, 3)."""
    hips, shoulders = points[:, [leg[0] for leg in rig.legs]], points[:, [arm[0] for arm in rig.arms]]
    hip_line, shoulder_line = (normalize(pair[:, 1] - pair[:, 0], dim=-1) for pair in (hips, shoulders))

    # Rigs have different numbers of spine joints, so cut the curve through them in Xsens's proportions.
    curve = torch.stack([hips.mean(1), *points[:, rig.spine].unbind(1), shoulders.mean(1)], 1)
    lengths = np.r_[0, curve.diff(dim=1).norm(dim=-1).mean(0).cumsum(0).numpy()]
    weights = np.stack([np.interp(_SPINE_SHARES * lengths[-1], lengths, row) for row in np.eye(len(lengths))], 1)
    bones = normalize((torch.from_numpy(weights).float() @ curve).diff(dim=1), dim=-1)
    straight = _frame(hip_line + shoulder_line, curve[:, -1] - curve[:, 0], "z")[:, None]
    twist = hip_line[:, None].lerp(shoulder_line[:, None], torch.linspace(0, 1, 5)[:, None])
    trunk = _frame(twist, straight[..., 2] + _deviation(straight, bones), "z")
    chest = trunk[:, -1]

    # No bone crosses the head. A rest pose that stands upright shows its sideways axis; failing that, the head is
    # taken to face as the chest does on average.
    head_turn, head_up = turns[:, rig.head], _nearest_axis(rest[rig.head] - rest[neck])
    stands = normalize(rest[rig.head] - rest[[leg[2] for leg in rig.legs]].mean(0), dim=0) @ head_up > 0.95
    rest_left = _nearest_axis(rest[rig.arms[1][0]] - rest[rig.arms[0][0]])
    head_left = rest_left if stands and rest_left @ head_up == 0 else _local_mean(head_turn, shoulder_line)
    head = head_turn @ _frame(head_left, head_up, "z")
    neck_bone = chest[..., 2] + _deviation(chest, normalize(points[:, rig.head] - points[:, neck], dim=-1))
    segments = [*trunk.unbind(1), _frame(chest[..., 1] + head[..., 1], neck_bone, "z"), head]

    for side, arm in zip((-1.0, 1.0), rig.arms, strict=True):
        collar = 0.17 * side * chest[..., 1] + _deviation(chest, points[:, arm[0]] - curve[:, -2])
        upper, lower = normalize(points[:, arm].diff(dim=1), dim=-1).unbind(1)
        # The elbow's hinge fixes the twist. Averaging it in each joint's frame survives moments with a straight arm.
        hinge = -side * torch.linalg.cross(upper, lower) + 1e-4 * chest[..., 2]
        upper_arm, forearm = (
            _frame(side * bone, turns[:, joint] @ _local_mean(turns[:, joint], hinge), "y")
            for joint, bone in zip(arm, (upper, lower), strict=False)
        )
        hand = turns[:, arm[2]] @ roma.special_procrustes((turns[:, arm[2]].mT @ forearm).mean(0))
        segments += [_frame(side * collar, chest[..., 2], "y"), upper_arm, forearm, hand]
    return torch.stack(segments, 1)
