"""`LiftedEgo-v0`."""

import inspect
import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import gymnasium as gym
import numpy as np
from numpy.typing import ArrayLike

from ..body.camera import Camera
from ..core.devices import Runtime
from ..core.errors import check_choice, check_count, check_keywords, unknown
from ..core.images import MAX_IMAGE_SIZE
from ..core.protocols import Fidelity
from ..core.records import Task
from ..core.startup import collector_paused
from ..core.torch_defaults import torch_defaults
from ..loading.parts import CostLike, PolicyLike, WorldModelLike, load_cost, load_policy, load_world_model
from ..objectives.base import NoCost
from ..policy.lifting import JointLifting, Lifting
from ..tasks.choice import HomesLike, TasksLike, choose_span, footage_size, load_tasks
from ..tasks.shape import TaskShape
from ..viz.shot import Shot
from ..world_models.base import WorldModel
from ..world_models.simulator import Simulator
from .actions import ACTION_MODES, check_actions
from .dynamics import Dynamics, choose_fidelity
from .episode_state import EpisodeState
from .episodes import Rules
from .observations import MAX_DEADLINE, Observation, observation_space
from .together import reset_together, step_together

if TYPE_CHECKING:
    from .window import Window

FPS = 4  # the frames in a second of an episode
MAX_HISTORY = 128  # frames
_LEAST_IMAGE_SIZE = 32
MAX_TASK_FRAMES = 4096
_OPTIONS = ("task", "image", "goal_image", "fov", "calibration", "fisheye", "lens")


