"""The 15 upper-body Xsens segments. Metres; x forward, y left, z up; identity rotations give a T-pose."""

import torch

SEGMENTS = (
    "Pelvis", "L5", "L3", "T12", "T8", "Neck", "Head",
    "R_Shoulder", "R_UpperArm", "R_Forearm", "R_Hand",
    "L_Shoulder", "L_UpperArm", "L_Forearm", "L_Hand",
)  # fmt: skip
PARENTS = (-1, 0, 1, 2, 3, 4, 5, 4, 7, 8, 9, 4, 11, 12, 13)
ROOTED_PARENTS = (0, *PARENTS[1:])  # with the pelvis as its own, so that all can be looked up
JOINTS = len(SEGMENTS)
PELVIS = 0
CHEST = 4
HEAD = 6
RIGHT_HAND = 10
LEFT_HAND = 14
LEAVES = [PELVIS, HEAD, RIGHT_HAND, LEFT_HAND]
INTERMEDIATE = [joint for joint in range(JOINTS) if joint not in LEAVES]
MIRRORED = [*range(7), *range(11, 15), *range(7, 11)]

POSE_DIM = 3 + 3 * JOINTS
FPS = 4
LEG_LENGTH = 0.8864  # hip to ankle

_TRUNK = [
    (0.0, 0.0, 0.0),
    (-0.00011913, 0.0, 0.10651),
    (0.00021639, 0.0, 0.10562),
    (0.0, 0.0, 0.095423),
    (0.0, 0.0, 0.095423),
    (0.0, 0.0, 0.13356),
    (0.0006487, 0.0, 0.087248),
]
_RIGHT_ARM = [(0.0, -0.029223, 0.074656), (0.0, -0.14086, 0.0), (0.0, -0.29541, 0.0), (0.000044812, -0.24263, 0.0)]
DEFAULT_OFFSETS = torch.tensor(_TRUNK + _RIGHT_ARM + [(x, -y, z) for x, y, z in _RIGHT_ARM])
"""(15, 3): each joint's position in its parent's frame."""
