"""A Gymnasium environment around a frozen first-person world model. Importing this registers `LiftedEgo-v0`."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

import gymnasium

if TYPE_CHECKING:
    from .envs.actions import joint_action, waypoint_action
    from .envs.imagined import imagine
    from .envs.lifted_ego import LiftedEgoEnv
    from .envs.recording import RecordEpisodes

__all__ = ["LiftedEgoEnv", "RecordEpisodes", "imagine", "joint_action", "waypoint_action"]
_MODULES = dict(zip(__all__, ["lifted_ego", "recording", "imagined", "actions", "actions"], strict=True))

gymnasium.register("LiftedEgo-v0", entry_point="lwm_gym.envs.lifted_ego:LiftedEgoEnv")


def __getattr__(name: str) -> Any:
    """Imports on first use, so that registering the env does not wait for torch."""
    if name not in _MODULES:
        raise AttributeError(f"module 'lwm_gym' has no attribute {name!r}; it has {', '.join(__all__)}")
    return getattr(import_module(f".envs.{_MODULES[name]}", __name__), name)
