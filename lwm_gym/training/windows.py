"""Random batches of (context, future) windows from dataset folders."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..body.poses import relative
from ..core.records import Context
from ..data.dataset import Dataset, Recording
from ..data.tasks import worth_planning


class Batch(NamedTuple):
    context: Context
    future: Tensor  # (N, horizon, 48) poses, in the current pelvis frame
    starts: list[tuple[Recording, int]]

    def read(self, key: str, ahead: Sequence[int]) -> Tensor:
        """Each window's images or depth, `ahead[i]` frames after its start."""
        rows = [
            recording.read(key, [start + int(skip)])
            for (recording, start), skip in zip(self.starts, ahead, strict=True)
        ]
        return torch.from_numpy(np.concatenate(rows)).to(self.future.device)


class Windows:
    """Windows that fail the task filter are drawn `idle_weight` times as often as those that pass."""

    def __init__(self, folders: Sequence[Path], horizon: int, idle_weight: float, device: torch.device) -> None:
        datasets = [Dataset(folder) for folder in folders]
        if len({(dataset.header.camera, dataset.header.image_size) for dataset in datasets}) != 1:
            raise ValueError("name at least one dataset folder; several must share their camera and image size")
        self.camera, self.image_size = datasets[0].header.camera, datasets[0].header.image_size
        self.horizon, self.device = horizon, device
        self.recordings = [r for dataset in datasets for r in dataset.recordings.values() if r.length > horizon]
        if not self.recordings:
            raise ValueError(f"no recording in {', '.join(map(str, folders))} is longer than {horizon} frames")
        self._ends = np.cumsum([recording.length - horizon for recording in self.recordings])
        worth = [worth_planning(self.camera, r.read("poses"), horizon, r.read("offsets")) for r in self.recordings]
        self._cumulative = np.where(np.concatenate(worth), 1, idle_weight).cumsum()
        if self._cumulative[-1] == 0:
            raise ValueError("no window has a goal that is in view and 0.1 m away; import more varied motion")

    def sample(self, count: int, context_frames: int, rng: np.random.Generator) -> Batch:
        picks = np.searchsorted(self._cumulative, rng.random(count) * self._cumulative[-1], side="right")
        starts, rows = [], []
        for pick, number in zip(picks.tolist(), np.searchsorted(self._ends, picks, side="right").tolist(), strict=True):
            recording = self.recordings[number]
            start = pick - int(self._ends[number]) + recording.length - self.horizon
            frames = [max(frame, 0) for frame in range(start + 1 - context_frames, start + self.horizon + 1)]
            starts.append((recording, start))
            images = recording.read("images", frames[:context_frames])
            rows.append((images, recording.read("poses", frames), recording.read("offsets")))
        images, poses, offsets = (torch.stack(column).to(self.device) for column in zip(*rows, strict=True))
        past, future = poses.split([context_frames, self.horizon], 1)
        return Batch(Context.from_world(images, past, offsets), relative(future, past[:, -1:]), starts)
