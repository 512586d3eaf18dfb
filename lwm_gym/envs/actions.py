"""The two action spaces. Both are Box(-1, 1); joint angles are in units of π radians."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from ..body.skeleton import POSE_DIM
from ..body.waypoints import MASKED, NAMES
from ..policy.lifting import JOINT_UNITS

ACTION_MODES = ("waypoint", "joint")

Point = Sequence[float] | None


def waypoint_action(
    pelvis: Point = None, head: Point = None, right_hand: Point = None, left_hand: Point = None
) -> np.ndarray:
    """An (8,) action from (x right, y down) points, the image's edges at ±0.5. Points left out are masked."""
    points = [(MASKED, MASKED) if point is None else point for point in (pelvis, head, right_hand, left_hand)]
    for name, point in zip(NAMES, points, strict=True):
        if np.shape(point) != (2,) or not (np.abs(point) <= 1).all():
            raise ValueError(f"{name} must be (x, y) with the image's edges at ±0.5, not pixels; got {point!r}")
    return np.array(points, np.float32).ravel()


def joint_action(metres_and_radians: ArrayLike) -> np.ndarray:
    """Env actions (..., 48) from 3 translation values in metres, then 45 angles in radians."""
    values = np.asarray(metres_and_radians)
    if values.shape[-1:] != (POSE_DIM,):
        raise ValueError(f"joint actions have shape (..., {POSE_DIM}), got {values.shape}")
    return (values / JOINT_UNITS).astype(np.float32)


def check_actions(actions: ArrayLike, shape: tuple[int, ...], mode: str, device: torch.device | None = None) -> Tensor:
    """A clipped float32 copy of `actions`, which must be finite and of this shape; on `device`, or else the CPU."""
    if isinstance(actions, Tensor) and actions.device == device and actions.shape == shape and actions.isfinite().all():
        return actions.detach().clamp(-1, 1).float()
    on_host = actions.detach().cpu().double() if isinstance(actions, Tensor) else actions
    try:
        values = np.asarray(on_host).astype(np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{mode} actions must be an array of numbers of shape {shape}: {error}") from error
    if values.shape != shape:
        raise ValueError(
            f"{mode} actions have shape {shape}, got {values.shape}; "
            "action_mode='waypoint' takes 8 values per action and action_mode='joint' takes 48"
        )
    if not np.isfinite(values).all():
        where = np.argwhere(~np.isfinite(values))[0].tolist()
        raise ValueError(f"the action is NaN or infinite at index {where}; use finite values from -1 to 1")
    return torch.from_numpy(values.clip(-1, 1).astype(np.float32, order="C")).to(device)
