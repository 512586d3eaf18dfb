"""Finds the `LiftedEgoEnv` behind wrappers."""

from typing import Any

import gymnasium as gym
from gymnasium import vector

from ..body.camera import Camera
from .lifted_ego import LiftedEgoEnv

_TRANSLATORS = (gym.ObservationWrapper, gym.ActionWrapper, vector.VectorObservationWrapper, vector.VectorActionWrapper)
_HARMLESS = (gym.wrappers.ClipAction, gym.wrappers.vector.ClipAction)


def unwrap(env: Any, as_is: bool = False) -> LiftedEgoEnv:
    """For a vector env, its first. `as_is` refuses wrappers that change observations or actions, as planners must."""
    while not isinstance(env, LiftedEgoEnv):
        inner = env.envs[0] if hasattr(env, "envs") and not hasattr(env, "env") else getattr(env, "env", None)
        if inner is None:
            raise TypeError(f"expected an env from gym.make('LiftedEgo-v0'), got {type(env).__name__}")
        reshapes = isinstance(env, gym.Wrapper) and env.observation_space != inner.observation_space
        if as_is and (reshapes or isinstance(env, _TRANSLATORS)) and not isinstance(env, _HARMLESS):
            raise ValueError(
                f"{type(env).__name__} changes the observations or actions that planning relies on; "
                "plan and step on the env inside it"
            )
        env = inner
    return env


def camera_of(env: Any) -> Camera:
    """What its episode is seen through. A planner has one camera, so all of a vector env's must be the same."""
    cameras = {unwrap(one).camera for one in getattr(getattr(env, "unwrapped", env), "envs", [env])}
    if len(cameras) > 1:
        raise ValueError("these envs' tasks have several cameras, and a planner has one; give each env its own agent")
    return cameras.pop()
