"""One episode's way through its task: the goal, the time left, and how far off the body is."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..body.kinematics import mje
from ..body.poses import transform
from ..body.skeleton import POSE_DIM
from ..body.success import GAZE_WEIGHT, SUCCESS_GAZE, SUCCESS_MJE, gaze_error, is_success
from ..core.images import to_float
from ..core.records import Context, Task
from ..core.torch_defaults import torch_defaults
from ..objectives.base import ImageObjective
from ..sim.events import collides
from ..sim.homes import make_home
from ..viz.panel import Shot
from ..world_models.base import WorldModel
from .dynamics import Dynamics, Situation, Transition
from .observations import Moment, Observation, to_observations

MJE_KEYS = ("leaf_mje", "intermediate_mje", "mje")


class EpisodeState:
    """The state of one env's episode. Stepping replaces its attributes and alters none, so a shallow copy is whole."""

    frames_left: int
    _walked: float

    @torch.no_grad()
    def __init__(self, task: Task, dynamics: Dynamics, deadline: int, context_frames: int) -> None:
        self.task = task
        self.dynamics = dynamics
        self.frames_elapsed = 0
        self.pose = task.poses[-1]  # in the task's frame, where the goal poses are
        self.joint_actions = torch.zeros(0, POSE_DIM)  # (T, 48) metres and radians: what the last step executed
        self._deadline = deadline
        self._baselines: dict[str, float] = {}
        past = task.context(dynamics.runtime.device)
        self._goal = 0
        self._take_in(past, context_frames)
        self._begin_goal()
        self._film(task.images[-1:], self.pose[None], None)

    @property
    def context(self) -> Context:
        """The frames that an observation shows."""
        return self.situation.context

    def shown_to(self, model: WorldModel, context: Context) -> Context:
        """A `context` of this episode as `model` may know it: with the scene only if it is an oracle."""
        return replace(context, scene=self.task.scene(context.poses.device)) if model.oracle else context

    @torch_defaults(grad=False)
    def switch(self, dynamics: Dynamics) -> None:
        """Go on in another world model, which knows only the frames that an observation shows."""
        self.dynamics = dynamics
        self._take_in(self.context, self.context.images.shape[1])

    def advance(self, transition: Transition, waypoints: Tensor | None) -> tuple[dict[str, float], dict[str, Any]]:
        """Each kind of reward, and `info`, for one row. Both refer to the goal that the step was taken for."""
        trajectory = transition.trajectory.to("cpu")
        path = torch.cat([self.pose[None], transform(trajectory.poses[0], self.task.origin)])
        if waypoints is not None:
            self._opening = self.context.images[0, -1].cpu()
        self.situation = transition.situation
        self.pose = path[-1]
        self.joint_actions = trajectory.joint_actions[0]
        self.frames_left -= len(path) - 1
        self.frames_elapsed += len(path) - 1
        self._cost = float(transition.final_costs)
        self._walked += float(path[:, :2].diff(dim=0).norm(dim=1).sum())
        self._errors = self._measure(self.pose)
        self._film(transition.frames[0].cpu(), path[1:], waypoints)

        contact = bool(trajectory.contacts.any())
        info = self.info() | {"joint_actions": self.joint_actions.numpy().copy(), "contact": contact}
        if self.task.home is not None:
            info["collision"] = contact or collides(make_home(self.task.home), path)
        distances = self._distances(self._cost, self._errors)
        arrived = self.task.advances_on_arrival and info.get("is_success", False)
        if arrived:  # the goal ends here, so what is left of its distance could be earned in no other way
            distances["pose"] = 0.0
        rewards = {kind: self._baselines[kind] - distance for kind, distance in distances.items()}
        rewards["image"] -= float(transition.running_costs)
        self._baselines = distances
        if arrived:
            self.frames_left = 0
        if self.frames_left == 0 and self._goal + 1 < len(self.task.goal_images):
            self._next_goal()
        return rewards, info

    def moment(self) -> Moment:
        """The observation, as tensors."""
        return Moment(self.context, self.goal_image, self.frames_left, self.frames_elapsed)

    @torch_defaults()
    def observation(self) -> Observation:
        """Fresh arrays."""
        return {key: value[0] for key, value in to_observations(self.moment()).items()}

    def info(self) -> dict[str, Any]:
        """How far off the body is."""
        initial = {f"initial_{key}": value for key, value in self._initial_errors.items()}
        info = {"task": self.task.name, "goal": self._goal, "cost": self._cost, "walked": self._walked}
        return info | self._errors | initial | ({"is_success": self._has_arrived()} if self._errors else {})

    def reset_info(self) -> dict[str, Any]:
        """With a step's keys and shapes, so that an episode's `info` can be stacked. Nothing has moved yet."""
        still = np.zeros((self.dynamics.lifting.frames, POSE_DIM), np.float32)
        info = self.info() | {"joint_actions": still, "contact": False}
        return info if self.task.home is None else info | {"collision": False}

    @property
    def goal_image(self) -> Tensor:
        """(3, H, W) uint8, on the env's device."""
        return self.task.goal_images[self._goal].to(self.dynamics.runtime.device)

    def _take_in(self, past: Context, context_frames: int) -> None:
        model = self.dynamics.world_model
        state = model.observe(None, self.shown_to(model, past))
        score = self.dynamics.objective.bind(model, self.goal_image)
        self.situation = Situation(state, past.last(context_frames), score)

    def _begin_goal(self) -> None:
        self.frames_left = self._deadline
        pose = self.task.goal_poses[self._goal]
        self._goal_pose = pose if pose.isfinite().all() else None
        self._opening = self.context.images[0, -1].cpu()
        self._opening_pose = self.pose
        self._walked = 0.0  # metres of the pelvis over the floor
        self._cost = float(self.dynamics.cost(self.situation))
        self._errors = self._initial_errors = self._measure(self.pose)
        self._baselines = self._distances(self._cost, self._errors)

    @torch.no_grad()
    def _next_goal(self) -> None:
        """Its rewards count from the last goal, and not from where the body ended, which would refund a miss."""
        last_image = self.goal_image
        last_pose = self.pose if self._goal_pose is None else self._goal_pose
        self._goal += 1
        objective = self.dynamics.objective
        score = objective.bind(self.dynamics.world_model, self.goal_image)
        self.situation = replace(self.situation, score=score)
        self._begin_goal()
        cost = 0.0
        if isinstance(objective, ImageObjective):
            cost = float(objective.compare(to_float(last_image[None]), score.goal))
        self._baselines = self._distances(cost, self._measure(last_pose))

    def _measure(self, pose: Tensor) -> dict[str, float]:
        if self._goal_pose is None:
            return {}
        errors = dict(zip(MJE_KEYS, mje(pose, self._goal_pose, self.task.offsets).tolist(), strict=True))
        return errors | {"gaze_error": float(gaze_error(pose, self._goal_pose))}

    def _has_arrived(self) -> bool:
        """Most steps are ruled out by the errors at hand, which saves projecting the hands."""
        if self._goal_pose is None or self._errors["mje"] > SUCCESS_MJE or self._errors["gaze_error"] > SUCCESS_GAZE:
            return False
        return bool(is_success(self.task.camera, self.pose, self._goal_pose, self.task.offsets))

    @staticmethod
    def _distances(cost: float, errors: dict[str, float]) -> dict[str, float]:
        """What each kind of reward is the drop in."""
        return {"image": cost} | ({"pose": errors["mje"] + GAZE_WEIGHT * errors["gaze_error"]} if errors else {})

    def _film(self, frames: Tensor, poses: Tensor, waypoints: Tensor | None) -> None:
        self.shot = Shot(
            opening=self._opening,
            waypoints=waypoints,
            frames=frames,
            poses=poses,
            start_pose=self._opening_pose,
            goal_image=self.task.goal_images[self._goal],
            goal_pose=self._goal_pose,
            offsets=self.task.offsets,
            goal_label=f"{self._goal + 1} of {len(self.task.goal_images)}",
            crop=self.task.camera.crop,
        )
