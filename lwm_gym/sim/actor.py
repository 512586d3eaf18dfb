"""A procedural person who goes about a home: walks, turns, looks around, bends, reaches and handles things."""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy.ndimage import gaussian_filter1d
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


def _wrap(angle: float) -> float:
    return (angle + math.pi) % math.tau - math.pi


class _Script:
    def __init__(self, home: Home, rng: np.random.Generator) -> None:
        self.rng, self.plan = rng, floor_plan(home.seed)
        spots = home.handles[:, :2] - 0.3 * home.handles[:, 3:]
        stands = self.plan.points[[self.plan.nearest(spot) for spot in spots]]
        usable = np.linalg.norm(stands - spots, axis=1) < 0.25
        self.handles, self.stands = home.handles[usable], stands[usable]
        x, y = rng.choice(self.plan.points)
        self.frames = [_Intent(x, y, rng.uniform(-math.pi, math.pi), target_x=x, target_y=y)]

    @property
    def xy(self) -> np.ndarray:
        return np.array([self.frames[-1].x, self.frames[-1].y])

    def hold(self, count: float, **changes: float) -> None:
        self.frames += [replace(self.frames[-1], **changes)] * int(count)

    def turn(self, heading: float, rate: float) -> None:
        while abs(left := _wrap(heading - self.frames[-1].yaw)) > 0.3:
            self.hold(1, yaw=self.frames[-1].yaw + np.clip(left, -rate, rate), look_yaw=np.clip(left / 3, -0.4, 0.4))

    def walk(self, end: np.ndarray) -> None:
        route = self.plan.route(self.xy, end)
        along = np.r_[0, np.linalg.norm(np.diff(route, axis=0), axis=1).cumsum()]
        shuffles = along[-1] < 1.5  # a step or two, sideways or back, without turning
        pace = self.rng.uniform(0.6, 1.1) if shuffles else self.rng.uniform(0.9, 1.7)
        look_down, slant = self.rng.normal([0.08, 0], [0.14, 0.3])  # hips rarely point quite where one goes
        for distance in np.linspace(0, along[-1], math.ceil(along[-1] / pace * FPS) + 1)[1:]:
            here, ahead = (np.array([np.interp(d, along, a) for a in route.T]) for d in (distance, distance + 0.5))
            left = _wrap(math.atan2(*(ahead - self.xy)[::-1]) + slant - self.frames[-1].yaw) * (not shuffles)
            if abs(left) > 1.5:
                self.turn(self.frames[-1].yaw + left - math.copysign(0.7, left), 0.45)
                left = math.copysign(0.7, left)
            yaw = self.frames[-1].yaw + np.clip(0.5 * left, -0.35, 0.35)
            self.hold(1, x=here[0], y=here[1], yaw=yaw, look_yaw=0.4 * left - 0.6 * slant, look_down=look_down)

    def fetch(self) -> None:
        """Go to a thing, most often a near one, and reach for it once or twice."""
        nearness = np.exp(-np.linalg.norm(self.stands - self.xy, axis=1) / 2)
        choice = self.rng.choice(len(nearness), p=nearness / nearness.sum())
        x, y, z, *facing = self.handles[choice].tolist()
        self.hold(1, target_x=x, target_y=y, target_z=z)
        self.walk(self.stands[choice])
        self.turn(math.atan2(facing[1], facing[0]), 0.35)
        for _ in range(self.rng.integers(1, 3)):
            side, low = self.rng.choice(["right", "left"], p=[0.6, 0.4]), max(0.0, 1.1 - z)
            self.hold(2, look_yaw=self.rng.normal(0, 0.12), look_down=np.clip(0.6 * (1.4 - z), -0.2, 0.5))
            self.hold(self.rng.uniform(4, 9), lean=0.9 * low, crouch=0.5 * low**2, **{f"{side}_reach": 1.0})
            self.hold(self.rng.uniform(3, 7), lean=0.0, crouch=0.0, **{f"{side}_reach": 0.0, f"{side}_lift": 0.8})

    def wander(self) -> None:
        self.walk(self.xy + self.rng.normal(0, self.rng.choice([0.8, 2.5]), 2))

    def look_around(self) -> None:
        for _ in range(self.rng.integers(2, 4)):
            self.hold(self.rng.uniform(3, 8), look_yaw=self.rng.normal(0, 0.45), look_down=self.rng.normal(0.05, 0.2))
        self.turn(math.atan2(*(self.rng.choice(self.plan.points) - self.xy)[::-1]), 0.3)

    def gesture(self) -> None:
        for _ in range(self.rng.integers(2, 5)):
            right, left = self.rng.uniform(0.6, 1.4, 2) * (self.rng.random(2) < 0.7)
            self.hold(self.rng.uniform(3, 7), right_lift=right, left_lift=left, look_down=self.rng.normal(0.2, 0.15))


def act_out(home: Home, frames: int, rng: np.random.Generator) -> Tensor:
    """`frames` poses (frames, 48) at 4 a second, in the home's frame."""
    script = _Script(home, rng)
    activities = [script.fetch if len(script.handles) else script.wander, script.wander]
    activities += [script.look_around, script.gesture]
    while len(script.frames) < frames:
        activities[rng.choice(4, p=[0.28, 0.42, 0.13, 0.17])]()
        if rng.random() < 0.7:
            script.hold(2, right_lift=0.0, left_lift=0.0)
    intent = gaussian_filter1d(
        np.array([[*vars(frame).values()] for frame in script.frames]), 0.9, axis=0, mode="nearest"
    )
    xy, yaw, crouch, lean, look, reach, lift, target = np.split(intent[:frames], [2, 3, 4, 5, 7, 9, 11], axis=1)
    return pose_body(Cues(xy, yaw[:, 0], crouch[:, 0], lean[:, 0], look, reach, lift, target), home, rng)
