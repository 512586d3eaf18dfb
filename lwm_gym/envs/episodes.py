"""N episodes' ways through their tasks: the goals, the time left, and how far off each body is.

Pictures and the models' states are on the env's device. The accounts are on the CPU, where the homes are.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import torch
from torch import Tensor

from ..body.kinematics import mje
from ..body.poses import relative, transform
from ..body.skeleton import POSE_DIM
from ..body.success import GAZE_WEIGHT, SUCCESS_GAZE, SUCCESS_MJE, camera_errors, gaze_error, is_success
from ..core.batched import Batched
from ..core.images import to_float
from ..core.noise import Noise
from ..core.records import Context, Scene, Task, episode_origins
from ..objectives.base import ImageObjective, NoCost
from ..sim.events import collides
from ..sim.homes import make_home
from ..viz.shot import Shot
from ..world_models.base import WorldModel
from .dynamics import Dynamics, Situation, Transition
from .reports import Report


@dataclass(frozen=True)
class Rules:
    """What the episodes of a batch share."""

    dynamics: Dynamics
    deadline: int  # frames for each goal
    context_frames: int
    reward: str

    @property
    def has_cost(self) -> bool:
        """Whether anyone asked for the image cost."""
        return not isinstance(self.dynamics.objective, NoCost)


@dataclass(frozen=True)
class Goals(Batched):
    """The goal that each episode is on. Poses are in the task's frame."""

    numbers: Tensor  # (N,)
    images: Tensor  # (N, 3, H, W) uint8
    poses: Tensor  # (N, 48); NaN where a goal is only a picture
    openings: Tensor  # (N, 3, H, W) uint8: the frame when it was set
    start_poses: Tensor  # (N, 48) the body's, then
    initial_errors: Tensor  # (N, 4) as `measure` gave them, then


