"""One episode's way through its task: the goal, the time left, and how far off the body is."""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from ..body.kinematics import mje
from ..body.poses import integrate
from ..core.records import Context, Task
from ..sim.events import collides
from ..sim.homes import make_home
from ..viz.panel import Shot
from .dynamics import Dynamics
from .observations import Observation, observe

MJE_KEYS = ("leaf_mje", "intermediate_mje", "mje")


class Outcome(NamedTuple):
    """What the models made of one action."""

    context: Context  # N = 1
    frames: Tensor  # (T, 3, H, W) uint8
    joint_actions: Tensor  # (T, 48) metres and radians
    cost: float
    waypoints: Tensor | None  # (4, 2)


class Progress:
    def __init__(self, task: Task, dynamics: Dynamics, deadline: int, device: torch.device) -> None:
        self.task, self._dynamics, self._deadline = task, dynamics, deadline
        self.context = task.context(device)
        self.pose = task.poses[-1]  # in the task's frame, where the goal poses are
        self._begin_goal(0)
        self._film(task.images[-1:], self.pose[None], None)

    def advance(self, outcome: Outcome) -> tuple[dict[str, float], dict[str, Any]]:
        """Each kind of reward, and `info`. Both refer to the goal that the step was taken for."""
        actions, before = outcome.joint_actions.cpu(), self.info()
        path = torch.cat([self.pose[None], integrate(self.pose, actions)])
        if outcome.waypoints is not None:
            self._opening = self.context.images[0, -1].cpu()
        self.context, self.pose, self._cost = outcome.context, path[-1], outcome.cost
        self.frames_left -= len(actions)
        self._errors = self._measure()
        info = self.info() | {"joint_actions": actions.numpy().copy()}
        if self.task.home is not None:
            info["collision"] = collides(make_home(self.task.home), path)
        self._film(outcome.frames.cpu(), path[1:], outcome.waypoints)
        if self.frames_left == 0 and self._goal + 1 < len(self.task.goal_images):
            self._begin_goal(self._goal + 1)
        drops = {kind: before[key] - info[key] for kind, key in (("image", "cost"), ("pose", "mje")) if key in info}
        return drops, info

    def observation(self) -> Observation:
        return {key: value[0] for key, value in observe(self.context, self.goal_image, self.frames_left).items()}

    def info(self) -> dict[str, Any]:
        initial = {f"initial_{key}": value for key, value in self._initial_errors.items()}
        return {"task": self.task.name, "goal": self._goal, "cost": self._cost, **self._errors, **initial}

    def _begin_goal(self, goal: int) -> None:
        self._goal, self.frames_left = goal, self._deadline
        self.goal_image = self.task.goal_images[goal].to(self.context.images.device)
        pose = self.task.goal_poses[goal]
        self._goal_pose = pose if pose.isfinite().all() else None
        self._opening, self._opening_pose = self.context.images[0, -1].cpu(), self.pose
        self._cost = float(self._dynamics.costs(self.context.images[:, -1], self.goal_image)[0])
        self._errors = self._initial_errors = self._measure()

    def _measure(self) -> dict[str, float]:
        if self._goal_pose is None:
            return {}
        return dict(zip(MJE_KEYS, mje(self.pose, self._goal_pose, self.task.offsets).tolist(), strict=True))

    def _film(self, frames: Tensor, poses: Tensor, waypoints: Tensor | None) -> None:
        self.shot = Shot(
            self._opening, waypoints, frames, poses, self._opening_pose, self.goal_image.cpu(), self._goal_pose,
            self.task.offsets, f"{self._goal + 1} of {len(self.task.goal_images)}", self.task.camera.crop,
        )  # fmt: skip
