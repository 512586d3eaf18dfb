"""Remembered surfaces stop the body, which slides along them. Where nothing has been seen, nothing is in the way.

The body is three probes: the knees, the pelvis and the camera. Contact shifts it and never turns it.
"""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from ...body.camera import Camera
from ...body.constants import constant
from ...core.kernels import exact
from ..base import State, Trajectory, upload_slide
from .memory import Memory, gather_discs

MARGIN = 0.05
"""Metres that the probes keep from a surface. It is less than the simulator's, because predicted depth errs."""
_KNEES = 0.5  # metres below the pelvis
_BEHIND = 0.05  # metres behind a disc within which it still holds a probe, since its neighbours are not flush with it
_SLIDES = 4  # in a frame, after which the body stays where it has got to
_SLACK = 1e-4  # metres of approach that count as none; float32's rounding is far below it


def stop_at_surfaces(memories: Sequence[Memory], camera: Camera, state: State, free: Trajectory) -> Trajectory:
    """The unhindered trajectory `free` from `state`, as a memory for each row, or one for all, lets it go."""
    path = free.path_from(state.pose)
    pelvis = path[..., :3]
    eyes = camera.extrinsics(path, state.offsets[:, None])[0]
    probes = torch.stack([pelvis - constant((0, 0, _KNEES), pelvis), pelvis, eyes], 2)
    shifts = np.zeros((*free.contacts.shape, 3))
    hits = np.zeros((*free.contacts.shape, _SLIDES, 5))
    discs = gather_discs(memories)
    for row, places in enumerate(probes.detach().cpu().double().numpy()):
        _slide(discs[row % len(discs)], places, shifts[row], hits[row])
    if not hits.any():
        return free
    pushes, contacts = upload_slide(shifts, np.asarray(hits.any((2, 3))), path)
    if probes.requires_grad:
        pushes = pushes + _push_gradients(probes, torch.from_numpy(hits).to(path))
    return free.shifted(state.pose, pushes, contacts)


def _push_gradients(probes: Tensor, hits: Tensor) -> Tensor:
    """Zeros (N, T, 3) with the shifts' gradient, for `probes` (N, T + 1, P, 3) and `_slide`'s `hits` (N, T, ., 5).

    A disc cancels any change in its probe's place along its normal, and lets the rest through.
    """
    changes = probes - probes.detach()
    shifts = [torch.zeros_like(changes[:, 0, 0])]
    for frame, slides in enumerate(hits.unbind(1)):
        shift = shifts[-1]
        for hit in slides.unbind(1):
            if not hit.any():
                break
            normal, probe, pressed = hit.split([3, 1, 1], 1)
            start, end = (
                changes[:, frame : frame + 2].take_along_dim(probe.long()[..., None, None], 2)[:, :, 0].unbind(1)
            )
            held = pressed * (start + shifts[-1])  # within the margin, a probe keeps the height that it began with
            shift = shift - normal * (normal * (end + shift - held)).sum(1, keepdim=True)
        shifts.append(shift)
    return torch.stack(shifts[1:], 1)


@exact
def _within_reach(discs: np.ndarray, probes: np.ndarray, reach: float) -> list[int]:
    """The discs (D, 7) that may be within `reach` metres of `probes` (P, 3), judged over the floor."""
    x = probes[1, 0]
    y = probes[1, 1]
    reach += abs(probes[2, 0] - x) + abs(probes[2, 1] - y)
    return [
        d for d in range(len(discs)) if (discs[d, 0] - x) ** 2 + (discs[d, 1] - y) ** 2 < (reach + discs[d, 6]) ** 2
    ]


@exact
def _first_hit(
    discs: np.ndarray, near: list[int], probes: np.ndarray, moves: np.ndarray
) -> tuple[float, int, int, float]:
    """For `probes` and their `moves` (P, 3): the share that is free, the disc then met or -1, the probe that meets
    it, and how many metres the whole move would have gone too far along that disc's normal.
    """
    first = 1.0
    met = -1
    probe = 0
    excess = 0.0
    for d in near:
        nx = discs[d, 3]
        ny = discs[d, 4]
        nz = discs[d, 5]
        for p in range(int(nz != 0), len(probes)):  # knees bend, so only what is upright stops them
            approach = -(nx * moves[p, 0] + ny * moves[p, 1] + nz * moves[p, 2])
            x = probes[p, 0] - discs[d, 0]
            y = probes[p, 1] - discs[d, 1]
            z = probes[p, 2] - discs[d, 2]
            height = nx * x + ny * y + nz * z
            room = max(height - MARGIN, 0.0)
            if height < -_BEHIND or approach - room <= _SLACK or room >= first * approach:
                continue
            share = room / approach
            squared = (x + share * moves[p, 0]) ** 2 + (y + share * moves[p, 1]) ** 2 + (z + share * moves[p, 2]) ** 2
            if squared - (height - room) ** 2 < discs[d, 6] ** 2:
                first = share
                met = d
                probe = p
                excess = approach - room
    return first, met, probe, excess


@exact
def _slide(discs: np.ndarray, path: np.ndarray, shifts: np.ndarray, hits: np.ndarray) -> None:
    """Fill `shifts` (T, 3) and `hits` (T, _SLIDES, 5) for probes that would follow `path` (T + 1, P, 3), in metres.

    A hit is the disc's normal, the probe's number, and 1 if the probe was pressed against the disc already.
    """
    shift = np.zeros(3)
    for frame in range(len(shifts)):
        probes = path[frame] + shift
        moves = path[frame + 1] - path[frame]
        near = _within_reach(discs, probes, 2 * np.abs(moves).max() + MARGIN)
        for slide in range(_SLIDES):
            share, met, probe, excess = _first_hit(discs, near, probes, moves)
            if met < 0:
                break
            hits[frame, slide, :3] = discs[met, 3:6]
            hits[frame, slide, 3] = probe
            hits[frame, slide, 4] = share == 0
            probes += share * moves
            moves = (1 - share) * moves + excess * discs[met, 3:6]
            shift += excess * discs[met, 3:6]
        else:
            shift -= moves[1]
        shifts[frame] = shift
