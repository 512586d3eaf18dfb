"""A raw Nymeria sequence: the video, the glasses' trajectory and the body suit, brought onto one clock and world."""

from pathlib import Path

import numpy as np

from ...body.skeleton import FPS, HEAD
from ..segments import measure_bones, to_poses
from .sensor import mounted
from .suit import BodySuit
from .take import Take
from .tracking import Trajectory, nearest, solve_hand_eye
from .vrs import AriaVideo

BODY = Path("body/xdata.npz")
_SECOND = 10**9
_GAP = _SECOND // 20  # how far the nearest frame or device pose may be
_MOVE = 24  # suit samples, 0.1 s: long enough to stand out from noise


def read_raw(folder: Path) -> list[Take]:
    """The sequence, cut wherever the video or the tracking has a gap."""
    suit = BodySuit(folder / BODY)
    video = AriaVideo(folder / "recording_head/data/data.vrs")
    trajectory = Trajectory(folder / "recording_head/mps/slam/closed_loop_trajectory.csv")
    first = max(suit.times[0], video.times[0]) + _SECOND
    last = min(suit.times[-1], video.times[-1]) - _SECOND
    if last - first < 3 * _SECOND:
        raise ValueError(
            "its body and video overlap by less than 5 s of time code; check that they are of one sequence"
        )

    def track(times: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The device's poses (T, 4, 4) at these time codes, and their worlds (T,), which are NaN in a gap."""
        samples = nearest(trajectory.times, wanted := video.device_times(times))
        found = np.abs(trajectory.times[samples] - wanted) <= _GAP
        return trajectory.world_from_device(samples), np.where(found, trajectory.worlds[samples], np.nan)

    samples = np.flatnonzero((suit.times >= first) & (suit.times <= last))[::_MOVE]
    (device, worlds) = track(suit.times[samples])
    head = suit.segments(samples)[:, HEAD]
    if not (unbroken := worlds[:-1] == worlds[1:]).any():
        raise ValueError("its trajectory does not cover its video; check that they are of one sequence")
    device_from_head = solve_hand_eye(device, head, unbroken)
    camera = mounted(video.lens, np.linalg.solve(device_from_head, video.device_from_camera))

    # The body is looked up at each chosen frame's own time, so that a quick turn of the head stays aligned with it.
    frames = nearest(video.times, ticks := np.arange(first, last, _SECOND // FPS))
    (device, worlds) = track(video.times[frames])
    segments = suit.segments(nearest(suit.times, video.times[frames]))
    worlds[np.abs(video.times[frames] - ticks) > _GAP] = np.nan
    segments = (device @ device_from_head @ np.linalg.inv(segments[:, HEAD]))[:, None] @ segments  # undoes the drift
    poses = to_poses(segments)
    offsets = measure_bones(segments)

    def take(rows: np.ndarray) -> Take:
        return Take(poses[rows], offsets, camera, lambda frame: video.picture(int(frames[rows[frame]])))

    stretches = np.split(np.arange(len(frames)), np.flatnonzero(worlds[:-1] != worlds[1:]) + 1)
    return [take(rows) for rows in stretches if len(rows) > 1]
