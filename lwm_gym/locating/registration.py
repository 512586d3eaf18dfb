"""Gauss-Newton on a camera: the goal's pixels, lifted by their depth, should land on like ones in the keyframes."""

from typing import NamedTuple

import roma
import torch
from torch import Tensor
from torch.nn.functional import grid_sample, pad

from ..body.camera import Lens, pixel_rays
from ..core.images import resize, to_float
from ..world_models.reproject.keyframes import Keyframes

_SPREADS = (0.04, 0.04, 0.04, 0.15)  # the usual residuals of red, green, blue and log depth at the right camera
_DAMPING = (30.0,) * 6 + (600.0,)  # at 16 px; the last also pulls the depth's scale towards 1
_MATCHING_COLOUR = 0.06
_MATCHING_LOG_DEPTH = 0.15


class Cameras(NamedTuple):
    """S guesses at the goal's camera, in the episode frame."""

    origins: Tensor  # (S, 3) metres
    axes: Tensor  # (S, 3, 3) as columns
    log_scales: Tensor  # (S,) of the factor that corrects the goal's predicted depth

    def rows(self, rows: Tensor | slice) -> "Cameras":
        """Those numbered `rows`."""
        return Cameras(*(part[rows] for part in self))

    @classmethod
    def at(cls, origins: Tensor, axes: Tensor) -> "Cameras":
        """With the goal's depth taken as it was predicted."""
        return cls(origins, axes, origins.new_zeros(len(origins)))

    @classmethod
    def join(cls, groups: list["Cameras"]) -> "Cameras":
        """All of `groups`, in order."""
        return cls(*map(torch.cat, zip(*groups, strict=True)))


def is_distinct(gaps: Tensor, least: float) -> Tensor:
    """From the `gaps` (S, S) between guesses, best first -> (S,): whether each is `least` from every better one."""
    return ~(gaps < least).tril(-1).any(1)


class Registration:
    """A goal image (3, H, H) in [0, 1] with its log depth (g, g), and the keyframes, all seen `size` pixels across."""

    def __init__(self, lens: Lens, keyframes: Keyframes, goal: Tensor, log_depth: Tensor, size: int) -> None:
        self.comparisons = 0
        """The cameras that it has warped the goal from so far."""
        self._lens = lens
        self._keyframes = keyframes
        self.size = size
        depths = -keyframes.nearness[:, None].log()
        layers = [to_float(keyframes.images), depths, keyframes.usable[:, None]]
        self._maps = torch.cat([resize(layer, size) for layer in layers], 1)  # (K, 5, size, size)
        wanted = torch.cat([resize(goal, size), resize(log_depth[None], size)])
        self._colours = wanted[:3].flatten(1)
        self._points = pixel_rays(lens, size).to(goal).view(-1, 3).T * wanted[3].flatten().exp()  # (3, P)
        self._jacobian = self._differentiate(wanted)
        self._products = (self._jacobian[:, :, None] * self._jacobian[:, None]).flatten(1)

    def refine(self, cameras: Cameras, steps: int, slack: float) -> Cameras:
        """After so many `steps`. `slack` multiplies the differences that count as outliers."""
        spreads = self._points.new_tensor(_SPREADS)[:, None]
        damping = torch.diag(spreads.new_tensor(_DAMPING)) * self.size**2 / 256
        for _ in range(steps):
            residuals, seen = self._compare(cameras)
            misfits = (residuals / (slack * spreads)).square()
            weights = (seen / (1 + misfits[:, :, :3].mean(2) + misfits[:, :, 3]))[:, :, None] / spreads**2
            hessian = (weights.sum(1).flatten(1) @ self._products).view(-1, 7, 7) + damping
            gradient = (weights * residuals).sum(1).flatten(1) @ self._jacobian
            gradient[:, 6] += damping[6, 6] * cameras.log_scales
            shift, turn, growth = (-torch.linalg.solve(hessian, gradient)).split([3, 3, 1], 1)
            cameras = Cameras(
                cameras.origins + (cameras.axes @ shift.clamp(-0.4, 0.4)[..., None])[..., 0],
                cameras.axes @ roma.rotvec_to_rotmat(turn.clamp(-0.2, 0.2)),
                cameras.log_scales + growth[:, 0].clamp(-0.1, 0.1),
            )
        return cameras

    def evidence(self, cameras: Cameras) -> Tensor:
        """(S,) from -1 to 1: the share of the goal that matches what was seen, less the share that contradicts it."""
        residuals, seen = self._compare(cameras)
        colour = residuals[:, :, :3].square().mean(2) / _MATCHING_COLOUR**2
        depth = residuals[:, :, 3] / _MATCHING_LOG_DEPTH
        matches = (seen / (1 + colour + depth.square())).amax(1)
        in_plain_sight = (seen * (2 + depth).clamp(0, 1)).amax(1)
        return (2 * matches - in_plain_sight).mean(1)

    def _compare(self, cameras: Cameras) -> tuple[Tensor, Tensor]:
        """Each keyframe's colour and log depth less the goal's, (S, K, 4, P); and where it has them, (S, K, P)."""
        self.comparisons += len(cameras.origins)
        frames = self._keyframes
        turns = frames.axes.mT[:, None] @ (cameras.axes * cameras.log_scales.exp()[:, None, None])
        shifts = frames.axes.mT[:, None] @ (cameras.origins - frames.origins[:, None])[..., None]
        points = turns @ self._points + shifts  # (K, S, 3, P)
        grid = 2 * self._lens.project(points.mT)
        found = grid_sample(self._maps, grid, padding_mode="border", align_corners=False).permute(2, 0, 1, 3)
        in_view = ((1 - torch.maximum(*grid.abs().unbind(-1))) * self.size / 2).clamp(0, 1).transpose(0, 1)
        log_ranges = points.square().sum(2).clamp_min(1e-4).log().transpose(0, 1) / 2
        residuals = torch.cat([found[:, :, :3] - self._colours, (found[:, :, 3] - log_ranges)[:, :, None]], 2)
        return residuals, in_view * found[:, :, 4].square()

    def _differentiate(self, wanted: Tensor) -> Tensor:
        """(4 × P, 7): how the residuals change with a shift, a turn and a growth in the goal camera's own frame.

        It is taken from the goal's own gradients, which holds wherever the pictures match, so it is needed only once.
        """
        points = self._points.T
        eye = torch.eye(3).to(points)[:, None]
        motions = torch.cat([eye.expand(-1, len(points), -1), torch.linalg.cross(eye, points[None]), points[None]])
        nudge = 1e-3
        flows = self._lens.project(points + nudge * motions) - self._lens.project(points - nudge * motions)
        flows = flows * self.size / (2 * nudge)  # (7, P, 2) pixels
        down, across = (slope.flatten(1) for slope in torch.gradient(wanted, dim=(1, 2)))
        slopes = across * flows[:, None, :, 0] + down * flows[:, None, :, 1]
        receding = (motions * points).sum(-1) / points.square().sum(-1)
        return (slopes - pad(receding[:, None], (0, 0, 3, 0))).flatten(1).T
