"""Finds which of a file's axes points up. A last dimension of 6 has one value for each of AXES."""

import torch
from torch import Tensor
from torch.nn.functional import normalize

from .axes import AXES, DIRECTIONS, Axis
from .rigs import Rig

_USUAL = torch.tensor([name in ("y", "z") for name in AXES])
_MOST_FRAMES = 2000  # that are looked at
_UNCLEAR = "it is unclear which axis points up; pass --up y or --up z"


def find_up(points: Tensor, rig: Rig, stated: Axis | None) -> Axis:
    """The axis that a body (T, J, 3), in metres, stands along; or if it crawls or lies, whose zero is the floor.

    `stated` is the format's own vertical, which holds unless the body plainly stands along another axis.
    """
    points = points[:: 1 + len(points) // _MOST_FRAMES]
    heights = points @ DIRECTIONS.T
    lowest = heights[:, rig.body].amin(1)
    hover = lowest.abs().quantile(0.8, dim=0)
    hips = heights[:, [leg[0] for leg in rig.legs]].mean(1)
    travel = hips.amax(0) - hips.amin(0)
    held_up = _is_held_up(heights, lowest, rig)
    support = held_up.float().mean(0)

    # The one axis that it may be standing along.
    ankles = points[:, [leg[2] for leg in rig.legs]]
    erect = normalize(points[:, rig.head] - ankles.mean(1), dim=-1) @ DIRECTIONS.T
    along = int(erect.mean(0).argmax())
    upright = erect[:, along].mean() > 0.7
    flat_foot = (normalize(points[:, rig.toes] - ankles, dim=-1) @ DIRECTIONS[along]).amax(1) > -0.7
    stands = upright and (held_up[:, along] & (erect[:, along] > 0.93) & flat_foot).float().mean() > 0.25
    stays_erect = erect[:, along].quantile(0.1) > 0.9
    walks = stands and stays_erect and travel.max() > max(1, 2 * float(travel[along]))

    # The axes with a floor at zero that it may be lying on.
    floors = (hover < 0.2) & (hips.amin(0) > 0.05) & (erect.mean(0) > -0.3) & (erect.mean(0) <= 0.7)
    if stated and (not stands or (floors[AXES.index(stated)] and not walks)):
        return stated
    floors &= _USUAL & (support > 0.4) & (lowest.quantile(0.1, dim=0) > -0.05)
    if walks or not floors.any():
        # An unusual axis needs better evidence: a floor at exactly zero, or a walk.
        if _USUAL[along] and (stands or (upright and hover[along] < 0.3)):
            return AXES[along]
        if walks or (stands and hover[along] < 0.06):
            return AXES[along]
        raise ValueError(_UNCLEAR)
    floor = int(floors.int().argmax())
    if floors.sum() > 1:
        raise ValueError(_UNCLEAR)
    if not upright:
        return AXES[floor]

    # A body is thin, so one that stands near the origin also seems to lie on a floor, and the other way round.
    steady = _spread(lowest[:, along]) < 0.04
    flat = _lies_flat(heights, rig)[floor]
    hips_at_zero = hips[:, along].abs().min() < 0.1
    if steady and _USUAL[along] and (stays_erect or not flat):
        if not flat or hover[along] < hover[floor].clamp(min=0.06):
            return AXES[along]
        lies = bool(_spread(hips[:, floor]) < 0.01 and not hips_at_zero)  # standing hips sway
    else:
        crawls = (travel[along] > 0.3 or not stays_erect) and support[floor] >= support[along].clamp(min=0.85)
        may_stand = _USUAL[along] and (hips_at_zero or hover[along] < 0.2)
        lies = bool(crawls or (flat and not may_stand))
    if not lies:
        raise ValueError(_UNCLEAR)
    return AXES[floor]


def _spread(values: Tensor) -> Tensor:
    """(T,) -> the range of the middle four fifths."""
    return values.quantile(0.9) - values.quantile(0.1)


def _is_held_up(heights: Tensor, lowest: Tensor, rig: Rig) -> Tensor:
    """(T, 6): whether the trunk is over the joints that touch a fixed floor, given `heights` (T, J, 6) in metres."""
    floor = lowest.quantile(0.3, dim=0)
    joints = heights[:, [*rig.landmarks, *rig.toes]]
    trunk = heights[:, [limb[0] for limb in (*rig.legs, *rig.legs, *rig.arms)]].mean(1)
    touching = joints < floor + 0.2
    # How far the touching joints reach past the trunk: (T, the axis taken as up, the direction of the reach).
    reach = (joints - trunk[:, None])[:, :, None].where(touching[..., None], -torch.inf).amax(1)
    level = DIRECTIONS @ DIRECTIONS.T == 0
    return ((reach > -0.15) | ~level).all(-1) & ((lowest - floor).abs() < 0.1)


def _lies_flat(heights: Tensor, rig: Rig) -> Tensor:
    """(6,): whether for much of the take a shoulder, an elbow, a hip and a knee rest on a floor at zero."""
    lower = heights[:, torch.tensor([rig.arms, rig.legs])[..., :2]].amin(2).flatten(1, 2)  # of each left and right pair
    return ((lower > 0) & (lower < 0.2)).all(1).float().mean(0) > 0.3
