"""Finds Nymeria's sequences, says who and where each is, and adds them to a dataset."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image

from ...body.skeleton import DEFAULT_OFFSETS, FPS
from ...core.errors import check_count
from ...core.storage import read_json
from ...datasets.dataset import MAX_FRAMES, UNKNOWN, Dataset, Labels, file_name
from ...datasets.sources import NYMERIA_NAME
from .processed import INFO, read_processed
from .raw import BODY, read_raw
from .take import Take

METADATA = "dataset_metadata.json"
_ARIA_SYSTEMS = (
    "That extra installs only on Python 3.11 or 3.12, on Linux or Apple silicon. Elsewhere, such as on Windows, import "
    "raw sequences on such a machine and copy the dataset folder"
)


def is_sequence(folder: Path) -> bool:
    """Even one that lacks files, so that it is reported and not passed over."""
    return any((folder / name).exists() for name in (INFO, "camera_data.pt", "images/0.png", BODY, "recording_head"))


def read_attributes(path: Path) -> dict[str, Any]:
    """Nymeria's table from each sequence's name to its attributes."""
    table = read_json(path, "table of sequences")
    if not isinstance(table, dict):
        raise ValueError(f"{path} does not map sequence names to attributes; pass Nymeria's {METADATA}")
    return table


def describe(folder: Path, attributes: object) -> Labels:
    """From the sequence's name, its own metadata, and its `attributes` in Nymeria's table."""
    name = folder.resolve().name
    own = folder / "metadata.json"
    known: dict[str, Any] = {}
    for part in (read_attributes(own) if own.is_file() else None, attributes):
        known |= part if isinstance(part, dict) else {}
    person = NYMERIA_NAME.fullmatch(name)
    subject = person["subject"] if person else known.get("fake_name") or UNKNOWN
    return Labels(name, str(subject), str(known.get("location") or UNKNOWN), source=name)


def import_sequence(dataset: Dataset, folder: Path, attributes: object) -> str:
    """Add a sequence of either layout, unless it is there already. Returns a remark, if there is one to make."""
    try:
        labels = describe(folder, attributes)
        if dataset.path_of(name := file_name(labels.clip, 150)).exists():
            return ""
        raw = (folder / BODY).exists() or (folder / "recording_head").exists()
        takes = read_raw(folder) if raw and not (folder / INFO).exists() else read_processed(folder)
        if not takes:
            raise ValueError("no two of its frames in a row have both video and tracking")
        # The first take goes in last, so that its file shows that the whole sequence is in.
        for number, take in reversed(list(enumerate(takes))):
            _add(dataset, f"{name}-part{number + 1}" if number else name, labels, take)
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(f"{error}. {_ARIA_SYSTEMS}", name=error.name) from error
    except (ValueError, RuntimeError, FileNotFoundError) as error:
        raise ValueError(f"cannot import {folder}: {error}") from error
    seconds = sum(len(take.poses) for take in takes) / FPS
    return f"{folder}: gaps cut it into {len(takes)} recordings, of {seconds:.0f} s in all" * (len(takes) > 1)


def _add(dataset: Dataset, name: str, labels: Labels, take: Take) -> None:
    check_count("its length in frames", len(take.poses), 2, MAX_FRAMES)
    if not 0.4 < (size := float(take.offsets.norm() / DEFAULT_OFFSETS.norm())) < 1.6:
        raise ValueError(f"its bones are {size:.3g} times as long as an adult's; they must be in metres")
    side = dataset.header.image_size
    images = torch.empty(len(take.poses), 3, side, side, dtype=torch.uint8)
    for frame, image in enumerate(images):
        try:
            with take.picture(frame) as picture:
                small = picture.convert("RGB").resize((side, side), Image.Resampling.BICUBIC, reducing_gap=3)
        except OSError as error:
            raise ValueError(f"its frame {frame} cannot be read ({error})") from error
        image.copy_(torch.from_numpy(np.array(small)).permute(2, 0, 1))
    dataset.add(name, replace(labels, camera=take.camera), images, take.poses, take.offsets)
