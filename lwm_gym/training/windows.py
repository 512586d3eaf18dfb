"""Random batches of (context, future) windows from dataset folders. Only the rows that a batch needs are read."""

import copy
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import adaptive_avg_pool2d

from ..body.poses import relative
from ..body.waypoints import project_waypoints
from ..core.images import reframe
from ..core.records import Context
from ..datasets.dataset import Dataset, Recording, read_rows
from ..tasks.shape import frames_before
from ..tasks.sources import worth_starting

Start = tuple[Recording, int]


def read_depth(frames: Sequence[Start]) -> Tensor:
    """(N, 1, H, H) float16 metres, at the recordings' own size; 0 where none was measured."""
    return torch.stack([_depth_of(recording, frame) for recording, frame in frames])


def _depth_of(recording: Recording, frame: int) -> Tensor:
    if recording.has_depth:
        return recording.read("depth", [frame])
    return torch.zeros_like(recording.read("images", [frame])[:, 0], dtype=torch.float16)


def pool_log_depth(depth: Tensor, side: int) -> Tensor:
    """Metres (N, 1, H, H) -> (N, 1, side, side) log metres; NaN where none was measured."""
    measured = (depth > 0).float()
    logs = measured * depth.float().clamp(0.05, 20).log()
    return adaptive_avg_pool2d(logs, side) / adaptive_avg_pool2d(measured, side)


class Batch(NamedTuple):
    """N windows, and where each was cut from."""

    context: Context
    future: Tensor  # (N, horizon, 48) poses, in the current pelvis frame
    starts: list[Start]

    def rows(self, rows: np.ndarray) -> "Batch":
        """Those numbered `rows`, which may repeat."""
        context = self.context.rows(rows.tolist()).expand(len(rows))
        return Batch(context, self.future[rows], [self.starts[row] for row in rows])

    def waypoints(self, depth: bool) -> Tensor:
        """(N, 4, 2 or 3): the last pose's leaves, through each wearer's own camera."""
        groups = defaultdict(list)
        points = torch.empty(len(self.future), 4, 2 + depth)
        for row, (recording, _) in enumerate(self.starts):
            groups[recording.camera].append(row)
        for camera, rows in groups.items():
            start = self.context.poses[rows, -1]
            goal = self.future[rows, -1]
            offsets = self.context.offsets[rows]
            points[rows] = project_waypoints(camera, start, goal, offsets, depth)
        return points


class Windows:
    """Windows that fail the task filter are drawn `idle_weight` times as often as those that pass.

    Images are cut to `crop` and resized to `image_size`, by default the datasets' own.
    """

    def __init__(
        self, folders: Sequence[Path], horizon: int, idle_weight: float, image_size: int | None = None, crop: float = 1
    ) -> None:
        datasets = [Dataset(folder) for folder in folders]
        headers = [dataset.header for dataset in datasets]
        if len({(header.has_bodies and header.camera, header.image_size) for header in headers}) != 1:
            raise ValueError("name at least one dataset folder; several must share their camera and image size")
        self.camera = replace(datasets[0].header.camera, crop=crop)
        self.horizon = horizon
        self.image_size = image_size or datasets[0].header.image_size
        self.recordings = [r for dataset in datasets for r in dataset.recordings.values() if r.length > horizon]
        if not self.recordings:
            raise ValueError(f"no recording in {', '.join(map(str, folders))} is longer than {horizon} frames")
        self._ends = np.cumsum([recording.length - horizon for recording in self.recordings])
        weights = np.ones(self._ends[-1])
        if idle_weight != 1:
            worth = np.concatenate([worth_starting(recording, horizon) for recording in self.recordings])
            weights[~worth] = idle_weight
        self._cumulative = weights.cumsum()
        if self._cumulative[-1] == 0:
            raise ValueError("no window has a goal that is in view and 0.1 m away; import more varied motion")

    def favouring(self, weigh: Callable[[Recording], np.ndarray]) -> "Windows":
        """The same windows, each drawn more often by the factor that `weigh` gives it among its recording's."""
        favoured = copy.copy(self)
        factors = np.concatenate([weigh(recording) for recording in self.recordings])
        favoured._cumulative = (np.diff(self._cumulative, prepend=0) * factors).cumsum()
        return favoured

    def reframe(self, images: Tensor) -> Tensor:
        """Images (..., 3, H, H), cropped and resized as the model takes them."""
        return reframe(images, self.image_size, self.camera.crop)

    def starts(self, chances: np.ndarray) -> list[Start]:
        """Where a window begins, for each of `chances`, (N,) from 0 to 1."""
        picks = np.searchsorted(self._cumulative, chances * self._cumulative[-1], side="right")
        numbers = np.searchsorted(self._ends, picks, side="right")
        frames = picks - np.concatenate([[0], self._ends])[numbers]
        return [(self.recordings[number], frame) for number, frame in zip(numbers, frames.tolist(), strict=True)]

    def sample(self, chances: np.ndarray, context_frames: int) -> Batch:
        """A window for each of `chances`, (N,) from 0 to 1."""
        starts = self.starts(chances)
        rows = []
        for recording, start in starts:
            frames = frames_before(start + self.horizon, context_frames + self.horizon)
            rows.append(read_rows(recording.path, images=frames[:context_frames], poses=frames, offsets=None))
        images, poses, offsets = (torch.stack(column) for column in zip(*rows, strict=True))
        past, future = poses.split([context_frames, self.horizon], 1)
        return Batch(Context.from_path(self.reframe(images), past, offsets), relative(future, past[:, -1:]), starts)

    def images_ahead(self, starts: Sequence[Start], ahead: Sequence[int]) -> Tensor:
        """(N, 3, H, H): each window's frame, `ahead[i]` frames after its start."""
        pairs = zip(starts, ahead, strict=True)
        return self.reframe(torch.cat([recording.read("images", [start + skip]) for (recording, start), skip in pairs]))
