"""Completes a body from its camera's motion: upright, with hanging arms, and facing the way it has been looking."""

import math

import numpy as np
import roma
import torch
from scipy.signal import lfilter
from torch import Tensor

from ...body.camera import Camera, Lens, quarter_rolls
from ...body.kinematics import forward_kinematics
from ...body.poses import STANDING, pack, rotate, unpack, yaw_matrix
from ...body.skeleton import HEAD, JOINTS

_SHARES = torch.tensor([0.0, 0.05, 0.1, 0.17, 0.25, 0.55, 1.0] + [0.0] * (JOINTS - HEAD - 1))  # of the head's turn
_FOLLOWING = 0.5  # the share of the head's lead that the body makes up in a frame


def mount_camera(lens: Lens, axes: Tensor) -> Camera:
    """For a camera with `axes` (T, 3, 3) in a world with z up. One that was held on its side is mounted on its side."""
    quarters = quarter_rolls(axes[:, 2].mean(0))
    return Camera(lens, angles=(quarters * math.pi / 2, *Camera().angles[1:]))


def complete_body(camera: Camera, origins: Tensor, axes: Tensor) -> Tensor:
    """(T, 48): poses whose `camera` has exactly these `origins` (T, 3) and `axes` (T, 3, 3), but for one shift.

    The shift puts the first pelvis over the origin, at a standing height. No pose depends on a later frame, or it
    would tell an agent where the camera went next.
    """
    heads = axes @ camera.mount(axes).T
    facing = np.unwrap(torch.atan2(heads[:, 1, 0] - heads[:, 0, 1], heads[:, 0, 0] + heads[:, 1, 1]).numpy())
    followed = facing[0] + lfilter([_FOLLOWING], [1, _FOLLOWING - 1], facing - facing[0])
    headings = yaw_matrix(torch.from_numpy(followed).to(axes))
    turns = roma.rotmat_to_rotvec(headings.mT @ heads)
    bends = roma.rotvec_to_rotmat(_SHARES[:, None].to(axes) * turns[:, None])
    rotations = headings[:, None] @ bends @ unpack(STANDING.to(axes))[1]
    joints = forward_kinematics(torch.zeros_like(origins), rotations)
    pelvis = origins - rotate(heads, axes.new_tensor(camera.position)) - joints[:, HEAD]
    return pack(pelvis - pelvis[0] + STANDING[:3], rotations).float()
