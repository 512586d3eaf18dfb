"""Adds a sequence to a dataset, at 4 frames a second."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import interpolate

from ...body.camera import Camera, Lens, pixel_rays
from ...body.skeleton import DEFAULT_OFFSETS, FPS
from ...datasets.dataset import MAX_FRAMES, Dataset, Labels, file_name
from ..pictures import LensHints, open_picture, read_values, to_square
from . import lists
from .body import complete_body, mount_camera

_SHORTEST = 9  # frames: a start and a goal
_LONGEST = 1200  # frames, which bounds the memory of one recording
_DEPTH_UNITS = 5000  # a metre
_DEPTH_LAG = 0.05  # seconds between a picture and a depth map that still belongs to it
_FASTEST = 10.0  # metres a second, at the median


@dataclass(frozen=True)
class Footage:
    """A sequence's pictures that have a pose. Opening it reads only the first of them."""

    folder: Path
    pictures: lists.Listed
    origins: Tensor  # (T, 3) metres, z up
    axes: Tensor  # (T, 3, 3) as columns
    size: tuple[int, int]  # pixels across and down
    camera: Camera
    remark: str

    @classmethod
    def open(cls, folder: Path, hints: LensHints) -> "Footage":
        """`hints` come before the folder's own calibration."""
        seconds, paths = lists.read_files(folder / lists.PICTURES)
        track = lists.read_track(folder / lists.POSES)
        (posed,) = track.covers(seconds).nonzero()
        if len(posed) < 2 or np.median(np.diff(seconds[posed])) > lists.LONGEST_GAP:
            raise ValueError(
                f"{folder} needs a picture with a pose at least every {lists.LONGEST_GAP:g} s; check that "
                f"{lists.PICTURES} and {lists.POSES} both count seconds, on one clock"
            )
        seconds = seconds[posed]
        origins, axes = map(torch.from_numpy, track.at(seconds))
        if not np.median(origins.diff(dim=0).norm(dim=1).numpy() / np.diff(seconds)) < _FASTEST:
            raise ValueError(f"the camera in {folder} moves at over {_FASTEST:g} m/s; write {lists.POSES} in metres")
        if not hints.is_given and (folder / lists.CALIBRATION).exists():
            hints = LensHints(
                calibration=tuple(lists.read_calibration(folder / lists.CALIBRATION)), fisheye=hints.fisheye
            )
        first = open_picture(paths[posed[0]])
        lens, assumption = hints.lens_of(first)
        remark = f"{folder}: {assumption}; if it is not, pass --calibration FX FY CX CY or --fov" if assumption else ""
        pictures = lists.Listed(seconds, [paths[number] for number in posed])
        return cls(folder, pictures, origins, axes, first.image.size, mount_camera(lens, axes), remark)

    def stretches(self) -> list[np.ndarray]:
        """For each recording, the number of the picture that is nearest in time to each of its frames."""
        seconds = self.pictures.seconds
        found = []
        for run in np.split(np.arange(len(seconds)), np.flatnonzero(np.diff(seconds) > lists.LONGEST_GAP) + 1):
            ticks = np.arange(seconds[run[0]], seconds[run[-1]] + 0.5 / FPS, 1 / FPS)
            shown = run[_nearest(seconds[run], ticks)]
            found += np.array_split(shown, -(-len(shown) // _LONGEST))
        if sum(map(len, found)) > MAX_FRAMES:
            raise ValueError(f"{self.folder} is over the limit of {MAX_FRAMES // FPS // 3600} hours; divide it")
        return [shown for shown in found if len(shown) >= _SHORTEST]


def import_footage(dataset: Dataset, footage: Footage, subject: str | None) -> str:
    """Add what the dataset lacks of it. Returns any remark."""
    size = dataset.header.image_size
    folder = footage.folder
    if not (stretches := footage.stretches()):
        raise ValueError(
            f"cannot import {folder}: no 2 s of it have pictures and poses throughout, and a task needs that"
        )
    depths = lists.read_files(folder / lists.DEPTHS) if (folder / lists.DEPTHS).exists() else None
    digest = hashlib.sha256(footage.origins.numpy().round(3).tobytes())
    source = f"footage-{digest.hexdigest()[:12]}"
    digest.update(repr((footage.camera, bool(depths))).encode())
    place = folder.resolve().name
    clip = f"{file_name(place)}-{digest.hexdigest()[:8]}"

    @lru_cache(maxsize=1)
    def read_image(path: Path) -> Tensor:
        if (image := open_picture(path).image).size != footage.size:
            raise ValueError(
                f"{path} has another size than the first picture; import each camera's from its own folder"
            )
        return to_square(image, size)

    for number, shown in enumerate(stretches):
        name = f"{clip}-{number}"
        if not dataset.path_of(name).exists():
            images = torch.stack([read_image(footage.pictures.paths[picture]) for picture in shown])
            poses = complete_body(footage.camera, footage.origins[shown], footage.axes[shown])
            depth = _read_depth(depths, footage.pictures.seconds[shown], footage.camera.lens, size) if depths else None
            labels = Labels(clip, subject or place, place, None, source, footage.camera)
            dataset.add(name, labels, images, poses, DEFAULT_OFFSETS, depth)
    return footage.remark


def _nearest(times: np.ndarray, wanted: Sequence[float] | np.ndarray) -> np.ndarray:
    """The place in `times`, which are in order, of the one nearest to each of `wanted`."""
    return np.searchsorted((times[1:] + times[:-1]) / 2, wanted)


def _read_depth(depths: lists.Listed, seconds: np.ndarray, lens: Lens, size: int) -> Tensor:
    """(T, size, size) metres along each ray; 0 where it is not known."""
    forward = pixel_rays(lens, size)[..., 2]
    ranges = torch.zeros(len(seconds), size, size, dtype=torch.float16)
    for frame, number in enumerate(_nearest(depths.seconds, seconds)):
        if abs(depths.seconds[number] - seconds[frame]) <= _DEPTH_LAG:
            values = read_values(depths.paths[number])
            if values.ndim != 2 or values.dtype.kind not in "iu" or values.itemsize < 2:
                raise ValueError(
                    f"{depths.paths[number]} is no 16-bit grey picture; save depth so, at {_DEPTH_UNITS} a metre, "
                    f"or remove {lists.DEPTHS}"
                )
            along_axis = interpolate(torch.from_numpy(values / _DEPTH_UNITS)[None, None], size, mode="nearest-exact")
            ranges[frame] = (along_axis[0, 0] / forward).where(forward > 0.1, 0)
    return ranges
