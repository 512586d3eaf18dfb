"""Reads AMASS's `.npz` files, whose SMPL, SMPL-H and SMPL-X bodies share their first 22 joints."""

import zlib
from pathlib import Path
from zipfile import BadZipFile, ZipFile

import numpy as np
from scipy.spatial.transform import Rotation

from .animation import Animation, Track, animate, check_size, check_values
from .kinds import MAX_BYTES, other_kind

# A stand-in for the body model: an adult's joints in SMPL's order and T-pose, in metres, x left, y up and z forward.
_JOINTS = {
    "pelvis": ("", (0.0, 0.0, 0.0)),
    "left_hip": ("pelvis", (0.07, -0.09, -0.01)),
    "right_hip": ("pelvis", (-0.07, -0.09, -0.01)),
    "spine1": ("pelvis", (0.0, 0.12, -0.03)),
    "left_knee": ("left_hip", (0.035, -0.38, 0.0)),
    "right_knee": ("right_hip", (-0.035, -0.38, 0.0)),
    "spine2": ("spine1", (0.0, 0.14, 0.01)),
    "left_ankle": ("left_knee", (-0.015, -0.41, -0.04)),
    "right_ankle": ("right_knee", (0.015, -0.41, -0.04)),
    "spine3": ("spine2", (0.0, 0.055, 0.02)),
    "left_toe": ("left_ankle", (0.03, -0.055, 0.12)),
    "right_toe": ("right_ankle", (-0.03, -0.055, 0.12)),
    "neck": ("spine3", (0.0, 0.21, -0.04)),
    "left_collar": ("spine3", (0.075, 0.12, -0.03)),
    "right_collar": ("spine3", (-0.075, 0.12, -0.03)),
    "head": ("neck", (0.0, 0.08, 0.05)),
    "left_shoulder": ("left_collar", (0.105, 0.035, -0.01)),
    "right_shoulder": ("right_collar", (-0.105, 0.035, -0.01)),
    "left_elbow": ("left_shoulder", (0.26, -0.005, -0.015)),
    "right_elbow": ("right_shoulder", (-0.26, -0.005, -0.015)),
    "left_wrist": ("left_elbow", (0.255, 0.0, -0.01)),
    "right_wrist": ("right_elbow", (-0.255, 0.0, -0.01)),
}
_PELVIS = (0.0, -0.25, 0.02)  # `trans` moves the model's origin, and the body turns about this point
_WIDTHS = (66, 72, 156, 165)  # of `poses`: the body alone, SMPL, SMPL-H and SMPL-X
_RATES = ("mocap_framerate", "mocap_frame_rate")


def lacks_motion(path: Path) -> bool:
    """Whether an `.npz` is sound but has no poses, as the body shapes that AMASS keeps beside its takes."""
    try:
        with ZipFile(path) as archive:
            return "poses.npy" not in archive.namelist()
    except (OSError, BadZipFile):
        return False


def read_amass(path: Path, fps: float | None) -> Animation:
    """`fps` is for a file that states none."""
    arrays = _read_arrays(path)
    poses = arrays["poses"]
    trans = arrays["trans"]
    if poses.ndim == 3 and poses.shape[2] == 3:
        poses = poses.reshape(len(poses), 3 * poses.shape[1])
    if poses.ndim != 2 or poses.shape[1] not in _WIDTHS or trans.shape != (len(poses), 3):
        raise other_kind(
            f"its poses are {poses.shape} and its trans {trans.shape}, where AMASS has (T, 156 or 165) and (T, 3)"
        )
    fps = next((arrays[key].item() for key in _RATES if key in arrays and arrays[key].size == 1), fps)
    if fps is None:
        raise ValueError(f"it has no {' or '.join(_RATES)}; pass its frame rate with --fps")
    check_size(len(_JOINTS), len(poses), fps)
    check_values(poses[:, : 3 * len(_JOINTS)])
    check_values(trans)
    tracks = []
    for number, (name, (parent, offset)) in enumerate(_JOINTS.items()):
        turns = Rotation.from_rotvec(poses[:, 3 * number : 3 * number + 3]).as_matrix()
        places = np.array(offset) if parent else trans + _PELVIS
        tracks.append(Track(name, list(_JOINTS).index(parent) if parent else -1, np.array(offset), places, turns))
    return animate(tracks, len(tracks), len(poses), fps)._replace(up="z", palms_down=True)


def _read_arrays(path: Path) -> dict[str, np.ndarray]:
    """Only the arrays that are needed: AMASS's others include pickles."""
    arrays = {}
    try:
        with ZipFile(path) as archive:
            for key in ("poses", "trans", *_RATES):
                if f"{key}.npy" in archive.namelist():
                    if archive.getinfo(f"{key}.npy").file_size > MAX_BYTES[".npz"]:
                        raise ValueError(f"its {key} are over the limit of {MAX_BYTES['.npz'] >> 20} MiB")
                    with archive.open(f"{key}.npy") as file:
                        arrays[key] = np.lib.format.read_array(file, allow_pickle=False).astype(float)
    except (BadZipFile, zlib.error, EOFError, MemoryError, RuntimeError, TypeError, ValueError) as error:
        raise other_kind(f"it is not a whole archive of plain numbers ({error})") from error
    if missing := [key for key in ("poses", "trans") if key not in arrays]:
        raise other_kind(f"it has no {' or '.join(missing)}, so it is not AMASS motion")
    return arrays
