"""The suites: task sets that need no data, each fixed by a version and a task's number."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..body.camera import Camera
from ..body.kinematics import mje
from ..body.poses import actions_along
from ..body.skeleton import DEFAULT_OFFSETS
from ..body.success import SUCCESS_GAZE, SUCCESS_MJE, gaze_error
from ..core.errors import check_choice, check_count
from ..core.images import reframe
from ..core.records import Task
from ..sim.actor import Script
from ..sim.contacts import is_unhindered
from ..sim.events import coarse_views
from ..sim.homes import make_home
from ..sim.render import render
from ..sim.solids import Home
from . import outings
from .shape import TaskShape

VERSION = 1
FIXED_TASKS = 256
"""In each of val and test."""
SPLIT_HOMES = {"train": range(100_000, 1_000_000), "val": range(20_000, 21_024), "test": range(30_000, 31_024)}
_TRIES_A_HOME = 40
_TRIES = 4 * _TRIES_A_HOME
_LEAST_DEPTH = 1.0  # metres, on average over a view
_MARGIN = 1.5  # times the limits of success, which a goal must be from the one before


@dataclass(frozen=True)
class Suite:
    """How a suite's tasks are drawn. `outings` says what the two functions do."""

    write: Callable[[Script, int], list[int]]
    horizon: int  # frames allowed for each goal
    check: Callable[[Home, Tensor], bool] | None = None
    goals: int = 1
    advances_on_arrival: bool = False


SUITES = {
    "look": Suite(outings.look, 8),
    "reach": Suite(outings.reach, 8, outings.shows_a_reach),
    "walk": Suite(outings.walk, 32, outings.is_in_sight),
    "doorway": Suite(outings.doorway, 32),
    "search": Suite(outings.search, 48, outings.is_hidden),
    "tour": Suite(outings.tour, 48, goals=4, advances_on_arrival=True),
}


class Outing(NamedTuple):
    """A task without its pictures."""

    home: Home
    poses: Tensor  # (T + 1, 48) in the home's frame: the scripted way from the start through every goal
    goal_frames: list[int]


@dataclass(frozen=True)
class SuiteTasks:
    """One split of a suite. Task number i is the same whatever the seed, the camera and the picture size."""

    name: str
    split: str
    shape: TaskShape
    homes: Sequence[int] | None = None  # by default, the split's own

    def __post_init__(self) -> None:
        check_choice("split", self.split, SPLIT_HOMES)

    @property
    def suite(self) -> Suite:
        """Its horizon and goals."""
        return SUITES[self.name]

    @property
    def size(self) -> int | None:
        """The number of tasks, unless they are endless."""
        return None if self.split == "train" else FIXED_TASKS

    def identity(self) -> str:
        """Text that differs between sources whose numbered tasks differ."""
        return repr((VERSION, self))

    def sample(self, rng: np.random.Generator, index: int | None = None) -> Task:
        """A random task, or the one numbered `index`. The body has been standing still."""
        index = int(rng.integers(self.size or 2**62)) if index is None else index
        home, poses, goal_frames = self.outing(index)
        shape = self.shape
        images = render(home, shape.camera, shape.image_size, poses[[0, *goal_frames]])[0]
        images = reframe(images, shape.image_size, shape.camera.crop)
        actions = actions_along(poses)
        return Task(
            name=f"{self.name}-v{VERSION}-{self.split}-{index}",
            clip=f"home-{home.seed}",
            images=images[:1].repeat(shape.frames_shown, 1, 1, 1),
            poses=poses[:1].repeat(shape.frames_shown, 1),
            offsets=DEFAULT_OFFSETS,
            goal_images=images[1:],
            goal_poses=poses[goal_frames],
            actions=torch.nn.functional.pad(actions, (0, 0, 0, shape.span - len(actions))),
            home=home.seed,
            camera=shape.camera,
            advances_on_arrival=self.suite.advances_on_arrival,
        )

    def outing(self, index: int) -> Outing:
        """Task number `index`, not rendered."""
        check_count("task", index, 0, (self.size or 2**62) - 1)
        rng = np.random.default_rng([VERSION, *f"{self.name} {self.split}".encode(), index])
        homes = self.homes or SPLIT_HOMES[self.split]
        for attempt in range(_TRIES):
            # A home with no such task gives way to one that no other task of a fixed split has.
            home = make_home(homes[(index + FIXED_TASKS * (attempt // _TRIES_A_HOME)) % len(homes)])
            script = Script(home, rng)
            goal_frames = self.suite.write(script, index)
            if self._fits(goal_frames) and self._is_fair(outing := Outing(home, script.perform(), goal_frames)):
                return outing
        raise ValueError(f"home {home.seed} has no room for task {index} of {self.name!r}; pass other homes")

    def _fits(self, goal_frames: list[int]) -> bool:
        """Whether the script meets every deadline, even where an early arrival brings the next one forward."""
        suite = self.suite
        allowed = suite.horizon * (0.75 if suite.advances_on_arrival else 1)
        in_time = all(end - start <= allowed for start, end in pairwise([0, *goal_frames]))
        return in_time and len(goal_frames) == suite.goals

    def _is_fair(self, outing: Outing) -> bool:
        """Whether it suits the suite, no goal starts solved or faces a blank wall, and nothing stops the script."""
        home, poses, goal_frames = outing
        stops = poses[[0, *goal_frames]]
        if self.suite.check and not self.suite.check(home, stops):
            return False
        far = mje(stops[:-1], stops[1:])[:, 2] > _MARGIN * SUCCESS_MJE
        turned = gaze_error(stops[:-1], stops[1:]) > _MARGIN * SUCCESS_GAZE
        depth = coarse_views(home, Camera(), stops[1:]).depth.mean(1)
        return bool(((far | turned) & (depth >= _LEAST_DEPTH)).all()) and is_unhindered(home, Camera(), poses)
