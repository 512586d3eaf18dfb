"""The planning benchmark: a fixed manifest of tasks on recorded motion, and the dataset folders built from it."""

import hashlib
from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import numpy as np
from torch import Tensor

from ..body.camera import Camera
from ..body.kinematics import mje
from ..body.skeleton import FPS
from ..core.storage import read_record, write_record
from ..datasets.dataset import Dataset, Header
from ..importers.mocap.files import read_motion
from ..importers.replay import SOURCE_DIGITS, find_home, record
from ..sim.homes import TRAINING_HOMES, UNSEEN_HOMES, make_home
from ..sim.placement import Placement, place
from .sources import worth_planning

Split = Literal["test", "val"]
Homes = Literal["training", "unseen"]
HOMES: dict[Homes, range] = {"training": TRAINING_HOMES, "unseen": UNSEEN_HOMES}

_KIND = "lwm-gym benchmark manifest"
_PAST = 3
_HORIZON = 8
_PER_CLIP = 4
_MEAN_MJE = 0.7
_MJE_TOLERANCE = 0.005  # metres, between a task in CMU's own file and in its conversion to BVH


@dataclass(frozen=True)
class Site:
    """Where in which home a task's motion is replayed."""

    home: int
    home_digest: str
    placement: Placement


@dataclass(frozen=True)
class Entry:
    """One task of a manifest."""

    clip: str  # a BVH file, relative to the motion folder
    clip_sha256: str
    subject: str
    frame: int  # the start, at 4 frames a second
    initial_mje: float
    sites: dict[Homes, Site]


@dataclass(frozen=True)
class Manifest:
    """The tasks of one split."""

    seed: int
    tasks: list[Entry]

    @staticmethod
    def path(split: Split) -> Path:
        """The bundled manifest's file."""
        return Path(__file__).with_name(f"benchmark-{split}.json")

    @classmethod
    def load(cls, split: Split) -> "Manifest":
        """The bundled manifest."""
        return read_record(cls.path(split), {_KIND: cls})

    def save(self, path: Path) -> None:
        """Write it as JSON."""
        write_record(path, _KIND, self)


def _sha256(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


def draw_manifest(mocap: Path, subjects: dict[str, str], count: int, seed: int) -> Manifest:
    """Draw `count` tasks from the clips in `subjects` (clip -> subject), weighted to start 0.7 m away on average."""
    rng = np.random.default_rng(seed)
    candidates = []
    for clip, subject in sorted(subjects.items()):
        poses = read_motion(mocap / clip).resample()
        digest = _sha256(mocap / clip)
        for frame in np.flatnonzero(worth_planning(Camera(), poses, _HORIZON)).tolist():
            if frame < _PAST:
                continue
            window = poses[frame - _PAST : frame + _HORIZON + 1]
            sites = {}
            for name, homes in HOMES.items():
                if found := find_home(window, homes, rng, tries=10):
                    sites[name] = Site(found[0], make_home(found[0]).digest(), found[1])
            if len(sites) == len(HOMES):
                distance = round(float(mje(window[_PAST], window[-1])[2]), 4)
                candidates.append(Entry(clip, digest, subject, frame, distance, sites))
    distances = np.array([entry.initial_mje for entry in candidates])
    luck = rng.gumbel(size=len(candidates))

    def draw(power: float) -> list[int]:
        """Sampling without replacement, in proportion to distance ** power, by the Gumbel trick."""
        taken: Counter[str] = Counter()
        chosen = []
        for i in np.argsort(-power * np.log(distances) - luck).tolist():
            taken[candidates[i].clip] += 1
            if taken[candidates[i].clip] <= _PER_CLIP:
                chosen.append(i)
        return chosen[:count]

    best = min(map(draw, np.linspace(-4, 4, 161)), key=lambda chosen: abs(distances[chosen].mean() - _MEAN_MJE))
    return Manifest(seed, [candidates[i] for i in best])


def build_benchmark(manifest: Manifest, mocap: Path, homes: Homes, folder: Path, image_size: int = 64) -> Dataset:
    """Render the manifest's tasks into a dataset folder, after checking that the clips and homes are the right ones."""
    for entry in manifest.tasks:
        if not (mocap / entry.clip).is_file() or _sha256(mocap / entry.clip) != entry.clip_sha256:
            raise ValueError(f"{mocap / entry.clip} is missing, or is not the benchmark's; see docs/benchmark.md")
    motions = {clip: read_motion(mocap / clip).resample() for clip in {entry.clip for entry in manifest.tasks}}
    return _render(manifest, motions, homes, folder, image_size)


def build_cmu_benchmark(manifest: Manifest, cmu: Path, homes: Homes, folder: Path, image_size: int = 64) -> Dataset:
    """Render the manifest's CMU tasks from CMU's own ASF/AMC files, which may be at any depth in `cmu`.

    The manifest has no digests of those files, so each task is checked by its starting MJE.
    """
    tasks = [entry for entry in manifest.tasks if Path(entry.clip).name.startswith("cmu_")]
    wanted = {entry.clip: f"{Path(entry.clip).stem.removeprefix('cmu_')}.amc" for entry in tasks}
    found = {path.name.lower(): path for path in sorted(cmu.rglob("*.[aA][mM][cC]"))}
    if missing := sorted(set(wanted.values()) - set(found)):
        raise FileNotFoundError(
            f"{cmu} lacks {', '.join(missing)}; get them, and their subjects' .asf files, from mocap.cs.cmu.edu"
        )
    motions = {clip: read_motion(found[name]).resample() for clip, name in wanted.items()}
    for entry in tasks:
        ends = motions[entry.clip][entry.frame :: _HORIZON][:2]
        if len(ends) < 2 or abs(float(mje(ends[0], ends[1])[2]) - entry.initial_mje) > _MJE_TOLERANCE:
            raise ValueError(
                f"{found[wanted[entry.clip]]} does not have the benchmark's motion at {entry.frame / FPS:g} s; "
                "download it and its .asf file again"
            )
    return _render(replace(manifest, tasks=tasks), motions, homes, folder, image_size)


def _render(manifest: Manifest, motions: dict[str, Tensor], homes: Homes, folder: Path, image_size: int) -> Dataset:
    """`motions` has each clip's poses (T, 48) at 4 frames a second."""
    names = [f"{Path(entry.clip).stem}-{entry.frame}-home{entry.sites[homes].home}" for entry in manifest.tasks]
    for entry in manifest.tasks:
        if make_home(entry.sites[homes].home).digest() != entry.sites[homes].home_digest:
            raise ValueError(f"home {entry.sites[homes].home} is not built as the manifest says; reinstall lwm-gym")
    dataset = Dataset.create(folder, Header(image_size, tasks=tuple((name, _PAST) for name in names)))
    for name, entry in zip(names, manifest.tasks, strict=True):
        site = entry.sites[homes]
        window = motions[entry.clip][entry.frame - _PAST : entry.frame + _HORIZON + 1]
        clip = Path(entry.clip).stem
        source = entry.clip_sha256[:SOURCE_DIGITS]
        record(dataset, name, clip, entry.subject, source, site.home, place(window, site.placement))
    return dataset
