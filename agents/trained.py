"""A saved Stable-Baselines3 model as an agent."""

import pickle
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np

from lwm_gym.core.errors import check_choice, needs_extra
from lwm_gym.envs.observations import Observation
from lwm_gym.envs.unwrapping import unwrap

from .base import Agent


class SB3Agent(Agent):
    """Acts deterministically. SB3's files can hold code, so load only ones that you trust.

    A model that was trained behind `VecNormalize` needs `vec_normalize`: the file that `VecNormalize.save` wrote, or
    "raw" if only rewards were normalised.
    """

    def __init__(
        self,
        env: gym.Env[Any, Any],
        seed: int | None = None,
        *,
        path: str | Path = "",
        algorithm: str = "PPO",
        vec_normalize: str | Path = "",
    ) -> None:
        super().__init__(env, seed)
        check_choice("algorithm", algorithm, ("A2C", "DDPG", "PPO", "SAC", "TD3"))
        if not (file := Path(path).expanduser()).is_file():
            raise FileNotFoundError(
                f"there is no file at path={str(path)!r}; name the .zip that the model's save wrote"
            )
        with needs_extra("sb3"):
            import stable_baselines3

        load = getattr(stable_baselines3, algorithm).load
        self.model = load(file, device=unwrap(env).device, custom_objects={"buffer_size": 1})
        if self.model.action_space.shape != (self._action_size,):
            raise ValueError(f"{path} was not trained with action_mode={self.action_mode!r}; use the other mode")
        space = self.model.observation_space
        if not _is_part(space, self._space):
            raise ValueError(
                f"{path} was trained on other observations than this env's; make the env with the image_size and "
                "history that it was trained with, or call the model's predict behind the same wrappers"
            )
        self._normalizer = None if vec_normalize in ("", "raw") else _load_normalizer(vec_normalize, space)
        float_images = any(box.dtype != self._space[key].dtype for key, box in space.items())
        if self._normalizer is None and (float_images or (not vec_normalize and _saw_normalized(self.model))):
            raise ValueError(
                f"{path} was trained behind VecNormalize, whose statistics it does not hold; pass vec_normalize= the "
                "file that VecNormalize.save wrote, or vec_normalize='raw' if only rewards were normalised"
            )

    def plan(self, observation: Observation) -> np.ndarray:
        """The model's one action, (1, A)."""
        if self._normalizer is not None:
            spaces = self._normalizer.observation_space.items()
            laid_out = {key: _in_layout(observation[key], box.shape) for key, box in spaces}
            observation = self._normalizer.normalize_obs(laid_out)
        known = {key: observation[key] for key in self.model.observation_space}  # it may predate some keys
        return self.model.predict(known, deterministic=True)[0][None]


def _is_part(part: gym.Space[Any], whole: gym.spaces.Dict) -> bool:
    """Whether `whole` has each of `part`'s keys, with the same shape but for the place of the channels."""
    return isinstance(part, gym.spaces.Dict) and all(
        key in whole.spaces and sorted(box.shape or ()) == sorted(whole[key].shape or ()) for key, box in part.items()
    )


def _in_layout(value: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Images go channels first for a `VecNormalize` that was outside `VecTransposeImage`."""
    return value if value.shape == shape else value.transpose(2, 0, 1)


def _load_normalizer(path: str | Path, space: gym.spaces.Dict) -> Any:
    """The `VecNormalize` of a model with these observations. Its own `load` would want a `VecEnv` to wrap."""
    from stable_baselines3.common.vec_env import VecNormalize

    remedy = "name the file that VecNormalize.save wrote when this model was trained"
    if not (file := Path(path).expanduser()).is_file():
        raise FileNotFoundError(f"there is no file at vec_normalize={str(path)!r}; {remedy}")
    try:
        normalizer = pickle.loads(file.read_bytes())
    except (pickle.UnpicklingError, EOFError, ValueError, LookupError, ImportError) as error:
        raise ValueError(f"{path} cannot be read ({error}); {remedy}") from error
    if not isinstance(normalizer, VecNormalize) or not _is_part(normalizer.observation_space, space):
        raise ValueError(f"{path} holds no statistics of this model's observations; {remedy}")
    return normalizer


def _saw_normalized(model: Any) -> bool:
    """Whether `model` may have learned from normalised observations. SB3 saves no flag for that, only traces."""
    from stable_baselines3.common.on_policy_algorithm import OnPolicyAlgorithm

    original = model._last_original_obs
    if isinstance(model, OnPolicyAlgorithm):
        return original is not None  # it is kept only behind VecNormalize
    if original is None or model._last_obs is None:
        return False
    # Off-policy, the original is the step before; but behind VecNormalize it is the same step, with the same images.
    changed = [key for key, value in model._last_obs.items() if not np.array_equal(value, original[key])]
    return bool(changed) and all(original[key].dtype != np.uint8 for key in changed)
