"""The glasses' own trajectory, which does not drift, and how they sit on the head."""

from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from ..segments import transforms

_COLUMNS = ["tracking_timestamp_us", *(f"{part}_world_device" for part in ("qw", "qx", "qy", "qz", "tx", "ty", "tz"))]


def nearest(times: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """For each of `wanted`, the index of the nearest of the ascending `times`."""
    after = np.searchsorted(times, wanted).clip(1, len(times) - 1)
    return after - (wanted - times[after - 1] <= times[after] - wanted)


class Trajectory:
    """A `closed_loop_trajectory.csv`."""

    def __init__(self, path: Path) -> None:
        try:
            with path.open(encoding="utf-8-sig") as file:
                names = file.readline().strip().split(",")
                columns = [names.index(name) for name in ("graph_uid", *_COLUMNS)]
                table = np.loadtxt(
                    file,
                    delimiter=",",
                    usecols=columns,
                    converters={columns[0]: lambda uid: hash(uid) % 2**48},
                    ndmin=2,
                )
            if len(table) < 2 or (np.diff(table[:, 1]) < 0).any():
                raise ValueError("it has no rows, or they are out of order")
        except (OSError, ValueError) as error:
            raise ValueError(f"cannot use {path} ({error}); download it again") from error
        self.times = 1000 * table[:, 1].astype(np.int64)
        """(samples,) nanoseconds of the device's clock."""
        self.worlds = table[:, 0]
        """(samples,): poses share a world frame only where these are equal."""
        self._poses = table[:, 2:]

    def world_from_device(self, samples: np.ndarray) -> np.ndarray:
        """(N, 4, 4): the glasses' transforms at `samples` (N,), in metres."""
        return transforms(self._poses[samples, :4], self._poses[samples, 4:])


def solve_hand_eye(device_path: np.ndarray, head_path: np.ndarray, unbroken: np.ndarray) -> np.ndarray:
    """The constant device-from-head transform (4, 4), from each one's poses (M + 1, 4, 4) in its own world.

    The transform Z solves `device @ Z = Z @ head` for their `unbroken` (M,) short moves, in which drift barely shows.
    """
    device, head = (np.linalg.solve(path[:-1], path[1:])[unbroken] for path in (device_path, head_path))
    a, b = (Rotation.from_matrix(moves[:, :3, :3]).as_rotvec() for moves in (device, head))
    if len(b) < 10 or np.linalg.svd(b, compute_uv=False)[1] < 0.05:
        raise ValueError("its head never turns about two axes, so the glasses' place on it cannot be found")
    turn = Rotation.align_vectors(a, b)[0].as_matrix()
    if np.median(np.linalg.norm(a - b @ turn.T, axis=1)) > 0.5 * np.median(np.linalg.norm(a, axis=1)):
        raise ValueError("its head and glasses do not turn together; check that its files are of one sequence")
    known = head[:, :3, 3] @ turn.T - device[:, :3, 3]
    # A steady drift of the suit, along its world's axes and about its vertical, would bias the shift. So fit that too.
    starts = head_path[:-1][unbroken]
    drift = np.dstack([np.tile(np.eye(3), (len(starts), 1, 1)), np.cross([0, 0, 1], starts[:, :3, 3])])
    effects = np.dstack([device[:, :3, :3] - np.eye(3), turn @ starts[:, :3, :3].mT @ drift])
    shift = np.linalg.lstsq(effects.reshape(-1, 7), known.ravel())[0][:3]
    return np.block([[turn, shift[:, None]], [np.eye(4)[3]]])
