"""The `reproject` world model: the context frames, moved to the new camera by their predicted depth."""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d, grid_sample, interpolate, max_pool2d

from ...body.camera import Camera, pixel_rays
from ...body.poses import integrate, relative
from ...core.errors import check_count
from ...core.images import MAX_IMAGE_SIZE, to_uint8
from ...core.noise import Noise
from ...core.protocols import Fidelity
from ...core.records import Context
from ...networks.checkpoints import Checkpointed
from ...sim.render import draw_arms, render_arms
from .blending import blend
from .depth import DepthNet


@dataclass(frozen=True)
class ReprojectConfig:
    image_size: int = 64
    context_frames: int = 4
    camera: Camera = Camera()  # noqa: RUF009 (frozen)
    widths: tuple[int, ...] = (16, 48, 96, 128)

    def __post_init__(self) -> None:
        check_count("image_size", self.image_size, 8, MAX_IMAGE_SIZE)
        check_count("context_frames", self.context_frames, 1, 64)
        check_count("the number of widths", len(self.widths), 1, 12)
        if self.camera.crop != 1 or self.image_size % 2 or any(width % 8 or width < 8 for width in self.widths):
            raise ValueError("reprojection needs whole views of an even size, and widths that are multiples of 8")


class Sources(NamedTuple):
    """What is computed once per context. B is 1 or N, h is half the image size, and the frame is the pelvis's."""

    images: Tensor  # (B, K, 3, H, H) in [0, 1]
    guards: Tensor  # (B, K, 2, h, h): inverse depth, and 1 where no arm is in the way
    points: Tensor  # (B, 3, K * h * h)
    origins: Tensor  # (B, K, 3)
    axes: Tensor  # (B, K, 3, 3)
    offsets: Tensor  # (B, 15, 3)


def _fill(sums: Tensor, default: Tensor | float) -> Tensor:
    """C totals and their weight (N, C + 1, H, H) -> C means, taken from coarser ones where the weight is near 0."""
    if sums.shape[-1] > 1:
        default = interpolate(_fill(avg_pool2d(sums, 2, ceil_mode=True), default), sums.shape[-2:], mode="bilinear")
    return (sums[:, :-1] + 0.01 * default) / (sums[:, -1:] + 0.01)


