"""A track in the paper's processed layout: `images/`, `ep_info.pt`, and perhaps `camera_data.pt`."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from scipy.optimize import least_squares
from torch import Tensor

from ...body.camera import ARIA, Camera
from ...body.kinematics import joint_positions
from ...body.poses import rotate, unpack
from ...body.skeleton import HEAD, JOINTS
from ...core.storage import read_torch_file
from ..segments import to_poses, transforms
from .sensor import BINNED_SIZE, FULL_SIZE, SENSOR_FROM_UPRIGHT, mounted, upright_coordinates, upright_lens
from .take import Take

INFO = Path("ep_info.pt")
_AHEAD = 8  # the table's slim form looks 8 frames on
_NOW = 32  # the full form's column 32 is the present
_TOLERANCE = 0.03  # image widths between the table's points and ours, at the median


def _tensors(path: Path, *keys: str) -> list[np.ndarray]:
    contents = read_torch_file(path)
    if missing := [key for key in keys if not (isinstance(contents.get(key), Tensor) and contents[key].ndim)]:
        raise ValueError(f"{path} has no tensor {missing[0]!r}; process the sequence again")
    return [contents[key].detach().numpy() for key in keys]


def read_processed(folder: Path) -> list[Take]:
    """The takes in the track's `folder`."""
    parts, table, bones = _tensors(folder / INFO, "all_parts", "image_projection_matrix", "xsens_offsets")
    if parts.shape[1:] == (23, 2, 7) and table.shape[1:] == (65, 23, 2):
        parts = parts[:, :JOINTS, 0]
        table = table[:, _NOW + _AHEAD]
    if (parts.shape[1:], table.shape, bones[:JOINTS].shape) != ((JOINTS, 7), (len(parts), 23, 2), (JOINTS, 3)):
        raise ValueError(
            f"{folder / INFO} has all_parts {parts.shape} and a table {table.shape}, of neither known form"
        )
    if missing := [frame for frame in range(len(parts)) if not (folder / f"images/{frame}.png").is_file()]:
        raise ValueError(f"it has {len(parts)} poses, but lacks {len(missing)} images, from images/{missing[0]}.png")
    poses = to_poses(transforms(parts[..., :4], parts[..., 4:]))
    offsets = torch.tensor(bones[:JOINTS]).float()
    points, places = _sightings(poses.double(), offsets, table[:-_AHEAD, :JOINTS])
    calibration = folder / "camera_data.pt"
    camera = _calibrated(calibration, poses.double(), offsets) if calibration.exists() else _fitted(points, places)
    if len(points) and not (miss := np.median(np.linalg.norm(_misses(camera, points, places), axis=1))) < _TOLERANCE:
        raise ValueError(f"its poses project {224 * miss:.0f} px of 224 from its own table; process the sequence again")
    return [Take(poses, offsets, camera, lambda frame: Image.open(folder / f"images/{frame}.png"))]


def _sightings(poses: Tensor, offsets: Tensor, table: np.ndarray) -> tuple[Tensor, np.ndarray]:
    """Some of the table's joints, (M, 3) in the frame of the head that sees them, and where it puts them, (M, 2)."""
    joints = joint_positions(poses, offsets)
    head = unpack(poses)[1][:-_AHEAD, HEAD, None]
    seen = (table >= 0).all(-1)
    points = rotate(head.mT, joints[_AHEAD:] - joints[:-_AHEAD, HEAD, None])[torch.from_numpy(seen)]
    some = slice(None, None, 1 + len(points) // 4000)
    return points[some], upright_coordinates(table[seen], FULL_SIZE, BINNED_SIZE)[some]


def _misses(camera: Camera, points: Tensor, places: np.ndarray) -> np.ndarray:
    return camera.lens.project((points - points.new_tensor(camera.position)) @ camera.mount(points)).numpy() - places


def _calibrated(path: Path, poses: Tensor, offsets: Tensor) -> Camera:
    params, camera_from_pelvis = _tensors(path, "fisheye_params", "T_C_pelvis")
    fits = (params.shape, camera_from_pelvis.shape) == ((15,), (len(poses), 4, 4))
    if not (fits and (known := np.isfinite(camera_from_pelvis).all((1, 2))).any()):
        raise ValueError(f"{path} does not describe these {len(poses)} frames; remove it, or process it again")
    pelvis, rotations = unpack(poses)
    head_from_pelvis = np.tile(np.eye(4), (len(poses), 1, 1))
    head_from_pelvis[:, :3, :3] = rotations[:, HEAD].mT @ rotations[:, 0]
    head_from_pelvis[:, :3, 3] = rotate(rotations[:, HEAD].mT, pelvis - joint_positions(poses, offsets)[:, HEAD])
    mounts = head_from_pelvis[known] @ np.linalg.inv(camera_from_pelvis[known]) @ SENSOR_FROM_UPRIGHT
    return mounted(upright_lens(params.tolist(), FULL_SIZE, BINNED_SIZE), np.median(mounts, 0))


def _fitted(points: Tensor, places: np.ndarray) -> Camera:
    """A typical camera, moved and zoomed until it gives the table."""
    if len(points) < 30:
        raise ValueError("too few joints are ever in view to find its camera; add its camera_data.pt")
    usual = np.array([*ARIA.position, *ARIA.angles, ARIA.lens.focal])

    def camera(values: np.ndarray) -> Camera:
        x, y, z, roll, pitch, yaw, focal = values.tolist()
        return Camera(replace(ARIA.lens, focal=abs(focal)), (x, y, z), (roll, pitch, yaw))

    def residuals(values: np.ndarray) -> np.ndarray:
        return np.r_[_misses(camera(values), points, places).ravel(), 0.02 * (values - usual)]

    return camera(least_squares(residuals, usual, loss="soft_l1", f_scale=0.01).x)