class LiftedEgoEnv(gym.Env[Observation, np.ndarray]):
    """Reach the poses behind a series of goal images, inside a frozen first-person world model.

    Actions are `Box(-1, 1)`. In "waypoint" mode they are four image points (pelvis, head, right hand, left hand),
    which a policy turns into 8 frames of motion. In "joint" mode they are one frame's pelvis step in metres and 45
    angles in units of π.

    Observations hold the recent frames and poses, the goal image and `frames_left`, and never the goal pose.

    The reward is the drop in cost to the goal image (`reward="image"`), or in MJE and gaze (`reward="pose"`). The
    step that reaches a goal's deadline is rewarded and reported against that goal, and observes the next. The episode
    terminates at the last deadline. In the suite "tour", meeting a goal ends it early. docs/env.md has every argument.
    """

    metadata = {"render_modes": ["human", "rgb_array", "rgb_array_list"], "render_fps": FPS}  # noqa: RUF012
    observation_space: gym.spaces.Dict  # type: ignore[assignment]
    action_space: gym.spaces.Box
    model_calls = 0
    """The candidates that planners have rolled out for this env."""

    @collector_paused()
    @torch_defaults()
    def __init__(
        self,
        action_mode: str = "waypoint",
        world_model: WorldModelLike = "peva-mini",
        policy: PolicyLike = "policy-mini",
        cost: CostLike | None = None,
        tasks: TasksLike = None,
        goals: int | None = None,
        goal_horizon: int | None = None,
        goal_deadline: int | None = None,
        reward: str = "image",
        fidelity: Fidelity | None = None,
        device: str = "auto",
        render_mode: str | None = None,
        precision: str = "auto",
        compile: bool = False,
        memory_gb: float | None = None,
        image_size: int | None = None,
        history: int = 0,
        split: str | None = None,
        homes: HomesLike = "unseen",
        constrained: bool | None = None,
        planning_model: WorldModelLike | None = None,
        **mistyped: Any,
    ) -> None:
        check_keywords("LiftedEgoEnv.__init__", mistyped, SETTINGS)
        check_choice("action_mode", action_mode, ACTION_MODES)
        check_choice("reward", reward, ("image", "pose"))
        if render_mode is not None:
            check_choice("render_mode", render_mode, self.metadata["render_modes"])
        if fidelity == "fast":
            raise ValueError("fidelity='fast' skips frames, so it is for imagine(); use 'standard' or 'reference'")
        if constrained is not None and not isinstance(constrained, bool):
            raise ValueError(f"constrained must be True, False, or None for the model's own, got {constrained!r}")
        goals, goal_horizon = choose_span(tasks, goals, goal_horizon)
        deadline = goal_horizon if goal_deadline is None else goal_deadline
        check_count("goal_horizon", goal_horizon, 1, MAX_DEADLINE // 2)
        check_count("goal_deadline", deadline, 1, MAX_DEADLINE // 2)
        check_count("goals", goals, 1, MAX_TASK_FRAMES // goal_horizon)
        check_count("history", history, 0, MAX_HISTORY)
        self.action_mode = action_mode
        self.reward = reward
        self.render_mode = render_mode
        self.runtime = runtime = Runtime.choose(device, precision, compile, memory_gb)
        self.device = runtime.device
        self._constrained = constrained
        planner = None if planning_model is None else self.load_model(planning_model)
        if planner is not None and world_model == "sim":  # which can draw whatever that model was trained on
            world_model = Simulator(planner.image_size, planner.camera)
        model = self.load_model(world_model)
        model = _drawing_at(model.at_size(footage_size(tasks) or model.image_size), image_size)
        self._planning_model = planner
        self.policy = load_policy(policy, model.camera, runtime)
        lifting = self.make_lifting(action_mode)
        objective = load_cost("rotation" if cost is None else cost, model.camera, runtime)
        self.dynamics = Dynamics(model, lifting, objective, choose_fidelity(fidelity, model, "standard"), runtime)
        self._has_cost = reward == "image" or cost is not None
        self.deadline = math.ceil(deadline / lifting.frames) * lifting.frames

        context_frames = max(2, model.context_frames, self.planning_model.context_frames, self.policy.context_frames)
        self.task_shape = TaskShape(model.camera, model.image_size, context_frames, goals, goal_horizon, history)
        self.tasks = load_tasks(tasks, self.task_shape, split, homes, model.takes)
        self.observation_space = observation_space(model.image_size, self.task_shape.frames_shown)
        self.action_space = self.dynamics.action_space()
        self._episode_state: EpisodeState | None = None
        self._unrendered: list[Shot] = []
        self._watchers: tuple[list[EpisodeState], ...] = ()
        self.window = _make_window() if render_mode == "human" else None
        # Recorders take one "rgb_array" a step, however many frames the step lasts.
        self.metadata = self.metadata | {"render_fps": FPS / lifting.frames if render_mode == "rgb_array" else FPS}

    @torch_defaults()
    def load_model(self, world_model: WorldModelLike) -> WorldModel:
        """A world model on this env's device, and as `constrained` as the env was told to be."""
        model = load_world_model(world_model, self.runtime)
        return model if self._constrained is None else model.with_constraints(self._constrained)

    @property
    def planning_model(self) -> WorldModel:
        """What agents look ahead in, unless they name a model. By default it is the one that steps the env."""
        return (
            self.dynamics.world_model if self._planning_model is None else self._planning_model.with_camera(self.camera)
        )

    @torch_defaults()
    def make_lifting(self, action_mode: str, frames: int | None = None) -> Lifting:
        """The lifting for an action mode, each action lasting `frames`."""
        check_choice("action_mode", action_mode, ACTION_MODES)
        if frames is not None:
            check_count("frames_per_step", frames, 1, MAX_DEADLINE)
        if action_mode == "joint":
            return JointLifting(frames or 1)
        if frames not in (None, self.policy.frames):
            raise ValueError(f"a waypoint action lasts {self.policy.frames} frames, not {frames}; step more than once")
        return self.policy

    @property
    def episode_state(self) -> EpisodeState:
        """The episode's state. To go back, assign one that was taken earlier."""
        if self._episode_state is None:
            raise gym.error.ResetNeeded("no episode has begun; call reset() first")
        return self._episode_state

    @episode_state.setter
    def episode_state(self, episode_state: EpisodeState) -> None:
        """The episode under way. It holds the goal poses, so it is not for agents."""
        self._episode_state = episode_state

    @property
    def task(self) -> Task:
        """The episode's reference motion. It holds the goal poses, so it is for evaluation, not for agents."""
        return self.episode_state.task

    @torch_defaults()
    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        """`options` may hold "task", a number in the task source or a `Task`; or else pictures, and their lens."""
        with collector_paused():  # the first loads the kernels
            reset_together([self], [seed], [options or {}])
        return self.episode_state.observation(), self.episode_state.step_info()

    @contextmanager
    def watch(self) -> Iterator[list[EpisodeState]]:
        """Yields a list that gains the `episode_state` after each reset and step, however many a wrapper makes."""
        seen: list[EpisodeState] = []
        others = self._watchers
        self._watchers = (*others, seen)
        try:
            yield seen
        finally:
            self._watchers = others

    def publish(self, episode_state: EpisodeState) -> None:
        """Take the state, and hand its frames to whatever shows them."""
        self._episode_state = episode_state
        if self.render_mode == "rgb_array_list" and episode_state.frames_elapsed == 0:
            self._unrendered = []
        for seen in self._watchers:
            seen.append(episode_state)
        if self.render_mode == "rgb_array_list":
            self._unrendered.append(episode_state.shot)
        if self.window is not None:
            self.window.show(_draw(episode_state.shot))

    @property
    def is_watched(self) -> bool:
        """Whether anything shows every frame of a step."""
        return bool(self._watchers) or self.render_mode in ("human", "rgb_array_list")

    def rules_for(self, dynamics: Dynamics) -> Rules:
        """Of its episodes under `dynamics`."""
        stepping = dynamics if self._has_cost else replace(dynamics, objective=NoCost())
        return Rules(stepping, self.deadline, self.task_shape.frames_shown, self.reward)

    def look_through(self, dynamics: Dynamics) -> None:
        """Take the `dynamics` of an episode's camera."""
        if dynamics is not self.dynamics:
            self.dynamics = dynamics
            self.policy = dynamics.lifting if self.action_mode == "waypoint" else self.policy.with_camera(self.camera)

    @property
    def camera(self) -> Camera:
        """What the frames are seen through. Footage and pictures bring their own, if the world model takes it."""
        return self.dynamics.world_model.camera

    def choose_task(self, options: dict[str, Any]) -> Task | int | None:
        """The task, or its number in the source; or None for a random one."""
        for key in options.keys() - set(_OPTIONS):
            raise unknown("reset option", key, _OPTIONS)
        if options.keys() <= {"task"}:
            chosen = options.get("task")
            if not isinstance(chosen, Task):
                return chosen
            if (size := chosen.images.shape[-1]) != self.task_shape.image_size:
                raise ValueError(f"this task's pictures are {size} px across; make the env with image_size={size}")
            return chosen
        if "task" in options or not options.keys() >= {"image", "goal_image"}:
            raise ValueError("to start from your own pictures, pass both 'image' and 'goal_image', and no 'task'")
        if self.reward == "pose" or self.dynamics.world_model.oracle:
            raise ValueError("pictures come with no goal pose and no room; use reward='image' and a learned model")
        from ..tasks.pictures import picture_task  # here, because its readers are slow to import

        return picture_task(self.task_shape, self.dynamics.world_model.takes, **options)

    @torch_defaults()
    def step(self, action: ArrayLike) -> tuple[Observation, float, bool, bool, dict[str, Any]]:
        """Take one action: 8 frames in waypoint mode, and one in joint mode."""
        step_together([self], check_actions(action, self.action_space.shape, self.action_mode, self.device)[None])
        state = self.episode_state
        return (
            state.observation(),
            float(state.batch.report.rewards[0]),
            state.frames_left == 0,
            False,
            state.step_info(),
        )

    @torch_defaults()
    def render(self) -> np.ndarray | list[np.ndarray] | None:  # type: ignore[override]
        """The newest frame's panel; or for "rgb_array_list", those of all frames since the last call or reset."""
        if self.render_mode == "rgb_array_list":
            shots = self._unrendered
            self._unrendered = []
            return [panel for shot in shots for panel in _draw(shot)]
        return _draw(self.episode_state.shot, first=-1)[0] if self.render_mode == "rgb_array" else None

    def close(self) -> None:
        """Close the window, if there is one."""
        if self.window is not None:
            self.window.close()


SETTINGS = tuple(inspect.signature(LiftedEgoEnv).parameters)[:-1]
"""The names of the env's arguments."""


def _draw(shot: Shot, first: int = 0) -> list[np.ndarray]:
    from ..viz.panel import draw_panels  # here, so that an env that draws nothing starts sooner

    return draw_panels(shot, first=first)


def _make_window() -> "Window":
    from .window import Window  # here, because pygame is optional

    return Window(FPS)


def _drawing_at(model: WorldModel, image_size: int | None) -> WorldModel:
    """`model` as an env needs it: with pictures, and those `image_size` across unless that is None."""
    if not model.has_decoder:
        raise ValueError(
            f"{type(model).__name__} has no `decode`, so it cannot make an env's observations; give it to a planner, "
            "as in CEMAgent(env, world_model=..., cost='latent')"
        )
    if image_size is None or image_size == model.image_size:
        return model
    check_count("image_size", image_size, _LEAST_IMAGE_SIZE, MAX_IMAGE_SIZE)
    resized = model.at_size(int(image_size))
    if resized.image_size != image_size:
        raise ValueError(
            f"this world model draws only at {model.image_size} px; leave image_size out, or use 'peva-mini', "
            "'reproject' or 'sim'"
        )
    return resized
