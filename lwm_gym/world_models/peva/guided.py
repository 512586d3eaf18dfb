"""`peva-mini`'s kind of world model: reprojection for what has been seen; for the rest, a room and PEVA's network."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import adaptive_max_pool2d, interpolate, max_pool2d

from ...body.camera import Camera
from ...core.batched import Batched
from ...core.images import resize, to_float, to_uint8
from ...core.noise import Noise
from ...core.protocols import Fidelity
from ...core.records import Context
from ...sim.arms import draw_arms
from ..base import State, Trajectory
from ..reproject.keyframes import Keyframes, Sources
from ..reproject.memory import make_entries
from ..reproject.model import Memories, Remembering, Reproject
from ..reproject.warping import Views
from ..rooms.filling import NOISE_SIDE, fill, vary, world_rays
from ..rooms.patches import find_patches
from ..rooms.scaling import rescale
from .model import Peva

_KNOWN = 0.998  # of a pixel, above which no correction could change its grey level
_FRAMES_AT_ONCE = 64  # more would only outgrow the processor's cache
_LEAST_NEW = 0.1  # the share of a frame that must be new for it to be remembered


@dataclass(frozen=True)
class GuidedLatent(Batched):
    """What a `GuidedPeva` knows."""

    memories: Memories
    recent: Tensor  # (N, window, 3, S, S) in [0, 1], at the network's size
    frame: Tensor  # (N, 3, H, H) in [0, 1]


def guide_view(views: Views, arms: Tensor, size: int) -> Tensor:
    """(N, 4, size, size), as the network takes it: the room with `arms` (N, 4, H, H), and how much of it is known."""
    return rescale(torch.cat([draw_arms(views.colours, arms), views.known], 1), size)


class GuidedPeva(Remembering):
    """The network works at its own size, and changes only what no keyframe shows, so the rest keeps every detail.

    At any fidelity but "fast", what it makes up joins the memory, and so stays where it was put.
    """

    weights: Peva

    def __init__(self, weights: Peva, image_size: int | None = None, camera: Camera | None = None) -> None:
        assert weights.guide is not None
        self.weights = weights
        self.guide = Reproject(weights.guide, image_size, camera)
        self.depth_model = self.guide.depth_model
        self.observes_in_full = self.guide.observes_in_full
        self.image_size = self.guide.image_size
        self.context_frames = weights.context_frames
        self.camera = self.guide.camera
        self.default_fidelity = weights.default_fidelity
        self.trained_on = weights.trained_on | self.guide.trained_on
        self.bytes_per_row = weights.bytes_per_row + self.guide.bytes_per_row

    def at_size(self, image_size: int) -> "GuidedPeva":
        return GuidedPeva(self.weights, image_size, self.camera).with_constraints(self.constrained)

    def with_camera(self, camera: Camera) -> "GuidedPeva":
        if camera == self.camera:
            return self
        return GuidedPeva(self.weights, self.image_size, camera).with_constraints(self.constrained)

    def encode(self, latent: GuidedLatent | None, seen: Context) -> GuidedLatent:
        memories = self.guide.encode(None if latent is None else latent.memories, seen)
        window = self.weights.window
        frames = to_float(resize(seen.images[:, -window:], self.image_size))
        earlier = self._small(frames[:, :1]).repeat(1, window, 1, 1, 1) if latent is None else latent.recent
        return GuidedLatent(memories, self._slide(earlier, frames), frames[:, -1])

    def memories(self, state: State) -> Memories:
        return state.latent.memories

    def advance(
        self, state: State, trajectory: Trajectory, noise: Noise, fidelity: Fidelity, last: int
    ) -> list[GuidedLatent]:
        steps = trajectory.poses.shape[1]
        length = self.weights.jump_length(fidelity)
        first_needed = steps - last - (self.weights.window - 1)
        latents = [state.latent]
        for start in range(0, steps, length):
            actions = trajectory.joint_actions[:, start : start + length]
            end = start + actions.shape[1]
            count = min(end - start, max(end - first_needed, self.weights.window))
            poses = trajectory.poses[:, end - count : end]
            latents += self._jump(latents[-1], actions, poses, state.offsets, noise, fidelity)
        return latents[1:]

    def decode(self, states: Sequence[State]) -> Tensor:
        return torch.stack([state.latent.frame for state in states], 1)

    def _jump(
        self, start: GuidedLatent, actions: Tensor, poses: Tensor, offsets: Tensor, noise: Noise, fidelity: Fidelity
    ) -> list[GuidedLatent]:
        """The latents at `poses` (N, L, 48), the last L along `actions` (N, T, 48), each generated from `start`."""
        peva = self.weights
        draws = peva.start(noise, actions)
        views = self._look(self.guide.sources(start.memories, poses, offsets), draws)
        arms = self.guide.arms(poses, offsets).flatten(0, 1)
        skips = torch.arange(1, actions.shape[1] + 1, device=actions.device)[-poses.shape[1] :]
        view = guide_view(views, arms, peva.image_size)
        correction = self._correct(draws, peva.encode(start.recent), view, actions, skips, noise, fidelity)
        if self.image_size != peva.image_size:
            correction = interpolate(correction, self.image_size, mode="bicubic")
        rooms = torch.addcmul(views.colours, correction, 1 - views.known).clamp(0, 1)
        frames = draw_arms(rooms, arms).unflatten(0, poses.shape[:2])
        latents = []
        recent = start.recent
        for number, frame in enumerate(frames.unbind(1), 1):
            recent = self._slide(recent, frame[:, None])
            memories = start.memories
            if number == frames.shape[1] and fidelity != "fast":
                final = slice(number - 1, None, number)
                made_up = (1 - views.known[final]) * (arms[final, 3:] == 0)
                memories = self._remember(memories, rooms[final], made_up, views.nearness[final], poses[:, -1], offsets)
            latents.append(GuidedLatent(memories, recent, frame))
        return latents

    def _look(self, sources: Sources, draws: Tensor) -> Views:
        """The guide's N × L views. If the model guesses rooms, a few of each row's `draws` (N, C, S, S) vary them."""
        views = self.guide.draw(sources)
        if not (network := self.weights.rooms):
            return views
        noise = draws[:, 0, :NOISE_SIDE, :NOISE_SIDE].repeat_interleave(len(sources.axes) // len(draws), 0)
        room = vary(network(find_patches(sources)), noise)
        rays = world_rays(self.camera.lens, sources.axes, self.weights.image_size)
        return fill(views, room, rays, network.reluctance)

    def _correct(
        self,
        draws: Tensor,
        past: Tensor,
        view: Tensor,
        actions: Tensor,
        skips: Tensor,
        noise: Noise,
        fidelity: Fidelity,
    ) -> Tensor:
        """(N × L, 3, S, S), from what `Peva.sample` takes. A CPU skips the rows that have nothing to fill."""
        peva = self.weights
        if not view.is_cpu:
            return peva.sample(draws, past, view, actions, skips, noise, fidelity) / peva.gain
        view = view.unflatten(0, (len(actions), -1))
        correction = torch.zeros_like(view[:, :, :3])
        (needed,) = (view[:, :, 3].amin((1, 2, 3)) < _KNOWN).nonzero(as_tuple=True)
        for rows in needed.split(max(1, _FRAMES_AT_ONCE // len(skips))) if len(needed) else ():
            inputs = (past[rows] if len(past) > 1 else past, view[rows].flatten(0, 1), actions[rows], skips)
            sample = peva.sample(draws[rows], *inputs, [noise[row] for row in rows.tolist()], fidelity)
            correction[rows] = sample.unflatten(0, (len(rows), -1)).to(correction) / peva.gain
        return correction.flatten(0, 1)

    @torch.no_grad()
    def _remember(
        self, memories: Memories, rooms: Tensor, made_up: Tensor, nearness: Tensor, poses: Tensor, offsets: Tensor
    ) -> Memories:
        """With the parts `made_up` (N, 1, H, H) of `rooms` (N, 3, H, H), where they are large enough."""
        worth_keeping = (made_up.mean((1, 2, 3)) > _LEAST_NEW).tolist()
        if not any(worth_keeping):
            return memories
        # A margin round the new part leaves no gap between it and what was known.
        usable = max_pool2d(adaptive_max_pool2d(2 * made_up, nearness.shape[-1]), 3, 1, 1).clamp_max(1)
        cameras = self.camera.extrinsics(poses, offsets)
        blank = torch.zeros_like(memories[0].entries[0].frame.descriptors).expand(len(poses), -1, -1, -1)
        new = Keyframes.place(self.camera.lens, to_uint8(rooms), nearness[:, 0], usable[:, 0], blank, *cameras, True)
        rows = zip(memories * (len(poses) // len(memories)), make_entries(new, True), worth_keeping, strict=True)
        return tuple(memory.add([entry]) if kept else memory for memory, entry, kept in rows)

    def _small(self, frames: Tensor) -> Tensor:
        return rescale(frames, self.weights.image_size)

    def _slide(self, recent: Tensor, frames: Tensor) -> Tensor:
        """The window `recent`, moved on by `frames` (N, ., 3, H, H)."""
        joined = torch.cat([recent.expand(len(frames), -1, -1, -1, -1), self._small(frames)], 1)
        return joined[:, -self.weights.window :]
