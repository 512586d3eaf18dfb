"""The paper's policy ablations, each as changes to the one policy class's settings."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from .study import Study

_IMAGE = {"goal": "image", "goal_masking": 0.5, "waypoint_masking": 0.0}
VARIANTS: dict[str, tuple[str, dict[str, Any]]] = {
    "base": ("Base, after NoMaD", _IMAGE | {"architecture": "nomad", "pose_input": "none"}),
    "architecture": ("+ architecture", _IMAGE | {"pose_input": "none"}),
    "pose-context": ("+ pose context", _IMAGE),
    "waypoints": ("+ waypoints, with the goal masked half the time", {"goal_masking": 0.5, "waypoint_masking": 0.0}),
    "unmasked": ("+ no masking", {"waypoint_masking": 0.0}),
    "masked": ("+ waypoint masking", {}),
    "waypoints-3d": ("3-D waypoints, with masking", {"goal": "waypoints-3d"}),
    "goal-pose": ("Motion, given the goal pose", _IMAGE | {"goal": "pose"}),
    "regression": ("The goal pose, from the goal image", _IMAGE | {"output": "goal-pose", "goal_masking": 0.0}),
}


def trained(study: Study, variant: str, more_data: Sequence[Path] = ()) -> Path:
    """The checkpoint folder of `variant`, which is trained if it is not there yet."""
    name = variant + "-everywhere" * bool(more_data)
    return study.train(name, study.policy_config(**VARIANTS[variant][1]), more_data)
