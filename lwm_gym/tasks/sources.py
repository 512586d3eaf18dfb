"""Task sources: the procedural actor, or a dataset folder. Both apply the paper's filter."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from ..body.camera import Camera
from ..body.kinematics import joint_positions, mje
from ..body.skeleton import DEFAULT_OFFSETS, HEAD, LEAVES
from ..body.success import camera_errors
from ..body.waypoints import project_waypoints, visible
from ..core.errors import check_count
from ..core.records import Task
from ..datasets.dataset import Dataset, Recording
from ..sim.actor import act_out
from ..sim.events import in_bedroom, reaching_hands, seen_before
from ..sim.homes import UNSEEN_HOMES, make_home
from ..sim.render import render
from ..sim.solids import Home
from . import stock
from .shape import TaskShape

Draw = tuple[np.random.Generator, int | None]
"""What `sample` takes."""
MIN_DISTANCE = 0.1  # metres
# What generated tasks aim for in their first attempts: a share of each goal's view, and mean metres a goal.
_LEAST_SEEN = 0.7
_LEAST_FAR = 0.3
_CHOOSY = 4
_FOOTAGE_CLIP = 24  # frames


def worth_planning(camera: Camera, poses: Tensor, horizon: int, offsets: Tensor = DEFAULT_OFFSETS) -> np.ndarray:
    """Poses (T, 48) -> (T - horizon,) bool: the paper's filter on the task that starts at each frame.

    A leaf of the goal is in view, and the leaves in view and the head have 0.1 m to go on average.
    """
    start = poses[:-horizon]
    goal = poses[horizon:]
    seen = visible(project_waypoints(camera, start, goal, offsets))
    counted = seen | (torch.tensor(LEAVES) == HEAD)
    moved = (joint_positions(goal, offsets) - joint_positions(start, offsets))[:, LEAVES].norm(dim=-1)
    return (seen.any(1) & ((moved * counted).sum(1) / counted.sum(1) >= MIN_DISTANCE)).numpy()


def worth_starting(recording: Recording, horizon: int) -> np.ndarray:
    """`worth_planning` for a recording; or where only its camera is real, whether that has 0.1 m to go."""
    poses, offsets = recording.body()
    if recording.has_body:
        return worth_planning(recording.camera, poses, horizon, offsets)
    return camera_errors(recording.camera, poses[:-horizon], poses[horizon:], offsets)[:, 0].numpy() >= MIN_DISTANCE


@dataclass(frozen=True)
class GeneratedTasks:
    """Endless tasks from the procedural actor. Task number i is the same whatever the seed."""

    shape: TaskShape
    errands: bool = False
    """Even tasks have a goal with a hand at an object, and odd ones pass through the doorway."""
    homes: Sequence[int] = UNSEEN_HOMES

    def identity(self) -> str:
        """Text that differs between sources whose numbered tasks differ."""
        return repr(self)

    def sample(self, rng: np.random.Generator, index: int | None = None) -> Task:
        """A random task, or the one numbered `index`."""
        if index is None and self._stocked:
            return stock.draw_tasks(self.shape, [rng])[0]
        index = int(rng.integers(2**62)) if index is None else index
        home, poses, start = self.find(index)
        images = render(home, self.shape.camera, self.shape.image_size, poses[self.shape.frames_of(start)])[0]
        return self.shape.cut(f"actor-{index}", poses, start, images, DEFAULT_OFFSETS, home.seed)

    def sample_all(self, draws: Sequence[Draw]) -> list[Task]:
        """`sample` of each, and faster if they all come from the stock."""
        if self._stocked and all(index is None for _, index in draws):
            return stock.draw_tasks(self.shape, [rng for rng, _ in draws])
        return [self.sample(*draw) for draw in draws]

    @property
    def _stocked(self) -> bool:
        """Whether its random tasks come from the stock."""
        return not self.errands and self.homes == UNSEEN_HOMES and stock.has_stock(self.shape)

    def find(self, index: int) -> tuple[Home, Tensor, int]:
        """Task number `index`: its home, the actor's poses (T, 48), and the frame that it starts at."""
        check_count("task", index, 0, 2**62)
        rng = np.random.default_rng([1, index])
        shape = self.shape
        for attempt in range(1000):
            home = make_home(self.homes[int(rng.integers(len(self.homes)))])
            poses = act_out(home, shape.context_frames + shape.span + (64 if self.errands else 192), rng)
            starts = np.arange(shape.context_frames, len(poses) - shape.span)
            goal_set = starts[:, None] + shape.horizon * np.arange(shape.goals)
            weights = self._weigh(home, poses, goal_set, index, attempt)
            if weights.any():
                break
        else:
            raise ValueError("the actor's goals are never in view; check the world model's camera")
        return home, poses, int(rng.choice(starts, p=weights / weights.sum()))

    def _weigh(self, home: Home, poses: Tensor, goal_set: np.ndarray, index: int, attempt: int) -> np.ndarray:
        """(S,) weights, for tasks whose goals are set at frames `goal_set` (S, G) of `poses` (T, 48)."""
        camera = self.shape.camera
        horizon = self.shape.horizon
        ends = goal_set + self.shape.horizon
        worth = worth_planning(camera, poses, horizon)[goal_set]
        far = mje(poses[:-horizon], poses[horizon:])[:, 2].double().numpy()[goal_set].mean(1)
        if not self.errands:
            # A learned model can show only what it has seen, so the first goals look at what the start showed.
            first = goal_set[:, :3]
            last = ends[:, :3]
            pairs = np.c_[first, first[:, [0] * first.shape[1]]], np.c_[last, last]
            suits = seen_before(home, camera, poses, *pairs).min(1) >= _LEAST_SEEN - 0.1 * max(0, attempt - _CHOOSY)
            suits &= (far >= _LEAST_FAR) | (attempt >= _CHOOSY)
        elif index % 2:
            suits = in_bedroom(home, poses[goal_set[:, 0]]) != in_bedroom(home, poses[ends[:, -1]])
        else:
            suits = (reaching_hands(home, poses)[ends].any(2) & worth).any(1)
        # The first goal must pass the filter, and nearly as many of the others as can.
        passed = suits * worth[:, 0] * worth.sum(1)
        # Hands fidgeting in view pass it most easily, so weight the choice by how far the goals are.
        return (passed >= max(1, passed.max() - 1)) * far**1.5


