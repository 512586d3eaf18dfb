"""What a step or a reset tells of N episodes, and the `info` that is made of it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from torch import Tensor

from ..core.batched import Batched
from ..core.records import Task

MJE_KEYS = ("leaf_mje", "intermediate_mje", "mje")
_CAMERA_KEYS = ("camera_error", "camera_angle")
Columns = dict[str, tuple[np.ndarray, np.ndarray]]
"""Each key of `info`, with its values (N, ...) and which rows have one (N,)."""


@dataclass(frozen=True)
class Report(Batched):
    """On the CPU. Errors are NaN where a goal has no pose."""

    rewards: Tensor  # (N,) float64
    goals: Tensor  # (N,) their numbers
    costs: Tensor  # (N,)
    walked: Tensor  # (N,) metres
    errors: Tensor  # (N, 4) the three MJEs in metres, and gaze in radians
    initial_errors: Tensor  # (N, 4)
    camera_errors: Tensor  # (N, 2, 2) now and at first: metres and radians; NaN unless only the camera was recorded
    successes: Tensor  # (N,) bool
    joint_actions: Tensor  # (N, T, 48) metres and radians
    contacts: Tensor  # (N,) bool
    collisions: Tensor  # (N,) bool

    def columns(self, tasks: Sequence[Task], has_cost: bool) -> Columns:
        """Fresh arrays. A key that no row has is left out."""
        every = np.ones(len(tasks), bool)
        errors = np.stack([self.errors.numpy(), self.initial_errors.numpy()], 1).astype(float)
        cameras = self.camera_errors.numpy().astype(float)
        posed = np.isfinite(errors[:, 0, 0])
        has_body = np.array([task.has_body for task in tasks])
        columns = {
            "task": (np.array([task.name for task in tasks], object), every),
            "goal": (self.goals.numpy().copy(), every),
            "cost": (self.costs.numpy().astype(float), every & has_cost),
            "walked": (self.walked.numpy().astype(float), every),
            "is_success": (self.successes.numpy().copy(), posed),
            "joint_actions": (self.joint_actions.numpy().copy(), every),
            "contact": (self.contacts.numpy().copy(), every),
            "collision": (self.collisions.numpy().copy(), np.array([task.home is not None for task in tasks])),
        }
        for keys, values, rows in (((*MJE_KEYS, "gaze_error"), errors, has_body), (_CAMERA_KEYS, cameras, ~has_body)):
            for moment, prefix in enumerate(("", "initial_")):
                columns |= {prefix + key: (values[:, moment, i], posed & rows) for i, key in enumerate(keys)}
        return {key: column for key, column in columns.items() if column[1].any()}


def one_info(columns: Columns, row: int) -> dict[str, Any]:
    """A single env's `info`, with Python's own numbers."""
    return {
        key: values.item(row) if values.ndim == 1 else values[row] for key, (values, has) in columns.items() if has[row]
    }


def vector_info(columns: Columns, rows: np.ndarray) -> dict[str, Any]:
    """A vector env's `info` about `rows` (N,) bool, with Gymnasium's masks. The other rows are zero."""
    info = {}
    for key, (values, has) in columns.items():
        if (mask := has & rows).any():
            info[key] = values
            info[f"_{key}"] = mask
            if not mask.all():
                values[~mask] = None if values.dtype == object else 0
    return info
