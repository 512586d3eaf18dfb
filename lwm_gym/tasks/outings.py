"""What the actor does in each suite's tasks. Any change to these draws needs a new `suites.VERSION`.

A writer fills a `Script` for task `number`, and returns each goal's frame, or none if its draw came to nothing. A
check then judges the poses (1 + G, 48) of the start and the goals. Both assume the default camera, so that a task is
the same for every world model.
"""

import math

import numpy as np
from torch import Tensor

from ..body.camera import Camera
from ..body.success import hands_in_view
from ..sim.actor import Script, looking_at, wrap
from ..sim.events import IN_SIGHT, Sight, coarse_views, reaching_hands, sight
from ..sim.solids import Home

WALK_BANDS = ((1.0, 2.0), (2.0, 4.0), (4.0, 6.0))
"""Metres in a straight line. Tasks take them in turn."""
_EYE = 1.6  # metres above the floor
_OPEN = 1.8  # metres ahead that make a view more than a blank wall
_TURN = 0.5  # radians a frame
_SETTLE = 3  # frames, after which the script's smoothing has died away


def _bearing(start: np.ndarray, end: np.ndarray) -> float:
    return math.atan2(end[1] - start[1], end[0] - start[0])


def _ranges(home: Home, xy: np.ndarray, rays: np.ndarray) -> np.ndarray:
    """`Home.free_range` at eye height, for level `rays` (R, 2)."""
    return home.free_range(np.r_[xy, _EYE].astype(np.float32), np.c_[rays, np.zeros(len(rays))].astype(np.float32))


def _open_heading(script: Script, xy: np.ndarray, around: float = 0.0, spread: float = math.pi) -> float:
    """A random heading within `spread` of `around` that has a view from `xy`; or else the best of those tried."""
    headings = around + script.rng.uniform(-spread, spread, 12)
    ranges = _ranges(script.home, xy, np.c_[np.cos(headings), np.sin(headings)])
    return float(headings[np.minimum(ranges, _OPEN).argmax()])


def _place(
    script: Script, origin: np.ndarray, metres: tuple[float, float], bedroom: bool | None, seen: bool | None
) -> np.ndarray | None:
    """A random free place (2,) so many `metres` from `origin`: in that room or not, and `seen` from it or hidden."""
    points = script.plan.points
    distances = np.hypot(*(points - origin).T)
    suits = (distances >= metres[0]) & (distances <= metres[1])
    if bedroom is not None:
        suits &= (points[:, 0] > script.home.divide) == bedroom
        suits &= np.abs(points[:, 0] - script.home.divide) > 0.5
    places = script.rng.permutation(points[suits])[:16]
    if seen is not None:
        places = places[(_ranges(script.home, origin, places - origin) > 1) == seen]
    return places[0] if len(places) else None


def _in_bedroom(script: Script) -> bool:
    return bool(script.xy[0] > script.home.divide)


def _begin(script: Script, xy: np.ndarray, heading: float) -> None:
    script.begin(xy, heading)
    script.hold(1)  # or the smoothing would start it in mid-stride


def _settle(script: Script, heading: float, look_yaw: float = 0.0, look_down: float = 0.05) -> list[int]:
    """Come to rest facing `heading`, which makes a goal."""
    script.turn(heading, _TURN)
    yaw = script.frames[-1].yaw
    script.hold(_SETTLE, yaw=yaw + wrap(heading - yaw), look_yaw=look_yaw, look_down=look_down)
    return [len(script.frames) - 1]


def _go(script: Script, end: np.ndarray | None, around: float = 0.0, spread: float = math.pi) -> list[int]:
    """Walk to `end`, if there is one, and settle there with a view."""
    if end is None:
        return []
    script.walk(end)
    return _settle(script, _open_heading(script, end, around, spread))


def _sight(home: Home, poses: Tensor) -> Sight:
    return sight(home, Camera(), coarse_views(home, Camera(), poses))


def look(script: Script, number: int) -> list[int]:
    """Turn the body and the head, on the spot."""
    rng = script.rng
    heading = _open_heading(script, script.xy)
    _begin(script, script.xy, heading)
    side = rng.choice([-1, 1])
    wanted = _open_heading(script, script.xy, heading + side * 1.1, 0.8)
    return _settle(script, wanted, side * rng.uniform(0, 0.5), rng.uniform(-0.25, 0.4))


def reach(script: Script, number: int) -> list[int]:
    """Step up to a thing, and put a hand to it: the right in even tasks."""
    handle = script.rng.choice(script.home.handles)
    stand = script.stand_for(handle)
    if stand is None or (start := _place(script, stand - 0.4 * handle[3:], (0, 0.25), None, None)) is None:
        return []
    x, y, z, *facing = handle.tolist()
    heading = math.atan2(facing[1], facing[0])
    script.begin(start, heading + script.rng.uniform(-0.3, 0.3))
    script.hold(1, target_x=x, target_y=y, target_z=z)
    script.walk(stand)
    script.hold(1, yaw=heading, look_yaw=0.0, look_down=looking_at(z))
    script.reach(_SETTLE, "left" if number % 2 else "right")
    return [len(script.frames) - 1]


def shows_a_reach(home: Home, poses: Tensor) -> bool:
    """The goal image shows a hand at a thing."""
    return bool((reaching_hands(home, poses[1:]) & hands_in_view(Camera(), poses[1:]).numpy()).any())


def walk(script: Script, number: int) -> list[int]:
    """Walk to a place ahead."""
    nearest, farthest = WALK_BANDS[number % len(WALK_BANDS)]
    start = script.xy
    end = _place(script, start, (nearest + 0.15, farthest - 0.15), None, seen=True)  # the pelvis sways
    if end is None:
        return []
    _begin(script, start, _bearing(start, end) + script.rng.uniform(-0.5, 0.5))
    return _go(script, end, _bearing(start, end), 0.7)


def is_in_sight(home: Home, poses: Tensor) -> bool:
    """With room to spare, the start shows enough of the goal's view."""
    return _sight(home, poses).in_view >= 2 * IN_SIGHT


def doorway(script: Script, number: int) -> list[int]:
    """Walk through the doorway ahead: into the bedroom in even tasks, and out of it in odd ones."""
    points = script.plan.points
    door = points[np.abs(points[:, 0] - script.home.divide).argsort(kind="stable")[:4]].mean(0)
    start = _place(script, door, (1.0, 3.0), bedroom=bool(number % 2), seen=True)
    if start is None:
        return []
    _begin(script, start, _bearing(start, door) + script.rng.uniform(-0.4, 0.4))
    end = _place(script, door, (0.8, 2.0), bedroom=not number % 2, seen=True)
    return _go(script, end, math.pi * (number % 2), 1.2)


def search(script: Script, number: int) -> list[int]:
    """Go to a hidden place in the other room."""
    _begin(script, script.xy, _open_heading(script, script.xy))
    return _go(script, _place(script, script.xy, (2.0, 7.0), bedroom=not _in_bedroom(script), seen=False))


def is_hidden(home: Home, poses: Tensor) -> bool:
    """The start shows none of the goal's view, and turning round would show hardly any."""
    shares = _sight(home, poses)
    return shares.in_view == 0 and shares.unhidden <= 0.1


def tour(script: Script, number: int) -> list[int]:
    """Visit two places in the other room, and then two in the first."""
    _begin(script, script.xy, _open_heading(script, script.xy))
    first = _in_bedroom(script)
    frames = []
    for bedroom in (not first, not first, first, first):
        frames += _go(script, _place(script, script.xy, (1.5, 5.0), bedroom, None))
    return frames
