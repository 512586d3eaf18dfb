"""`LiftedEgo-v0`."""

import math
from pathlib import Path
from typing import Any, ClassVar

import gymnasium as gym
import numpy as np
import torch
from numpy.typing import ArrayLike

from ..body.kinematics import mje
from ..body.poses import integrate
from ..core.devices import choose_device
from ..core.errors import check_choice, check_count, unknown
from ..core.protocols import Cost, Fidelity, Lifting, WorldModel
from ..core.records import Context, Task
from ..data.tasks import TaskShape, load_tasks
from ..models.registry import load_cost, load_policy, load_world_model
from ..sim.events import collides
from ..sim.homes import make_home
from ..viz.panel import Shot, draw_panels
from .actions import ACTION_MODES, JointLifting, check_actions
from .dynamics import Dynamics, fork_generator
from .observations import MAX_DEADLINE, Observation, observation_space, observe

MAX_TASK_FRAMES = 4096
MJE_KEYS = ("leaf_mje", "intermediate_mje", "mje")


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

    metadata: ClassVar[dict[str, Any]] = {"render_modes": ["rgb_array"], "render_fps": 4}  # type: ignore[misc]
    observation_space: gym.spaces.Dict  # type: ignore[assignment]
    action_space: gym.spaces.Box
    task: Task
    """The episode's reference motion. It holds the goal poses, so it is for evaluation, not for agents."""
    context: Context

    def __init__(
        self,
        action_mode: str = "waypoint",
        world_model: str | Path | WorldModel = "peva-mini",
        policy: str | Path = "policy-mini",
        cost: str | Path | Cost = "rotation",
        tasks: str | Path | None = None,
        goals: int = 3,
        goal_horizon: int = 8,
        goal_deadline: int | None = None,
        reward: str = "image",
        fidelity: Fidelity = "standard",
        device: str = "auto",
        render_mode: str | None = None,
    ) -> None:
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
        self.device = choose_device(device)
        model, self.policy = load_world_model(world_model, self.device), load_policy(policy, self.device)
        lifting = self.make_lifting(action_mode, model)
        self.dynamics = Dynamics(model, lifting, load_cost(cost, model.camera, self.device), fidelity)
        self.deadline = math.ceil(deadline / self.dynamics.lifting.frames) * self.dynamics.lifting.frames

        frames = max(2, model.context_frames, self.policy.context_frames)
        self.task_shape = shape = TaskShape(model.camera, model.image_size, frames, goals, goal_horizon)
        self.tasks = load_tasks(tasks, shape)
        self.observation_space = observation_space(model.image_size, frames)
        self.action_space = self.dynamics.action_space()
        self._frames_left = 0
        self._shot: Shot | None = None

    def make_lifting(self, action_mode: str, model: WorldModel, frames: int | None = None) -> Lifting:
        """The lifting for an action mode, each action lasting `frames`."""
        check_choice("action_mode", action_mode, ACTION_MODES)
        if frames is not None:
            check_count("frames_per_step", frames, 1, MAX_DEADLINE)
        if action_mode == "joint":
            return JointLifting(frames or 1)
        if frames not in (None, self.policy.frames):
            raise ValueError(f"a waypoint action lasts {self.policy.frames} frames, not {frames}; step more than once")
        if self.policy.config.camera != model.camera:
            raise ValueError("the policy was trained with another camera than the world model's; pass one that matches")
        return self.policy

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        """`options={"task": i}` starts task number i of the task source. A `Task` is started as it is."""
        super().reset(seed=seed)
        for key in (options or {}).keys() - {"task"}:
            raise unknown("reset option", key, ["task"])
        chosen = (options or {}).get("task")
        self.task = task = chosen if isinstance(chosen, Task) else self.tasks.sample(self.np_random, chosen)
        images, poses, offsets = (part[None].to(self.device) for part in (task.images, task.poses, task.offsets))
        self.context = Context.from_world(images, poses, offsets, task.home)
        self._pose = task.poses[-1]  # in the task's frame, where the goal poses are
        self._begin_goal(0)
        self._film(task.images[-1:], self._pose[None], None)
        return self._observe(), self._info()

    def step(self, action: ArrayLike) -> tuple[Observation, float, bool, bool, dict[str, Any]]:
        if self._frames_left == 0:
            raise gym.error.ResetNeeded("no episode is running; call reset() first")
        checked = check_actions(action, self.action_space.shape, self.action_mode)
        rng = fork_generator(self.np_random, stream=0)
        context, frames, joint_actions = self.dynamics.step(self.context, checked[None].to(self.device), rng)
        poses, before = integrate(self._pose, joint_actions[0].cpu()), (self._cost, self._errors[-1])
        if self.action_mode == "waypoint":
            self._opening = self.context.images[0, -1].cpu()
        path, self.context, self._pose = torch.cat([self._pose[None], poses]), context, poses[-1]
        self._frames_left -= len(poses)
        self._measure()
        reward = before[0] - self._cost if self.reward == "image" else before[1] - self._errors[-1]
        info = self._info() | {"joint_actions": joint_actions[0].cpu().numpy()}
        if self.task.home is not None:
            info["collision"] = collides(make_home(self.task.home), path)
        self._film(frames[0].cpu(), poses, checked.view(4, 2) if self.action_mode == "waypoint" else None)
        if self._frames_left == 0 and self._goal + 1 < len(self.task.goal_poses):
            self._begin_goal(self._goal + 1)
        return self._observe(), reward, self._frames_left == 0, False, info

    def render(self) -> np.ndarray | None:  # type: ignore[override]
        """The newest frame's panel: waypoints, view, goal image, and the body against the goal pose."""
        return self.render_step(first=-1)[0] if self.render_mode else None

    def render_step(self, first: int = 0) -> list[np.ndarray]:
        """A panel for every frame of the last step or reset, from frame `first` on."""
        if self._shot is None:
            raise gym.error.ResetNeeded("there is nothing to draw; call reset() first")
        return draw_panels(self._shot, first)

    def _begin_goal(self, goal: int) -> None:
        self._goal, self._frames_left = goal, self.deadline
        self._opening, self._opening_pose = self.context.images[0, -1].cpu(), self._pose
        self._measure()
        self._initial_errors = self._errors

    def _measure(self) -> None:
        self._cost = float(self.dynamics.costs(self.context, self.task.goal_images[self._goal].to(self.device))[0])
        self._errors: list[float] = mje(self._pose, self.task.goal_poses[self._goal], self.task.offsets).tolist()

    def _film(self, frames: torch.Tensor, poses: torch.Tensor, waypoints: torch.Tensor | None) -> None:
        task, goal = self.task, self._goal
        self._shot = Shot(
            self._opening, waypoints, frames, poses, self._opening_pose, task.goal_images[goal], task.goal_poses[goal],
            task.offsets, f"{goal + 1} of {len(task.goal_poses)}",
        )  # fmt: skip

    def _observe(self) -> Observation:
        batch = observe(self.context, self.task.goal_images[self._goal], self._frames_left)
        return {key: value[0] for key, value in batch.items()}

    def _info(self) -> dict[str, Any]:
        info = {"task": self.task.name, "goal": self._goal, "cost": self._cost}
        for key, now, initial in zip(MJE_KEYS, self._errors, self._initial_errors, strict=True):
            info |= {key: now, f"initial_{key}": initial}
        return info


def unwrap(env: gym.Env[Any, Any]) -> LiftedEgoEnv:
    if not isinstance(inner := getattr(env, "unwrapped", None), LiftedEgoEnv):
        raise TypeError(f"expected an env from gym.make('LiftedEgo-v0'), got {type(env).__name__}")
    return inner
