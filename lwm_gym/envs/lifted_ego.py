"""`LiftedEgo-v0`."""

import inspect
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any, ClassVar

import gymnasium as gym
import numpy as np
import torch
from numpy.typing import ArrayLike

from ..core.devices import Runtime
from ..core.errors import check_choice, check_count, unknown
from ..core.protocols import Cost, Fidelity, Lifting, WorldModel
from ..core.records import Context, Task
from ..loading.registry import load_cost, load_policy, load_world_model
from ..policy.model import Policy
from ..policy.recast import for_camera
from ..tasks.pictures import picture_task
from ..tasks.sources import TaskShape, load_tasks
from ..viz.panel import Shot, draw_panels
from ..world_models.simulator import Simulator
from .actions import ACTION_MODES, JointLifting, check_actions
from .dynamics import Dynamics, choose_fidelity, fork_noise
from .observations import MAX_DEADLINE, Observation, observation_space
from .progress import Outcome, Progress

MAX_TASK_FRAMES = 4096


class LiftedEgoEnv(gym.Env[Observation, np.ndarray]):
    """Reach the poses behind a series of goal images, inside a frozen first-person world model.

    Actions are `Box(-1, 1)`. In "waypoint" mode they are four image points (pelvis, head, right hand, left hand),
    which a policy turns into 8 frames of motion. In "joint" mode they are one frame's pelvis step in metres and 45
    angles in units of π.

    Observations hold the recent frames and poses, the goal image and `frames_left`, and never the goal pose.

    The reward is the drop in cost to the goal image (`reward="image"`), or in MJE (`reward="pose"`). The step that
    reaches a goal's deadline is rewarded and reported against that goal, and observes the next. The episode terminates
    at the last deadline. docs/env.md describes every argument.
    """

    metadata: ClassVar[dict[str, Any]] = {"render_modes": ["rgb_array", "rgb_array_list"], "render_fps": 4}  # type: ignore[misc]
    observation_space: gym.spaces.Dict  # type: ignore[assignment]
    action_space: gym.spaces.Box
    pending: Outcome | None = None
    """The next step's outcome, between `predict_together` and `step`."""

    def __init__(
        self,
        action_mode: str = "waypoint",
        world_model: str | Path | WorldModel = "peva-mini",
        policy: str | Path | Lifting = "policy-mini",
        cost: str | Cost = "rotation",
        tasks: str | Path | None = None,
        goals: int = 3,
        goal_horizon: int = 8,
        goal_deadline: int | None = None,
        reward: str = "image",
        fidelity: Fidelity | None = None,
        device: str = "auto",
        render_mode: str | None = None,
        precision: str = "auto",
        compile: bool = False,
        memory_gb: float | None = None,
        **mistyped: Any,
    ) -> None:
        for name in mistyped:
            raise unknown("setting", name, list(inspect.signature(LiftedEgoEnv).parameters)[:-1])
        check_choice("action_mode", action_mode, ACTION_MODES)
        check_choice("reward", reward, ("image", "pose"))
        if render_mode is not None:
            check_choice("render_mode", render_mode, self.metadata["render_modes"])
        if fidelity == "fast":
            raise ValueError("fidelity='fast' skips frames, so it is for imagine(); use 'standard' or 'reference'")
        deadline = goal_horizon if goal_deadline is None else goal_deadline
        check_count("goal_horizon", goal_horizon, 1, MAX_DEADLINE // 2)
        check_count("goal_deadline", deadline, 1, MAX_DEADLINE // 2)
        check_count("goals", goals, 1, MAX_TASK_FRAMES // goal_horizon)
        self.action_mode, self.reward, self.render_mode = action_mode, reward, render_mode
        self.runtime = runtime = Runtime.choose(device, precision, compile, memory_gb)
        self.device = runtime.device
        model, self.policy = load_world_model(world_model, runtime), load_policy(policy, runtime)
        lifting, fidelity = self.make_lifting(action_mode, model), choose_fidelity(fidelity, model, "standard")
        self.dynamics = Dynamics(model, lifting, load_cost(cost, model.camera, self.device), fidelity, runtime)
        self.deadline = math.ceil(deadline / self.dynamics.lifting.frames) * self.dynamics.lifting.frames

        frames = max(2, model.context_frames, self.policy.context_frames)
        self.task_shape = shape = TaskShape(model.camera, model.image_size, frames, goals, goal_horizon)
        self.tasks = load_tasks(tasks, shape)
        self.observation_space = observation_space(model.image_size, frames)
        self.action_space = self.dynamics.action_space()
        self._progress: Progress | None = None
        self._unrendered: list[Shot] = []

    def make_lifting(self, action_mode: str, model: WorldModel, frames: int | None = None) -> Lifting:
        """The lifting for an action mode, each action lasting `frames`."""
        check_choice("action_mode", action_mode, ACTION_MODES)
        if frames is not None:
            check_count("frames_per_step", frames, 1, MAX_DEADLINE)
        if action_mode == "joint":
            return JointLifting(frames or 1)
        if frames not in (None, self.policy.frames):
            raise ValueError(f"a waypoint action lasts {self.policy.frames} frames, not {frames}; step more than once")
        return for_camera(self.policy, model.camera) if isinstance(self.policy, Policy) else self.policy

    @property
    def progress(self) -> Progress:
        """The episode's state. To go back, assign a `copy.copy` of it that was taken earlier."""
        if self._progress is None:
            raise gym.error.ResetNeeded("no episode has begun; call reset() first")
        return self._progress

    @progress.setter
    def progress(self, progress: Progress) -> None:
        self._progress = progress

    @property
    def task(self) -> Task:
        """The episode's reference motion. It holds the goal poses, so it is for evaluation, not for agents."""
        return self.progress.task

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        """`options` may hold "task", a number in the task source or a `Task`; or else "image" and "goal_image"."""
        super().reset(seed=seed)
        self._progress = Progress(self._choose_task(options or {}), self.dynamics, self.deadline, self.device)
        self._unrendered, self.pending = [self.progress.shot], None
        return self.progress.observation(), self.progress.info()

    def _choose_task(self, options: dict[str, Any]) -> Task:
        for key in options.keys() - {"task", "image", "goal_image"}:
            raise unknown("reset option", key, ["task", "image", "goal_image"])
        if options.keys() <= {"task"}:
            chosen = options.get("task")
            return chosen if isinstance(chosen, Task) else self.tasks.sample(self.np_random, chosen)
        if options.keys() != {"image", "goal_image"}:
            raise ValueError("to start from your own pictures, pass both 'image' and 'goal_image', and no 'task'")
        if self.reward == "pose" or isinstance(self.dynamics.world_model, Simulator):
            raise ValueError("pictures come with no goal pose and no room; use reward='image' and a learned model")
        return picture_task(options["image"], options["goal_image"], self.task_shape)

    def step(self, action: ArrayLike) -> tuple[Observation, float, bool, bool, dict[str, Any]]:
        if self.pending is None:
            predict_together([self], [action])
        outcome, self.pending = self.pending, None
        assert outcome is not None
        rewards, info = self.progress.advance(outcome)
        if self.render_mode == "rgb_array_list":
            self._unrendered.append(self.progress.shot)
        return self.progress.observation(), rewards[self.reward], self.progress.frames_left == 0, False, info

    def render(self) -> np.ndarray | list[np.ndarray] | None:  # type: ignore[override]
        """The newest frame's panel; or for "rgb_array_list", those of all frames since the last call or reset."""
        if self.render_mode == "rgb_array_list":
            shots, self._unrendered = self._unrendered, []
            return [panel for shot in shots for panel in draw_panels(shot)]
        return draw_panels(self.progress.shot, first=-1)[0] if self.render_mode else None


def predict_together(envs: Sequence[LiftedEgoEnv], actions: Sequence[ArrayLike]) -> None:
    """Run the models once for `envs`, which share their settings. Each env's next `step` takes its own outcome."""
    first = envs[0]
    if any(env.progress.frames_left == 0 for env in envs):
        raise gym.error.ResetNeeded("the episode has ended; call reset() first")
    checked = torch.stack([check_actions(action, first.action_space.shape, first.action_mode) for action in actions])
    noise = [generator for env in envs for generator in fork_noise(env.np_random, stream=0, rows=1)]
    start = Context.join([env.progress.context for env in envs])
    context, frames, joint_actions = first.dynamics.step(start, checked.to(first.device), noise)
    costs = first.dynamics.costs(context.images[:, -1], torch.stack([env.progress.goal_image for env in envs]))
    drawable = first.action_mode == "waypoint" and isinstance(first.policy, Policy)
    for row, env in enumerate(envs):
        own, waypoints = context.rows(slice(row, row + 1)), checked[row].view(4, -1) if drawable else None
        env.pending = Outcome(own, frames[row], joint_actions[row], float(costs[row]), waypoints)