class Reproject(Checkpointed):
    kind = "lwm-gym reproject checkpoint"
    config_class = ReprojectConfig
    config: ReprojectConfig

    def __init__(self, config: ReprojectConfig) -> None:
        super().__init__(config)
        self.image_size, self.context_frames, self.camera = config.image_size, config.context_frames, config.camera
        self.depth = DepthNet(config.camera, config.widths)
        self.bytes_per_row = 600 * config.image_size**2

    def sources(self, context: Context) -> Sources:
        context, half = context.last(self.context_frames), self.image_size // 2
        images, poses, offsets = context.images / 255, context.poses, context.offsets[:, None]
        depth = self.depth(images.flatten(0, 1), relative(poses, poses).flatten(0, 1)).clamp(-3, 3).exp()
        arms = max_pool2d(render_arms(self.camera, self.image_size, poses, offsets).flatten(0, 1)[:, 3:], 4, 2, 1)
        origins, axes = self.camera.extrinsics(poses, offsets)
        local = pixel_rays(self.camera.lens, half).to(images).view(-1, 3) * depth.view(*poses.shape[:2], -1, 1)
        points = local @ axes.mT + origins[:, :, None]
        guards = torch.cat([1 / depth, (arms == 0).float()], 1).unflatten(0, poses.shape[:2])
        return Sources(images, guards, points.flatten(1, 2).mT.contiguous(), origins, axes, context.offsets)

    def view(self, sources: Sources, poses: Tensor) -> Tensor:
        """What bodies at `poses` (N, 48) would see -> (N, 4, H, H): RGB in [0, 1], and how much of it was seen."""
        origin, axes = self.camera.extrinsics(poses, sources.offsets)
        sums = blend(sources.images, *self._look_back(sources, origin, axes, self._splat(sources, origin, axes)))
        room = _fill(sums, sources.images.mean((1, 3, 4))[..., None, None]).clamp(0, 1)
        arms = render_arms(self.camera, self.image_size, poses, sources.offsets)
        return torch.cat([draw_arms(room, arms), sums[:, 3:]], 1)

    def _splat(self, sources: Sources, origin: Tensor, axes: Tensor) -> Tensor:
        """Depth (N, 1, h, h) from N cameras. Splatted colours would crack as the body nears them, but depth fills."""
        half, frames = self.image_size // 2, sources.images.shape[1]
        points = axes.mT @ (sources.points - origin[..., None])
        nearness = points.square().sum(1).clamp_min(0.01).rsqrt()
        x, y = ((self.camera.lens.project(points.mT) + 0.5) * half).floor().unbind(-1)
        inside = (torch.minimum(x, y) >= 0) & (torch.maximum(x, y) < half)
        recency = torch.arange(1, frames + 1, device=origin.device).repeat_interleave(half * half)
        weight = inside * recency * nearness.square() * 10  # near things hide far ones
        cells = ((y * half + x) * inside).long()[:, None].expand(-1, 2, -1)
        sums = origin.new_zeros(len(origin), 2, half * half)
        sums = sums.scatter_add_(2, cells, torch.stack([weight * nearness, weight], 1)).unflatten(2, (half, half))
        return 1 / _fill(sums / sums[:, 1:].clamp_min(1), 0.4)

    def _look_back(self, sources: Sources, origin: Tensor, axes: Tensor, depth: Tensor) -> tuple[Tensor, Tensor]:
        """Where each pixel lies in the context frames, as `blend`'s flow and shares. The newest that saw it wins."""
        lens, half, count = self.camera.lens, self.image_size // 2, len(origin)
        rays, back = pixel_rays(lens, half).to(origin).view(-1, 3), sources.axes.mT
        local = (rays.T.contiguous() * depth.flatten(2))[:, None]
        points = back @ axes[:, None] @ local + back @ (origin[:, None] - sources.origins)[..., None]
        places = lens.project(points.mT)  # (N, K, h * h, 2)
        guards = sources.guards.expand(count, -1, -1, -1, -1).flatten(0, 1)
        guards = grid_sample(guards, 2 * places.flatten(0, 1)[:, None], padding_mode="border", align_corners=False)
        blocker, armless = guards.view(*points.shape[:2], 2, -1).unbind(2)
        in_view = ((1 - 2 * torch.maximum(*places.abs().unbind(-1))) * half + 0.5).clamp(0, 1)
        unhidden = (4 - 2 * blocker * points.square().sum(2).sqrt()).clamp(0.05, 1)
        trust = in_view * armless.square().square() * unhidden
        newer = torch.cat([(1 - trust[:, 1:]).flip(1).cumprod(1).flip(1), torch.ones_like(trust[:, :1])], 1)
        # Enlarging the displacement, not the position, keeps the border exact.
        flow = (places.mT - lens.project(rays).T) * self.image_size
        return flow.unflatten(-1, (half, half)), (trust * newer).unflatten(-1, (half, half))

    def predict(self, context: Context, actions: Tensor, noise: Noise, fidelity: Fidelity) -> Tensor:
        sources, poses = self.sources(context), integrate(context.poses[:, -1], actions)
        wanted = poses[:, -1:] if fidelity == "fast" else poses
        if len(wanted) == 1:  # one body's frames make a batch of their own
            return torch.cat([to_uint8(self.view(sources, some)[:, :3]) for some in wanted[0].split(16)])[None]
        return torch.stack([to_uint8(self.view(sources, pose)[:, :3]) for pose in wanted.unbind(1)], 1)
