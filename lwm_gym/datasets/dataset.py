"""The dataset folder: `dataset.json`, and one safetensors file per recording, read a slice at a time."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor

from ..body.camera import Camera
from ..body.skeleton import JOINTS, POSE_DIM
from ..core.errors import check_count
from ..core.images import MAX_IMAGE_SIZE
from ..core.storage import as_json, from_json, read_record, write_record, write_tensors
from .sources import source_of_clip

_KIND = "lwm-gym dataset"
UNKNOWN = "unknown"
MAX_FRAMES = 57_600  # a recording of four hours


@dataclass(frozen=True)
class Header:
    """What `dataset.json` holds: all that the recordings share."""

    image_size: int = 64
    camera: Camera = Camera()  # noqa: RUF009 (frozen); a typical one, if recordings have their own
    tasks: tuple[tuple[str, int], ...] | None = None  # a fixed list of (recording, start frame), as in a benchmark
    has_bodies: bool = True  # False for posed footage, whose bodies are completed from the camera's motion

    def __post_init__(self) -> None:
        check_count("image_size", self.image_size, 8, MAX_IMAGE_SIZE)


@dataclass(frozen=True)
class Labels:
    """Where a recording comes from, by which datasets are split."""

    clip: str  # the source motion
    subject: str
    location: str
    home: int | None = None  # the seed of the simulated home, whose frame the poses are in
    source: str = ""  # the same for every import of one motion, so that tasks can be told from training data
    camera: Camera | None = None  # the wearer's own


@dataclass(frozen=True)
class Recording:
    """Frames at 4 a second. Holds no pixels and no open file."""

    path: Path
    labels: Labels
    length: int
    camera: Camera
    has_depth: bool
    has_body: bool

    @classmethod
    def open(cls, path: Path, header: Header) -> "Recording":
        """Reads only the file's index, and checks its shapes against the dataset's `header`."""
        try:
            with safe_open(path, "np") as file:
                labels = from_json(Labels, json.loads((file.metadata() or {})["labels"]), "its labels are wrong")
                parts = {key: file.get_slice(key) for key in file.keys()}  # noqa: SIM118 (not a dict)
                found = {key: (part.get_dtype(), *part.get_shape()) for key, part in parts.items()}
            length = found["poses"][1]
            size = header.image_size
            check_count("its length", length, 1, MAX_FRAMES)
            wanted = {"images": ("U8", length, 3, size, size), "poses": ("F32", length, POSE_DIM)}
            wanted |= {
                "offsets": ("F32", JOINTS, 3),
                **({"depth": ("F16", length, size, size)} if "depth" in found else {}),
            }
            if found != wanted:
                raise ValueError(f"it holds {found}, and should hold {wanted}")
        except (SafetensorError, LookupError, ValueError, RecursionError) as error:
            raise _damaged(path, error) from error
        return cls(path, labels, length, labels.camera or header.camera, "depth" in found, header.has_bodies)

    @property
    def source(self) -> str:
        """What names its motion, in every dataset that holds it."""
        return self.labels.source or source_of_clip(self.labels.clip)

    def body(self) -> tuple[Tensor, Tensor]:
        """All the poses (T, 48), and the bone offsets (15, 3)."""
        poses, offsets = read_rows(self.path, poses=None, offsets=None)
        if not ((poses.abs() < 1e5).all() and (offsets.abs() <= 1).all()):
            raise _damaged(self.path, "its poses or offsets are NaN, or far too large")
        return poses, offsets

    def read(self, key: str, frames: Sequence[int] | None = None) -> Tensor:
        """All of one tensor, or its rows `frames`.

        Keys: "images" (T, 3, H, W) uint8; "poses" (T, 48); "offsets" (15, 3); "depth" (T, H, W) float16 metres,
        which is 0 where it is not known.
        """
        return read_rows(self.path, **{key: frames})[0]


def _damaged(path: Path, cause: object) -> ValueError:
    return ValueError(f"{path} is damaged ({cause}); delete it and import its source again")


def read_rows(path: Path, **wanted: Sequence[int] | None) -> list[Tensor]:
    """Each named tensor of a safetensors file: the given rows, or for None all of it."""
    parts = []
    with safe_open(path, "np") as file:  # several times quicker to open than as "pt"
        for key, rows in wanted.items():
            if rows is None:
                parts.append(file.get_tensor(key))
            else:
                first = min(rows)
                parts.append(file.get_slice(key)[first : max(rows) + 1][[row - first for row in rows]])
    return [torch.from_numpy(part) for part in parts]


def file_name(text: str, length: int = 60) -> str:
    """Text made fit to be part of a recording's name."""
    return re.sub(r"[^\w-]", "_", text)[:length]


class Dataset:
    """A dataset folder, opened for reading and for adding to."""

    def __init__(self, folder: str | Path) -> None:
        self.folder = Path(folder).expanduser()
        if not (self.folder / "dataset.json").is_file():
            raise FileNotFoundError(
                f"{self.folder} has no dataset.json; make a dataset with `lwm data import` or `lwm data generate`"
            )
        self.header = read_record(self.folder / "dataset.json", {_KIND: Header})

    @classmethod
    def create(cls, folder: Path, header: Header) -> "Dataset":
        """A new dataset, or the existing one to add to if its settings are the same."""
        index = folder.expanduser() / "dataset.json"
        if not index.exists():
            write_record(index, _KIND, header)
        if (dataset := cls(folder)).header != header:
            raise ValueError(f"{folder} holds a dataset with another image size, camera or task list; use a new folder")
        return dataset

    @cached_property
    def recordings(self) -> dict[str, Recording]:
        """By name, in order."""
        paths = sorted((self.folder / "recordings").glob("[!.]*.safetensors"))
        return {path.stem: Recording.open(path, self.header) for path in paths}

    def path_of(self, name: str) -> Path:
        """Where the recording of this name is, or would be."""
        return self.folder / "recordings" / f"{name}.safetensors"

    def add(
        self, name: str, labels: Labels, images: Tensor, poses: Tensor, offsets: Tensor, depth: Tensor | None = None
    ) -> None:
        """Shapes as in `Recording.read`."""
        tensors = {"images": images, "poses": poses.float(), "offsets": offsets.float()}
        tensors |= {} if depth is None else {"depth": depth.half()}
        write_tensors(self.path_of(name), tensors, {"labels": json.dumps(as_json(labels))})
        self.__dict__.pop("recordings", None)