class DatasetTasks:
    """A dataset's fixed task list if it has one, or else every start whose first goal passes the filter.

    Recordings from simulated homes are drawn again where the env's pictures have another size than theirs.
    """

    def __init__(self, dataset: Dataset, shape: TaskShape) -> None:
        self.dataset = dataset
        self.shape = shape

    @cached_property
    def starts(self) -> list[tuple[str, int]]:
        """Each task's recording and start frame."""
        shape = self.shape
        recordings = self.dataset.recordings
        fixed = self.dataset.header.tasks
        if fixed is not None:
            if missing := [name for name, _ in fixed if name not in recordings]:
                raise ValueError(f"{self.dataset.folder} lacks the recording {missing[0]}; build it again")
            starts = (
                list(fixed) if all(0 <= start < recordings[name].length - shape.span for name, start in fixed) else []
            )
        else:
            starts = []
            for name, recording in recordings.items():
                if recording.length > shape.span:
                    worth = worth_starting(recording, shape.horizon)
                    starts += [(name, int(start)) for start in np.flatnonzero(worth[: recording.length - shape.span])]
        if not starts:
            raise ValueError(
                f"{self.dataset.folder} has no task with {shape.goals} goal(s), {shape.horizon} frames apart, the "
                f"first in view and {MIN_DISTANCE} m away; try goals=1 or a shorter goal_horizon, or longer motion"
            )
        return starts

    def __len__(self) -> int:
        return len(self.starts)

    def identity(self) -> str:
        """Text that differs between sources whose numbered tasks differ."""
        return repr((self.shape, self.starts))  # a recording's name includes its source and home

    def sample(self, rng: np.random.Generator, index: int | None = None) -> Task:
        """A random task, or the one numbered `index`."""
        index = int(rng.integers(len(self))) if index is None else index
        check_count("task", index, 0, len(self) - 1)
        name, start = self.starts[index]
        recording = self.dataset.recordings[name]
        poses, offsets = recording.body()
        home = recording.labels.home
        frames = self.shape.frames_of(start)
        if home is None or self.shape.image_size == self.dataset.header.image_size:
            images = recording.read("images", frames)
        else:
            images = render(make_home(home), recording.camera, self.shape.image_size, poses[frames], offsets)[0]
        task = self.shape.cut(recording.labels.clip, poses, start, images, offsets, home)
        camera = replace(recording.camera, crop=self.shape.camera.crop)
        task = replace(task, name=f"{name}@{start}", camera=camera, has_body=recording.has_body)
        # Stretches of footage count as clips, or one long sequence would give no interval.
        return task if recording.has_body else replace(task, clip=f"{name}-{start // _FOOTAGE_CLIP}")
