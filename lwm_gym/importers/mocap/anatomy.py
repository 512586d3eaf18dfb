"""Refuses rigs that are not a human's."""

import torch
from torch import Tensor
from torch.nn.functional import normalize

from .axes import degrees_between
from .rigs import Rig

_USE_JOINTS = "name the right joints with --joints"
_HUMANS_ONLY = f"only human rigs are read, so if it is one, {_USE_JOINTS}"


def check_anatomy(points: Tensor, rest: Tensor, rig: Rig, names: list[str]) -> None:
    """Refuses joints (T, J, 3), and at `rest` (J, 3), in metres, that are not a human's or are a mirror image."""
    _check_proportions(points, rig, names)
    if _on_all_fours(points, rig).float().mean() > 0.5 and (rig.tailed or _on_all_fours(rest[None], rig).item()):
        raise ValueError(f"it is built to stand on four legs; {_HUMANS_ONLY}")
    # Knees and toes point forwards, and with the hips' right-to-left line that settles the handedness.
    hip, knee, ankle = points[:, torch.tensor(rig.legs)].unbind(2)
    forward = normalize(torch.linalg.cross((hip[:, 1] - hip[:, 0])[:, None], hip - ankle), dim=-1)
    if ((knee - (hip + ankle) / 2 + 0.3 * (points[:, rig.toes] - ankle)) * forward).sum(-1).mean() < -0.005:
        raise ValueError(
            "its knees and toes point backwards, so it is a mirror image; pass --mirrored if its axes are "
            f"left-handed, or if left and right are misnamed, {_USE_JOINTS}"
        )


def _check_proportions(points: Tensor, rig: Rig, names: list[str]) -> None:
    """The bounds are in metres, on an adult's legs, and are wide enough for a child."""
    chains = [([rig.legs[0][0], rig.head], 0.3, 1.15)]
    chains += [([rig.arms[0][0], rig.arms[1][0]], 0.15, 0.65), ([rig.legs[0][0], rig.legs[1][0]], 0.05, 0.45)]
    for arm, leg, toe in zip(rig.arms, rig.legs, rig.toes, strict=True):
        chains += [(arm[:2], 0.12, 0.5), (arm[1:], 0.12, 0.5), (leg[:2], 0.25, 0.65), (leg[1:], 0.25, 0.65)]
        chains += [(arm, 0.35, 0.78), ([leg[0], arm[0]], 0.25, 0.95), ([arm[0], rig.head], 0.1, 0.5)]
        chains.append(([leg[2], toe], 0, 0.35))
    for chain, least, most in chains:
        length = float(points[:, chain].diff(dim=1).norm(dim=-1).sum(1).median())
        if not least <= length < most:
            raise ValueError(
                f"from {names[chain[0]]!r} to {names[chain[-1]] or 'its end'!r} is {length:.2f} m on an adult's legs, "
                f"where it should be {least} to {most} m; {_HUMANS_ONLY}"
            )


def _on_all_fours(points: Tensor, rig: Rig) -> Tensor:
    """(T, J, 3) -> (T,): whether all four limbs reach the same way, across the trunk and the hip line."""
    arms, legs = points[:, torch.tensor([rig.arms, rig.legs])].unbind(1)
    trunk = (arms[:, :, 0] - legs[:, :, 0]).mean(1)
    belly = torch.linalg.cross(legs[:, 1, 0] - legs[:, 0, 0], trunk)
    limbs = torch.cat([arms, legs], 1)
    return (degrees_between(limbs[:, :, 2] - limbs[:, :, 0], belly[:, None]) < 45).all(1)
