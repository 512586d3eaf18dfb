"""A Gymnasium environment around a frozen first-person world model. Importing this registers `LiftedEgo-v0`."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

import gymnasium

from .core import forks  # noqa: F401 (notes which process this is, before any fork)
from .core.startup import collector_paused

if TYPE_CHECKING:
    from .envs.actions import joint_action, waypoint_action
    from .envs.goal_env import GoalEnv
    from .envs.imagined import imagine
    from .envs.lifted_ego import LiftedEgoEnv
    from .envs.lookahead import Lookahead
    from .envs.recording import RecordEpisodes
    from .envs.vector import LiftedEgoVectorEnv
    from .evaluation.checks import check_agent, check_world_model
    from .objectives.base import Objective
    from .planning.scoring import Scorer
    from .policy.lifting import Lifting
    from .world_models.base import WorldModel

_MODULES = {
    "GoalEnv": "envs.goal_env",
    "LiftedEgoEnv": "envs.lifted_ego",
    "LiftedEgoVectorEnv": "envs.vector",
    "Lifting": "policy.lifting",
    "Lookahead": "envs.lookahead",
    "Objective": "objectives.base",
    "RecordEpisodes": "envs.recording",
    "Scorer": "planning.scoring",
    "WorldModel": "world_models.base",
    "check_agent": "evaluation.checks",
    "check_world_model": "evaluation.checks",
    "imagine": "envs.imagined",
    "joint_action": "envs.actions",
    "waypoint_action": "envs.actions",
}
__all__ = [
    "GoalEnv",
    "LiftedEgoEnv",
    "LiftedEgoVectorEnv",
    "Lifting",
    "Lookahead",
    "Objective",
    "RecordEpisodes",
    "Scorer",
    "WorldModel",
    "check_agent",
    "check_world_model",
    "imagine",
    "joint_action",
    "waypoint_action",
]

gymnasium.register("LiftedEgo-v0", entry_point="lwm_gym:LiftedEgoEnv", vector_entry_point="lwm_gym:LiftedEgoVectorEnv")


def __getattr__(name: str) -> Any:
    """Imports on first use, so that registering the env does not wait for torch."""
    if name not in _MODULES:
        raise AttributeError(f"module 'lwm_gym' has no attribute {name!r}; it has {', '.join(__all__)}")
    with collector_paused():
        from .core.torch_defaults import torch_defaults

        with torch_defaults():  # modules make their constant tensors as they are imported
            return getattr(import_module(f".{_MODULES[name]}", __name__), name)
