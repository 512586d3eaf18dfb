"""Reads Xsens MVNX files, whose segments are already our skeleton's."""

from pathlib import Path
from xml.etree.ElementTree import ParseError, iterparse

import numpy as np
import torch
from scipy.spatial.transform import Rotation, Slerp

from ...body.skeleton import DEFAULT_OFFSETS, JOINTS, LEG_LENGTH, SEGMENTS
from ..segments import measure_bones, to_poses, transforms
from .kinds import other_kind
from .motion import MAX_SAMPLES, TOE_HEIGHT, Motion, check_timing

_SEGMENTS = 23
_RIGHT_LEG = slice(15, 18)
_LONGEST_DROPOUT = 0.5  # seconds


def read_mvnx(path: Path) -> Motion:
    """The frames that are not calibration poses, scaled to the default skeleton's legs."""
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
        raise other_kind(f"it is not MVNX with a full body's orientations and positions ({error})") from error
    check_timing(len(turns), fps)
    wxyz = np.array(turns)
    positions = np.array(places)
    for segment in range(_SEGMENTS):
        _fill_dropouts(wxyz[:, segment], positions[:, segment], segment, fps)
    leg = np.linalg.norm(np.diff(positions[:, _RIGHT_LEG], axis=1), axis=2).sum(1)
    positions *= LEG_LENGTH / np.median(leg).clip(1e-9)
    positions[..., 2] += TOE_HEIGHT - np.quantile(positions[..., 2].min(1), 0.1)
    segments = transforms(wxyz[:, :JOINTS], positions[:, :JOINTS])
    if not torch.allclose(measure_bones(segments), DEFAULT_OFFSETS, atol=0.12):
        raise ValueError("its segments are not laid out as Xsens's are; export it as BVH")
    return Motion(to_poses(segments), fps)


def _fill_dropouts(wxyz: np.ndarray, positions: np.ndarray, segment: int, fps: float) -> None:
    """Interpolates, in place, the samples (T, 4) and (T, 3) of a segment that the suit left zero or NaN."""
    lost = ~(np.linalg.norm(wxyz, axis=1) >= 0.5)
    kept = np.flatnonzero(~lost)
    gap = np.diff(np.r_[-1, kept, len(lost)]).max() - 1
    if len(kept) < 2 or gap > _LONGEST_DROPOUT * fps:
        if segment >= JOINTS:  # of the legs, only positions are used
            return
        raise ValueError(
            f"its {SEGMENTS[segment]} has no orientation for {gap / fps:.2f} s, and at most {_LONGEST_DROPOUT} s is "
            "filled in; export the take without that stretch"
        )
    if lost.any():
        between = Slerp(kept, Rotation.from_quat(wxyz[kept], scalar_first=True))
        wxyz[lost] = between(np.flatnonzero(lost).clip(kept[0], kept[-1])).as_quat(scalar_first=True)
        misplaced = np.flatnonzero(lost & ~(np.linalg.norm(positions, axis=1) > 0))
        for axis in range(3):
            positions[misplaced, axis] = np.interp(misplaced, kept, positions[kept, axis])
