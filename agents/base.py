"""What every agent shares: seeding, following a plan to its end, and SB3's interface."""

import inspect
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from lwm_gym.core.torch_defaults import torch_defaults

with torch_defaults():  # modules make their constant tensors as they are imported
    from lwm_gym.core.errors import check_count
    from lwm_gym.core.records import Iterate
    from lwm_gym.envs.actions import check_actions
    from lwm_gym.envs.lookahead import Lookahead, Outlook
    from lwm_gym.envs.observations import MAX_DEADLINE, Observation, check_observation
    from lwm_gym.envs.unwrapping import unwrap


class _Remainder(NamedTuple):
    """The rest of a plan, and the goal and time that it continues from."""

    actions: np.ndarray
    goal_image: np.ndarray
    frames_left: int
    age: int  # steps since it was planned


class Agent(ABC):
    """A subclass writes `plan`.

    It is called again when its actions run out, the goal or the episode changes, or `replan_every` steps have passed.
    """

    oracle = False
    """Whether it plans with the hidden room."""
    trained_on: frozenset[str] = frozenset()
    """The recordings that its own models or examples come from, which an evaluation must avoid."""
    iterates: Sequence[Iterate] = ()
    """What its last search would have returned after each iteration."""
    unused_plan: np.ndarray | None = None
    """While replanning, the actions (steps, A) that were left, to start warm from."""

    def __init_subclass__(cls, **settings: Any) -> None:
        """An agent is built and plans under torch's default settings, whatever its caller's are."""
        super().__init_subclass__(**settings)
        for name in ("__init__", "plan"):
            if inspect.isfunction(method := vars(cls).get(name)):
                setattr(cls, name, torch_defaults(grad=True)(method))

    def __init__(self, env: gym.Env[Any, Any], seed: int | None = None, *, replan_every: int | None = None) -> None:
        if replan_every is not None:
            check_count("replan_every", replan_every, 1, MAX_DEADLINE)
        real = unwrap(env, as_is=True)
        self.env = env
        self.replan_every = replan_every
        self.action_mode = real.action_mode
        self._space = real.observation_space
        self._frames_per_step = real.dynamics.lifting.frames
        self._action_size = real.action_space.shape[0]
        self.rng = np.random.default_rng()
        self.reset(seed)

    @abstractmethod
    def plan(self, observation: Observation) -> np.ndarray:
        """One or more env actions, (steps, A)."""

    def notice(self, observation: Observation) -> None:  # noqa: B027 (most agents remember nothing)
        """Called in place of `plan` at the steps that follow a plan, for an agent that remembers what it sees."""

    def draw_seed(self) -> int:
        """A seed for a rollout's noise, from this agent's stream."""
        return int(self.rng.integers(2**62))

    def reset(self, seed: int | None = None) -> None:
        """Forget all plans and observations, and zero `model_calls`. Without a seed, the random stream carries on."""
        if seed is not None:
            self.rng = np.random.default_rng([seed, 1])  # unlike the stream of an env with the same seed
        self.model_calls = 0
        self._remainders: dict[int, _Remainder] = {}
        self._outlooks: dict[int, dict[Lookahead, Outlook]] = {}
        self._row = 0  # the env of a vector env that is being acted for

    def act(self, observation: Observation) -> np.ndarray:
        """The next env action, (A,) float32; or (N, A) for a vector env's batch of observations."""
        if np.ndim(observation["frames_left"] if isinstance(observation, Mapping) else 0) < 2:
            return self._next(observation, row=0)
        rows = [{key: value[row] for key, value in observation.items()} for row in range(len(observation["image"]))]
        idle = np.zeros(self._action_size, np.float32)  # for an env that is about to reset itself, which ignores it
        return np.stack([self._next(one, row) if one["frames_left"][0] else idle for row, one in enumerate(rows)])

    def predict(
        self, observation: Observation, state: Any = None, episode_start: Any = None, deterministic: bool = False
    ) -> tuple[np.ndarray, None]:
        """As in Stable-Baselines3, for one observation or a batch. The seed, not `deterministic`, makes it repeat."""
        for row in np.flatnonzero(episode_start if episode_start is not None else []).tolist():
            self._remainders.pop(row, None)
            self._outlooks.pop(row, None)
        return self.act(observation), None

    def remember(self, lookahead: Lookahead, observation: Observation) -> Outlook:
        """`lookahead`'s outlook, with all that this agent has had it observe in the episode."""
        outlooks = self._outlooks.setdefault(self._row, {})
        outlooks[lookahead] = lookahead.observe(observation, outlooks.get(lookahead))
        return outlooks[lookahead]

    @torch_defaults(grad=True)
    def _next(self, observation: Observation, row: int) -> np.ndarray:
        check_observation(observation, self._space)
        self._row = row
        goal = observation["goal_image"]
        frames_left = int(observation["frames_left"][0])
        if frames_left == 0:
            raise ValueError("this observation ends its episode, so there is nothing to plan; reset the env")
        rest = self._remainders.pop(row, None)
        if rest and not (rest.frames_left == frames_left and np.array_equal(rest.goal_image, goal)):
            rest = None
        if rest and rest.age != self.replan_every:
            self.notice(observation)
            actions = rest.actions
            age = rest.age
        else:
            self.unused_plan = rest.actions if rest else None
            actions = self._checked(self.plan(observation))
            age = 0
        if len(actions) > 1:
            self._remainders[row] = _Remainder(actions[1:], goal.copy(), frames_left - self._frames_per_step, age + 1)
        return actions[0].copy()

    def _checked(self, plan: np.ndarray) -> np.ndarray:
        shape = np.shape(plan)
        size = self._action_size
        if len(shape) != 2 or shape[0] < 1 or shape[1] != size:
            raise ValueError(f"{type(self).__name__}.plan must return shape (steps, {size}), got {shape}")
        return check_actions(plan, shape, self.action_mode).numpy()
