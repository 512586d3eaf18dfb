"""A procedural person who goes about a home: walks, turns, looks around, bends, reaches and handles things."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import scipy  # which imports its parts on first use
from torch import Tensor

from ..body.skeleton import FPS
from .navigation import floor_plan
from .posture import Cues, pose_body
from .solids import Home


@dataclass(frozen=True)
class _Intent:
    """One frame of the script, before smoothing. Metres and radians, in the home's frame."""

    x: float
    y: float
    yaw: float  # unwrapped
    crouch: float = 0.0
    lean: float = 0.0
    look_yaw: float = 0.0  # from the body's heading
    look_down: float = 0.0
    right_reach: float = 0.0  # 0 at rest, 1 at the target
    left_reach: float = 0.0
    right_lift: float = 0.0  # 0 hanging, 1 held before the chest
    left_lift: float = 0.0
    target_x: float = 0.0
    target_y: float = 0.0
    target_z: float = 1.0


def wrap(angle: float) -> float:
    """The same direction, within ±π."""
    return (angle + math.pi) % math.tau - math.pi


def looking_at(height: float) -> float:
    """Radians to look down, at a thing within reach that is `height` metres up."""
    return float(np.clip(0.6 * (1.4 - height), -0.2, 0.5))


class Script:
    """What the actor is to do, frame by frame, from a random place. Metres and radians, in the home's frame."""

    def __init__(self, home: Home, rng: np.random.Generator) -> None:
        self.home = home
        self.rng = rng
        self.plan = floor_plan(home.seed)
        self.begin(rng.choice(self.plan.points), rng.uniform(-math.pi, math.pi))

    def begin(self, xy: np.ndarray, yaw: float) -> None:
        """Start afresh, standing at `xy` (2,)."""
        x, y = xy
        self.frames = [_Intent(x, y, yaw, target_x=x, target_y=y)]

    def stand_for(self, handle: np.ndarray) -> np.ndarray | None:
        """Where to stand (2,) to reach one of the home's handles (5,), if there is room."""
        spot = handle[:2] - 0.3 * handle[3:]
        stand = self.plan.points[self.plan.nearest(spot)]
        return stand if np.linalg.norm(stand - spot) < 0.25 else None

    @cached_property
    def things(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """The handles that can be reached, each with where to stand."""
        return [(handle, stand) for handle in self.home.handles if (stand := self.stand_for(handle)) is not None]

    @property
    def xy(self) -> np.ndarray:
        """(2,): where the last frame stands."""
        return np.array([self.frames[-1].x, self.frames[-1].y])

    def hold(self, count: float, **changes: float) -> None:
        """Add `count` frames like the last, but for `changes` to its `_Intent`."""
        self.frames += [replace(self.frames[-1], **changes)] * int(count)

    def turn(self, heading: float, rate: float) -> None:
        """Turn on the spot until nearly facing `heading`, by `rate` radians a frame."""
        while abs(left := wrap(heading - self.frames[-1].yaw)) > 0.3:
            self.hold(1, yaw=self.frames[-1].yaw + np.clip(left, -rate, rate), look_yaw=np.clip(left / 3, -0.4, 0.4))

    def walk(self, end: np.ndarray) -> None:
        """Walk round the furniture to the free place nearest `end` (2,)."""
        route = self.plan.route(self.xy, end)
        along = np.r_[0, np.linalg.norm(np.diff(route, axis=0), axis=1).cumsum()]
        shuffles = along[-1] < 1.5  # a step or two, sideways or back, without turning
        pace = self.rng.uniform(0.6, 1.1) if shuffles else self.rng.uniform(0.9, 1.7)
        look_down, slant = self.rng.normal([0.08, 0], [0.14, 0.3])  # hips rarely point quite where one goes
        for distance in np.linspace(0, along[-1], math.ceil(along[-1] / pace * FPS) + 1)[1:]:
            here, ahead = (np.array([np.interp(d, along, a) for a in route.T]) for d in (distance, distance + 0.5))
            left = wrap(math.atan2(*(ahead - self.xy)[::-1]) + slant - self.frames[-1].yaw) * (not shuffles)
            if abs(left) > 1.5:
                self.turn(self.frames[-1].yaw + left - math.copysign(0.7, left), 0.45)
                left = math.copysign(0.7, left)
            yaw = self.frames[-1].yaw + np.clip(0.5 * left, -0.35, 0.35)
            self.hold(1, x=here[0], y=here[1], yaw=yaw, look_yaw=0.4 * left - 0.6 * slant, look_down=look_down)

    def reach(self, count: float, side: str) -> None:
        """Add `count` frames with the "right" or "left" hand at the target, bending if that is low."""
        low = max(0.0, 1.1 - self.frames[-1].target_z)
        self.hold(count, lean=0.9 * low, crouch=0.5 * low**2, **{f"{side}_reach": 1.0})

    def fetch(self) -> None:
        """Go to a thing, most often a near one, and reach for it once or twice."""
        nearness = np.exp(-np.linalg.norm([stand - self.xy for _, stand in self.things], axis=1) / 2)
        handle, stand = self.things[self.rng.choice(len(nearness), p=nearness / nearness.sum())]
        x, y, z, *facing = handle.tolist()
        self.hold(1, target_x=x, target_y=y, target_z=z)
        self.walk(stand)
        self.turn(math.atan2(facing[1], facing[0]), 0.35)
        for _ in range(self.rng.integers(1, 3)):
            side = self.rng.choice(["right", "left"], p=[0.6, 0.4])
            self.hold(2, look_yaw=self.rng.normal(0, 0.12), look_down=looking_at(z))
            self.reach(self.rng.uniform(4, 9), side)
            self.hold(self.rng.uniform(3, 7), lean=0.0, crouch=0.0, **{f"{side}_reach": 0.0, f"{side}_lift": 0.8})

    def wander(self) -> None:
        """Walk to somewhere near."""
        self.walk(self.xy + self.rng.normal(0, self.rng.choice([0.8, 2.5]), 2))

    def look_around(self) -> None:
        """Glance about, then face some part of the home."""
        for _ in range(self.rng.integers(2, 4)):
            self.hold(self.rng.uniform(3, 8), look_yaw=self.rng.normal(0, 0.45), look_down=self.rng.normal(0.05, 0.2))
        self.turn(math.atan2(*(self.rng.choice(self.plan.points) - self.xy)[::-1]), 0.3)

    def gesture(self) -> None:
        """Move the hands before the chest."""
        for _ in range(self.rng.integers(2, 5)):
            right, left = self.rng.uniform(0.6, 1.4, 2) * (self.rng.random(2) < 0.7)
            self.hold(self.rng.uniform(3, 7), right_lift=right, left_lift=left, look_down=self.rng.normal(0.2, 0.15))

    def perform(self, frames: int | None = None) -> Tensor:
        """Poses (T, 48) for the first `frames` of the script, or for all of it."""
        sharp = np.array([[*vars(frame).values()] for frame in self.frames])
        intent = scipy.ndimage.gaussian_filter1d(sharp, 0.9, axis=0, mode="nearest")
        xy, yaw, crouch, lean, look, reach, lift, target = np.split(intent[:frames], [2, 3, 4, 5, 7, 9, 11], axis=1)
        return pose_body(Cues(xy, yaw[:, 0], crouch[:, 0], lean[:, 0], look, reach, lift, target), self.home, self.rng)


def act_out(home: Home, frames: int, rng: np.random.Generator) -> Tensor:
    """`frames` poses (frames, 48) at 4 a second, in the home's frame."""
    script = Script(home, rng)
    activities = [script.fetch if script.things else script.wander, script.wander]
    activities += [script.look_around, script.gesture]
    while len(script.frames) < frames:
        activities[rng.choice(4, p=[0.28, 0.42, 0.13, 0.17])]()
        if rng.random() < 0.7:
            script.hold(2, right_lift=0.0, left_lift=0.0)
    return script.perform(frames)
