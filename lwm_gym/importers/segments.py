"""Xsens segments, as rigid transforms (T, 15, 4, 4) from each segment's frame to a world's."""

import numpy as np
import torch
from scipy.spatial.transform import Rotation
from torch import Tensor

from ..body.poses import pack
from ..body.skeleton import PARENTS


def transforms(wxyz: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """Quaternions (..., 4) and positions (..., 3) -> (..., 4, 4)."""
    if not (np.isfinite(wxyz).all() and np.isfinite(positions).all()):
        raise ValueError("some of its poses are NaN or infinite")
    matrices = np.tile(np.eye(4), (*positions.shape[:-1], 1, 1))
    turns = Rotation.from_quat(wxyz.reshape(-1, 4), scalar_first=True).as_matrix()
    matrices[..., :3, :3] = turns.reshape(*wxyz.shape[:-1], 3, 3)
    matrices[..., :3, 3] = positions
    return matrices


def to_poses(segments: np.ndarray) -> Tensor:
    """(T, 15, 4, 4) -> (T, 48)."""
    return pack(torch.from_numpy(segments[:, 0, :3, 3]), torch.from_numpy(segments[..., :3, :3])).float()


def measure_bones(segments: np.ndarray) -> Tensor:
    """(T, 15, 4, 4) -> (15, 3): each joint's usual place in its parent's frame."""
    local = np.linalg.solve(segments[:, [0, *PARENTS[1:]]], segments[..., 3:])
    return torch.from_numpy(np.median(local[..., :3, 0], 0)).float()