@dataclass(frozen=True)
class Episodes(Batched):
    """It is never altered: a step gives another."""

    rules: Rules
    tasks: tuple[Task, ...]
    situation: Situation
    goals: Goals
    origins: Tensor  # (N, 6) the episode frame, in the task's
    offsets: Tensor  # (N, 15, 3)
    poses: Tensor  # (N, 48) in the task's frame
    frames_left: Tensor  # (N,)
    frames_elapsed: Tensor  # (N,)
    walked: Tensor  # (N,) metres of the pelvis over the floor, since the goal was set
    distances: Tensor  # (N,) float64: what the next reward is the drop in
    report: Report  # of the last step or reset
    shots: tuple[Callable[[], Shot], ...]  # of the same, made only for whoever looks

    def __len__(self) -> int:
        return len(self.tasks)

    @classmethod
    @torch.no_grad()
    def begin(cls, rules: Rules, tasks: Sequence[Task]) -> "Episodes":
        """The first frame of each of `tasks`, whose pasts are equally long."""
        dynamics = rules.dynamics
        images, paths, offsets = (
            torch.stack([getattr(task, name) for task in tasks]) for name in ("images", "poses", "offsets")
        )
        poses = paths[:, -1]
        origins = episode_origins(poses)
        past = Context.from_path(images, relative(paths, origins[:, None]), offsets).to(dynamics.runtime.device)
        zeros = torch.zeros(len(tasks), dtype=torch.long)
        goals = _set_goals(tasks, zeros, past, poses, offsets)
        situation = _take_in(rules, shown_to(dynamics.world_model, past, tasks, origins), goals)
        costs = dynamics.cost(situation).cpu()
        still = torch.zeros(len(tasks), dynamics.lifting.frames, POSE_DIM)
        report = _report(tasks, goals, poses, offsets, goals.initial_errors, costs, zeros.float(), still)
        shots = _film(tasks, goals, goals.openings, None, goals.openings[:, None], poses[:, None])
        distances = _distances(rules, costs, goals.initial_errors)
        clocks = (zeros + rules.deadline, zeros, report.walked)
        return cls(rules, tuple(tasks), situation, goals, origins, offsets, poses, *clocks, distances, report, shots)

    @torch.no_grad()
    def step(self, actions: Tensor, noise: Noise, every_frame: bool) -> "Episodes":
        """After `actions` (N, A). Without `every_frame`, only those that an observation shows are made."""
        lifting = self.rules.dynamics.lifting
        frames = lifting.frames if every_frame else min(lifting.frames, self.rules.context_frames)
        transition = self.rules.dynamics.step(self.situation, actions, noise, frames)
        return self.advance(transition, actions.view(len(actions), 4, -1) if lifting.waypoint_size else None)

    def advance(self, transition: Transition, waypoints: Tensor | None) -> "Episodes":
        """The report refers to the goal that the step was taken for, and the rest to the next if that one has ended."""
        moved, joint_actions, contacts, costs, running_costs = _read_back(transition)
        path = torch.cat([self.poses[:, None], transform(moved, self.origins[:, None])], 1)
        poses = path[:, -1]
        errors = measure(poses, self.goals.poses, self.offsets)
        walked = self.walked + path[..., :2].diff(dim=1).norm(dim=2).sum(1)
        report = _report(self.tasks, self.goals, poses, self.offsets, errors, costs, walked, joint_actions)
        arrived = report.successes & torch.tensor([task.advances_on_arrival for task in self.tasks])
        distances = _distances(self.rules, costs, errors)
        if self.rules.reward == "pose":  # the goal ends on arrival, so what is left could be earned in no other way
            rewards = self.distances - distances.masked_fill(arrived, 0)
        else:
            rewards = self.distances - distances - running_costs
        homes = [None if task.home is None else make_home(task.home) for task in self.tasks]
        collisions = contacts | torch.from_numpy(collides(homes, path))
        openings = self.goals.openings if waypoints is None else self.situation.context.images[:, -1]
        frames = moved.shape[1]
        after = replace(
            self,
            situation=transition.situation,
            poses=poses,
            frames_left=(self.frames_left - frames).masked_fill(arrived, 0),
            frames_elapsed=self.frames_elapsed + frames,
            walked=walked,
            distances=distances,
            report=replace(report, rewards=rewards, contacts=contacts, collisions=collisions),
            shots=_film(self.tasks, self.goals, openings, waypoints, transition.frames, path),
        )
        clocks = zip(self.tasks, self.goals.numbers.tolist(), after.frames_left.tolist(), strict=True)
        due = [row for row, (task, goal, left) in enumerate(clocks) if not left and goal + 1 < len(task.goal_images)]
        return after.with_rows(due, after.rows(due)._next_goals()) if due else after

    def ruled_by(self, rules: Rules) -> "Episodes":
        """For rows that were cut from a batch of several cameras, which has the rules and the cost of its first."""
        score = replace(self.situation.score, objective=rules.dynamics.objective)
        return replace(self, rules=rules, situation=replace(self.situation, score=score))

    @torch.no_grad()
    def under(self, dynamics: Dynamics) -> "Episodes":
        """The same episodes in another world model, which knows only the frames that an observation shows."""
        rules = replace(self.rules, dynamics=dynamics)
        past = shown_to(dynamics.world_model, self.situation.context, self.tasks, self.origins)
        return replace(self, rules=rules, situation=_take_in(rules, past, self.goals))

    @torch.no_grad()
    def present_report(self) -> Report:
        """As `report`, but against the goal that each episode is on now."""
        errors = measure(self.poses, self.goals.poses, self.offsets)
        costs = self.rules.dynamics.cost(self.situation).cpu()
        motion = self.report.joint_actions
        return _report(self.tasks, self.goals, self.poses, self.offsets, errors, costs, self.walked, motion)

    @torch.no_grad()
    def _next_goals(self) -> "Episodes":
        """Their rewards count from the last goal, and not from where the body ended, which would refund a miss."""
        dynamics = self.rules.dynamics
        goals = _set_goals(self.tasks, self.goals.numbers + 1, self.situation.context, self.poses, self.offsets)
        score = dynamics.objective.bind(dynamics.world_model, goals.images)
        costs = torch.zeros(len(self))
        if self.rules.reward == "image" and isinstance(dynamics.objective, ImageObjective):
            costs = dynamics.objective.compare(to_float(self.goals.images), score.goal).cpu()
        last_poses = self.goals.poses.where(self.goals.poses.isfinite(), self.poses)
        return replace(
            self,
            situation=replace(self.situation, score=score),
            goals=goals,
            frames_left=self.frames_left + self.rules.deadline,
            walked=torch.zeros_like(self.walked),
            distances=_distances(self.rules, costs, measure(last_poses, goals.poses, self.offsets)),
        )


def measure(poses: Tensor, goals: Tensor, offsets: Tensor) -> Tensor:
    """(N, 4): leaf, intermediate and all-joint MJE in metres, and the gaze error in radians."""
    return torch.cat([mje(poses, goals, offsets), gaze_error(poses, goals)[:, None]], 1)


