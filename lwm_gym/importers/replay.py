"""Fills a dataset by replaying motion in simulated homes."""

from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from ..body.poses import euler_to_matrix, mirror, pack, unpack
from ..body.skeleton import DEFAULT_OFFSETS, HEAD, JOINTS, PELVIS
from ..datasets.dataset import Dataset, Labels, file_name
from ..sim.actor import act_out
from ..sim.homes import TRAINING_HOMES, make_home
from ..sim.placement import Placement, find_placement, place
from ..sim.render import render
from .mocap.files import hash_motion, read_motion
from .mocap.motion import Motion
from .mocap.retarget import Hints

SOURCE_DIGITS = 12  # of a motion file's SHA-256
_SHORTEST = 9  # frames: a start and a goal
_LONGEST = 1200  # frames, which bounds the memory of one recording


def record(dataset: Dataset, name: str, clip: str, subject: str, source: str, home: int, poses: Tensor) -> None:
    """Render `poses` (T, 48), given in the home's frame, into the dataset, unless it has them already."""
    if not dataset.path_of(name).exists():
        camera = dataset.header.camera
        size = dataset.header.image_size
        parts = [render(make_home(home), camera, size, part) for part in poses.split(32)]
        images, depth = (torch.cat(part) for part in zip(*parts, strict=True))
        dataset.add(name, Labels(clip, subject, f"home-{home}", home, source), images, poses, DEFAULT_OFFSETS, depth)


def record_actor(dataset: Dataset, seed: int, number: int, frames: int, homes: Sequence[int]) -> str:
    """Add one recording of the procedural actor. As a job, it has nothing to remark."""
    name = f"actor-{seed}-{number}-{frames}-{homes[0]}"
    home = homes[number % len(homes)]
    if not dataset.path_of(name).exists():
        poses = act_out(make_home(home), frames, np.random.default_rng([seed, number]))
        record(dataset, name, name, "actor", f"actor-{seed}-{number}-{home}", home, poses)
    return ""


def find_home(
    poses: Tensor, homes: Sequence[int], rng: np.random.Generator, tries: int
) -> tuple[int, Placement] | None:
    """A random one of `homes` with room for the motion (T, 48), and where."""
    for home in rng.choice(homes, tries).tolist():
        if placement := find_placement(make_home(home), poses, rng):
            return home, placement
    return None


def import_motion(
    dataset: Dataset,
    path: Path,
    subject: str,
    homes: Sequence[int],
    replays: int,
    seed: int,
    hints: Hints,
    clips: Collection[str] = (),
) -> str:
    """Add a motion file. Returns a remark if some of its frames found no room in a home.

    Replays after the first are varied for training. Importing a file again adds only what is missing, even under
    another name if `clips` are those that the dataset has of it.
    """
    motion = read_motion(path, hints)
    if len(original := motion.resample()) < _SHORTEST:
        raise ValueError(f"cannot import {path}: it lasts {len(motion.poses) / motion.fps:.1f} s, and a task needs 2 s")
    hashed = hash_motion(path)
    source = hashed.hexdigest()[:SOURCE_DIGITS]
    settings = [seed, homes[0], hints.up, subject, *sorted(hints.joints.items()), *["mirrored"] * hints.mirrored]
    # Only those that are set count, so that a dataset made without them is added to under the same names.
    settings += [str(hint) for hint in (hints.head_axes, hints.centre_head, hints.fps) if hint]
    if len(homes) != len(TRAINING_HOMES):
        settings.append(f"{len(homes)} homes")
    hashed.update(" ".join(map(str, settings)).encode())
    digest = hashed.hexdigest()[:8]
    clip = next((name for name in clips if name.endswith(f"-{digest}")), f"{file_name(path.stem)}-{digest}")
    kept = np.zeros(len(original), bool)
    for replay in range(replays):
        rng = np.random.default_rng([int(digest, 16), replay])
        poses = _vary(motion, replay, rng) if replay else original
        for start, home, piece in _pieces(poses, 0, homes, rng):
            record(dataset, f"{clip}-{replay}-{start}", clip, subject, source, home, piece)
            kept[start : start + len(piece)] |= replay == 0
    if not kept.any():
        raise ValueError(f"cannot import {path}: no 2 s of it fit in a home (it runs too far, or climbs too high)")
    return "" if kept.all() else f"{path}: left out {1 - kept.mean():.0%} of the frames, which fit in no home"


def _vary(motion: Motion, replay: int, rng: np.random.Generator) -> Tensor:
    """Another phase and speed, mirrored every other time, with the head and pelvis sitting a little differently."""
    position, rotations = unpack(motion.resample(rng.random(), rng.uniform(0.7, 1.15)))
    tilt = np.zeros((JOINTS, 3), np.float32)
    tilt[HEAD] = rng.normal([0, -0.1, 0], [0.04, 0.17, 0.1])
    tilt[PELVIS] = rng.normal(0, [0.02, 0.07, 0.04])
    poses = pack(position, rotations @ euler_to_matrix(torch.from_numpy(tilt)))
    return mirror(poses) if replay % 2 else poses


def _pieces(
    poses: Tensor, start: int, homes: Sequence[int], rng: np.random.Generator
) -> Iterator[tuple[int, int, Tensor]]:
    """(first frame, home, placed poses): the whole motion if it fits, or else halves that overlap by 2 s."""
    if len(poses) < _SHORTEST:
        return
    if len(poses) <= _LONGEST and (found := find_home(poses, homes, rng, tries=5)):
        yield start, found[0], place(poses, found[1])
    elif len(poses) > _SHORTEST:
        cut = (len(poses) - _SHORTEST + 1) // 2
        yield from _pieces(poses[: cut + _SHORTEST - 1], start, homes, rng)
        yield from _pieces(poses[cut:], start + cut, homes, rng)
