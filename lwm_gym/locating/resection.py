"""Gauss-Newton on cameras, so that known points fall where a picture shows them, and its edges follow the room."""

from typing import NamedTuple

import roma
import torch
from torch import Tensor

from ..body.camera import Lens
from .edges import Bearings
from .registration import Cameras

_NUDGE = 1e-3  # metres
_SPREAD = 0.25  # metres from where a camera is expected, which counts as much as one match that is a little off
_DAMPING = 30.0


class Matches(NamedTuple):
    """P points for each of S cameras, or for all of them."""

    points: Tensor  # (S or 1, P, 3) metres, in the episode frame
    places: Tensor  # (S or 1, P, 2) where the picture shows them; its edges are at ±0.5
    precisions: Tensor  # (S or 1, P, 2, 2) the inverse covariance of each place
    weights: Tensor  # (S or 1, P) from 0 to 1


def _misses(lens: Lens, cameras: Cameras, matches: Matches) -> tuple[Tensor, Tensor, Tensor]:
    """The points in each camera's frame (S, P, 3), how far off they fall (S, P, 2, 1), and that in variances (S, P)."""
    local = (matches.points - cameras.origins[:, None]) @ cameras.axes
    misses = (lens.project(local) - matches.places)[..., None]
    return local, misses, (misses * matches.precisions * misses.mT).sum((2, 3))


def support(lens: Lens, cameras: Cameras, matches: Matches, expected: Tensor) -> Tensor:
    """(S,): about how many matches each camera explains, less a little for lying far from `expected` (3,)."""
    doubt = (cameras.origins - expected).square().sum(1) / _SPREAD**2 / 20
    return (matches.weights / (1 + _misses(lens, cameras, matches)[2])).sum(1) - doubt


def resect(lens: Lens, cameras: Cameras, matches: Matches, bearings: Bearings, expected: Tensor, steps: int) -> Cameras:
    """After so many `steps`. Where the matches leave the position open, it tends to `expected` (3,)."""
    eye = torch.eye(3).to(expected)
    for step in range(steps):
        local, misses, squared = _misses(lens, cameras, matches)
        slack = 4 ** (1 - step / steps)
        trust = matches.weights / (1 + squared / slack) ** 2
        slopes = (lens.project(local[:, :, None] + _NUDGE * eye) - lens.project(local)[:, :, None]).mT / _NUDGE
        jacobian = torch.cat([-slopes, torch.linalg.cross(slopes, local[:, :, None])], -1)  # (S, P, 2, 6)
        precisions = matches.precisions * trust[..., None, None]
        weighted = (precisions[..., :1] * jacobian[:, :, :1] + precisions[..., 1:] * jacobian[:, :, 1:]).flatten(1, 2)
        hessian = weighted.mT @ jacobian.flatten(1, 2) + _DAMPING * torch.eye(6).to(eye)
        gradient = weighted.mT @ misses.flatten(1, 2)
        gradient[:, :3] += cameras.axes.mT @ (cameras.origins - expected)[..., None] / _SPREAD**2 / 4
        edge_hessian, edge_gradient = bearings.normal_equations(cameras.axes)
        hessian[:, 3:, 3:] += edge_hessian
        gradient[:, 3:] += edge_gradient
        shift, turn = (-torch.linalg.solve(hessian, gradient)).clamp(-0.3, 0.3).split(3, 1)
        origins = cameras.origins + (cameras.axes @ shift)[..., 0]
        cameras = Cameras.at(origins, cameras.axes @ roma.rotvec_to_rotmat(turn[..., 0]))
    return cameras