def shown_to(model: WorldModel, context: Context, tasks: Sequence[Task], origins: Tensor) -> Context:
    """The `context` of these `tasks` as `model` may know it: with the scene only if it is an oracle."""
    homes = tuple(task.home for task in tasks if task.home is not None)
    if not model.oracle or len(homes) < len(tasks):
        return context
    return replace(context, scene=Scene(homes, origins.to(context.poses.device)))


def _take_in(rules: Rules, past: Context, goals: Goals) -> Situation:
    model = rules.dynamics.world_model
    score = rules.dynamics.objective.bind(model, goals.images)
    return Situation(model.observe(None, past), replace(past, scene=None).last(rules.context_frames), score)


def _set_goals(tasks: Sequence[Task], numbers: Tensor, context: Context, poses: Tensor, offsets: Tensor) -> Goals:
    pairs = list(zip(tasks, numbers.tolist(), strict=True))
    images = torch.stack([task.goal_images[number] for task, number in pairs]).to(context.images.device)
    wanted = torch.stack([task.goal_poses[number] for task, number in pairs])
    return Goals(numbers, images, wanted, context.images[:, -1], poses, measure(poses, wanted, offsets))


def _distances(rules: Rules, costs: Tensor, errors: Tensor) -> Tensor:
    return (errors[:, 2] + GAZE_WEIGHT * errors[:, 3] if rules.reward == "pose" else costs).double()


def _read_back(transition: Transition) -> tuple[Tensor, ...]:
    """Its poses, joint actions, whether there was contact, and its two costs, in one transfer to the CPU."""
    trajectory = transition.trajectory
    motion = torch.stack([trajectory.poses, trajectory.joint_actions], 1)
    figures = [trajectory.contacts.any(1), transition.final_costs, transition.running_costs]
    packed = torch.cat([motion.flatten(1), torch.stack([figure.to(motion) for figure in figures], 1)], 1).cpu()
    contacts, *costs = packed[:, -3:].unbind(1)
    return *packed[:, :-3].view(motion.shape).unbind(1), contacts > 0, *costs


def _report(
    tasks: Sequence[Task],
    goals: Goals,
    poses: Tensor,
    offsets: Tensor,
    errors: Tensor,
    costs: Tensor,
    walked: Tensor,
    joint_actions: Tensor,
) -> Report:
    """With no reward and no contact."""
    # Most rows are ruled out by the errors at hand, which saves projecting the hands.
    successes = (errors[:, 2] <= SUCCESS_MJE) & (errors[:, 3] <= SUCCESS_GAZE)
    near = successes.nonzero()[:, 0].tolist()
    for camera in {tasks[row].camera for row in near}:
        rows = [row for row in near if tasks[row].camera == camera]
        successes[rows] = is_success(camera, poses[rows], goals.poses[rows], offsets[rows])
    cameras = torch.full((len(tasks), 2, 2), torch.nan)
    for row, task in enumerate(tasks):
        if not task.has_body:
            both = torch.stack([poses[row], goals.start_poses[row]])
            cameras[row] = camera_errors(task.camera, both, goals.poses[row], offsets[row])
    never = torch.zeros_like(successes)
    figures = (goals.numbers, costs, walked, errors, goals.initial_errors, cameras, successes, joint_actions)
    return Report(torch.zeros(len(tasks), dtype=torch.float64), *figures, never, never)


def _film(
    tasks: Sequence[Task], goals: Goals, openings: Tensor, waypoints: Tensor | None, frames: Tensor, path: Tensor
) -> tuple[Callable[[], Shot], ...]:
    """For `frames` (N, L, 3, H, W) at the last L poses of `path` (N, ., 48)."""
    return tuple(partial(_shoot, task, row, goals, openings, waypoints, frames, path) for row, task in enumerate(tasks))


def _shoot(
    task: Task, row: int, goals: Goals, openings: Tensor, waypoints: Tensor | None, frames: Tensor, path: Tensor
) -> Shot:
    number = int(goals.numbers[row])
    return Shot(
        opening=openings[row].cpu(),
        waypoints=None if waypoints is None else waypoints[row].cpu(),
        frames=frames[row].cpu(),
        poses=path[row, -frames.shape[1] :],
        start_pose=goals.start_poses[row],
        goal_image=task.goal_images[number],
        goal_pose=goals.poses[row] if goals.poses[row].isfinite().all() else None,
        offsets=task.offsets,
        goal_label=f"{number + 1} of {len(task.goal_images)}",
        crop=task.camera.crop,
        has_body=task.has_body,
    )
