"""Reads Xsens MVNX files, whose segments are already our skeleton's."""

from pathlib import Path
from xml.etree.ElementTree import ParseError, iterparse

import numpy as np
import torch

from ...body.skeleton import DEFAULT_OFFSETS, JOINTS, LEG_LENGTH
from ..segments import measure_bones, to_poses, transforms
from .motion import MAX_SAMPLES, TOE_HEIGHT, Motion, check_timing

_SEGMENTS, _RIGHT_LEG = 23, slice(15, 18)


def read_mvnx(path: Path) -> Motion:
    turns: list[np.ndarray] = []
    places: list[np.ndarray] = []
    fps = 0.0
    try:
        for _, element in iterparse(path):
            if (tag := element.tag.rpartition("}")[2]) == "subject":
                fps = float(element.get("frameRate", 0))
            elif tag == "frame":
                if element.get("type", "normal") == "normal" and len(turns) <= MAX_SAMPLES:  # not a calibration pose
                    for name, rows, size in (("orientation", turns, 4), ("position", places, 3)):
                        values = np.array(element.findtext("{*}" + name, "").split(), float)
                        rows.append(values[: _SEGMENTS * size].reshape(_SEGMENTS, size))  # props come after the body
                element.clear()
    except (ParseError, ValueError) as error:
        raise ValueError(
            f"it is not MVNX with a full body's orientations and positions ({error}); export it again"
        ) from error
    check_timing(len(turns), fps)
    positions = np.array(places)
    positions *= LEG_LENGTH / np.linalg.norm(np.diff(positions[0, _RIGHT_LEG], axis=0), axis=1).sum().clip(1e-9)
    positions[..., 2] += TOE_HEIGHT - np.quantile(positions[..., 2].min(1), 0.1)
    segments = transforms(np.array(turns)[:, :JOINTS], positions[:, :JOINTS])
    if not torch.allclose(measure_bones(segments), DEFAULT_OFFSETS, atol=0.12):
        raise ValueError("its segments are not laid out as Xsens's are; export it as BVH")
    return Motion(to_poses(segments), fps)
