"""The dataset folder: `dataset.json`, and one safetensors file per recording, read a slice at a time."""

import json
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path

import torch
from pydantic import TypeAdapter
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor

from ..body.camera import Camera
from ..core.errors import check_count
from ..core.images import MAX_IMAGE_SIZE
from ..core.storage import read_record, replacing, write_record

_KIND = "lwm-gym dataset"


@dataclass(frozen=True)
class Header:
    image_size: int = 64
    camera: Camera = Camera()  # noqa: RUF009 (frozen)
    tasks: tuple[tuple[str, int], ...] | None = None  # a fixed list of (recording, start frame), as in a benchmark

    def __post_init__(self) -> None:
        check_count("image_size", self.image_size, 8, MAX_IMAGE_SIZE)


@dataclass(frozen=True)
class Labels:
    clip: str  # the source motion
    subject: str
    location: str
    home: int | None = None  # the seed of the simulated home, whose frame the poses are in


@dataclass(frozen=True)
class Recording:
    """Frames at 4 a second. Holds no pixels and no open file."""

    path: Path
    labels: Labels
    length: int

    @classmethod
    def open(cls, path: Path) -> "Recording":
        try:
            with safe_open(path, "np") as file:
                labels = TypeAdapter(Labels).validate_json((file.metadata() or {})["labels"])
                length, frames = (file.get_slice(key).get_shape()[0] for key in ("poses", "images"))
            if length != frames:
                raise ValueError(f"{length} poses for {frames} images")
        except (SafetensorError, KeyError, ValueError) as error:
            raise ValueError(f"{path} is damaged ({error}); delete it and import its source again") from error
        return cls(path, labels, length)

    def read(self, key: str, frames: list[int] | None = None) -> Tensor:
        """All of one tensor, or its rows `frames`.

        Keys: "images" (T, 3, H, W) uint8; "poses" (T, 48); "offsets" (15, 3); "depth" (T, H, W) float16 metres.
        """
        with safe_open(self.path, "np") as file:  # several times quicker to open than as "pt"
            if frames is None:
                return torch.from_numpy(file.get_tensor(key))
            first = min(frames)
            return torch.from_numpy(file.get_slice(key)[first : max(frames) + 1][[frame - first for frame in frames]])


class Dataset:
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
        paths = sorted((self.folder / "recordings").glob("[!.]*.safetensors"))
        return {path.stem: Recording.open(path) for path in paths}

    def path_of(self, name: str) -> Path:
        return self.folder / "recordings" / f"{name}.safetensors"

    def add(self, name: str, labels: Labels, images: Tensor, poses: Tensor, offsets: Tensor, depth: Tensor) -> None:
        """Shapes as in `Recording.read`."""
        tensors = {"images": images, "poses": poses, "offsets": offsets, "depth": depth.to(torch.float16)}
        with replacing(self.path_of(name)) as scratch:
            contiguous = {key: value.contiguous() for key, value in tensors.items()}
            save_file(contiguous, scratch, {"labels": json.dumps(asdict(labels))})
        self.__dict__.pop("recordings", None)
