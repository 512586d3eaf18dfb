"""What became of each goal of an episode, and how hard that goal was."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ..body.camera import Camera
from ..body.kinematics import mje
from ..body.poses import integrate
from ..body.success import camera_errors, is_success
from ..core.records import Task
from ..sim.events import IN_SIGHT, coarse_views, sight
from ..sim.homes import make_home

SHORTEST_ROUTE = 0.5
"""Metres that a route counts as at least, so that swaying on the spot is no detour."""


class Stage(NamedTuple):
    """The way to a goal from the one before, or from the start. It is the task's, so all agents share it."""

    distance: float  # metres over the floor, in a straight line
    route: float  # metres over the floor, as the reference motion goes
    in_sight: bool | None  # None where the room is not known
    standing_mje: float  # metres, for a body that never leaves the episode's start
    met_standing: bool  # by that body


@dataclass(frozen=True)
class Outcome:
    """One goal of one episode. Errors are all-joint MJE in metres, or on footage the camera's."""

    stage: Stage
    initial: float
    final: float
    success: bool
    walked: float  # metres of the pelvis over the floor

    @property
    def efficiency(self) -> float:
        """Success weighted by path length: 0 for a miss, and 1 for arriving by a way no longer than the route."""
        route = max(self.stage.route, SHORTEST_ROUTE)
        return self.success * route / max(route, self.walked)

    @classmethod
    def from_info(cls, stage: Stage, info: dict[str, Any]) -> "Outcome":
        """From the `info` of the goal's last step."""
        key = "mje" if "mje" in info else "camera_error"
        return cls(stage, info[f"initial_{key}"], info[key], info["is_success"], info["walked"])

    @classmethod
    def of_standing(cls, stage: Stage) -> "Outcome":
        """For a body that never leaves the episode's start."""
        return cls(stage, stage.standing_mje, stage.standing_mje, stage.met_standing, 0.0)


def errors_from(task: Task, poses: Tensor) -> Tensor:
    """(..., 3) metres, as an episode stores them, between `poses` (..., 48) and the task's goals, broadcasting."""
    if task.has_body:
        return mje(poses, task.goal_poses, task.offsets)
    return camera_errors(task.camera, poses, task.goal_poses, task.offsets)[..., [0, 0, 0]]


def stages_of(task: Task) -> list[Stage]:
    """One for each goal."""
    start = task.poses[-1]
    stops = torch.cat([start[None], task.goal_poses])
    distances = stops[:, :2].diff(dim=0).norm(dim=1).tolist()
    errors = errors_from(task, start)[:, 2].tolist()
    met = is_success(task.camera, start.expand_as(task.goal_poses), task.goal_poses, task.offsets).tolist()
    routes = map(max, _routes(task), distances)  # a task that was made by hand may have no reference motion
    return [Stage(*parts) for parts in zip(distances, routes, _in_sight(task, stops), errors, met, strict=True)]


def _routes(task: Task) -> list[float]:
    """The metres that the reference walks to each goal."""
    path = task.poses[-1:]
    if len(task.actions):
        path = torch.cat([path, integrate(path[0], task.actions)])
    routes = []
    for goal in task.goal_poses:
        arrival = int(mje(path, goal, task.offsets)[:, 2].argmin())
        routes.append(float(path[: arrival + 1, :2].diff(dim=0).norm(dim=1).sum()))
        path = path[arrival:]
    return routes


def _in_sight(task: Task, stops: Tensor) -> list[bool | None]:
    """For the start and the goals (1 + G, 48). The default camera judges, so that every model has the same groups."""
    if task.home is None:
        return [None] * len(task.goal_poses)
    home = make_home(task.home)
    views = coarse_views(home, Camera(), stops, task.offsets)
    return [sight(home, Camera(), views, goal).in_view >= IN_SIGHT for goal in range(len(task.goal_poses))]
