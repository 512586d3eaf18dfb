"""The `reproject` world model: remembered frames, moved to the new camera by their predicted depth."""

from abc import abstractmethod
from collections.abc import Sequence
from functools import lru_cache

import torch
from torch import Tensor

from ...body.camera import Camera
from ...core.noise import Noise
from ...core.protocols import Fidelity
from ...core.records import Context
from ...networks.checkpoints import BUNDLED, load_checkpoint
from ...sim.arms import draw_arms, render_arms
from ..base import State, Trajectory, WorldModel, stack_poses
from .depth import DepthModel
from .keyframes import Sources, observe_keyframes
from .memory import Memory, gather_sources, make_entries
from .parallax import observe_with_parallax
from .stopping import stop_at_surfaces
from .warping import Views, warp

Memories = tuple[Memory, ...]
"""One for each row, or one for all."""
_PIXELS_AT_ONCE = 2**19  # more would only outgrow the processor's cache


@lru_cache(maxsize=4)
def _any_camera_depth(device: torch.device) -> DepthModel:
    return load_checkpoint(BUNDLED / "reproject-real", DepthModel).to(device)


class Remembering(WorldModel):
    """A model that keeps keyframes, in which a planner can find where a goal image was taken."""

    differentiable = True
    constrained = True
    depth_model: DepthModel

    @abstractmethod
    def memories(self, state: State) -> Memories:
        """The keyframes of each row of `state`."""

    def move(self, state: State, joint_actions: Tensor) -> Trajectory:
        """The surfaces that it has observed stop the body. Any that it made up do not."""
        free = super().move(state, joint_actions)
        return stop_at_surfaces(self.memories(state), self.camera, state, free) if self.constrained else free


class Reproject(Remembering):
    """Its latent is `Memories`. It imagines nothing, so a rollout leaves them as they are and decoding is the work."""

    weights: DepthModel

    def __init__(self, weights: DepthModel, image_size: int | None = None, camera: Camera | None = None) -> None:
        self.weights = weights
        self.image_size = image_size or weights.config.image_size
        self.context_frames = weights.config.context_frames
        self.camera = camera or weights.config.camera
        self.depth_model = weights
        if self.camera != weights.config.camera and not weights.config.encoder:
            self.depth_model = _any_camera_depth(next(weights.parameters()).device)
        self.observes_in_full = bool(self.depth_model.config.encoder)
        self.trained_on = weights.trained_on | self.depth_model.trained_on
        self.bytes_per_row = 400 * (self.image_size**2 + weights.config.image_size**2)

    def at_size(self, image_size: int) -> "Reproject":
        return Reproject(self.weights, image_size, self.camera).with_constraints(self.constrained)

    def with_camera(self, camera: Camera) -> "Reproject":
        """A depth network without an encoder knows only its own camera, and leaves others to `reproject-real`."""
        if camera == self.camera:
            return self
        return Reproject(self.weights, self.image_size, camera).with_constraints(self.constrained)

    def encode(self, latent: Memories | None, seen: Context) -> Memories:
        rows, length = seen.images.shape[:2]
        memories = (latent or (Memory(self.camera.lens),)) * (rows // len(latent or [0]))
        if self.observes_in_full:
            return tuple(
                observe_with_parallax(self.depth_model, self.camera, memory, seen.rows([row]), self.image_size)
                for row, memory in enumerate(memories)
            )
        entries = make_entries(observe_keyframes(self.depth_model, self.camera, seen), imagined=False)
        return tuple(memory.add(entries[row * length : (row + 1) * length]) for row, memory in enumerate(memories))

    def memories(self, state: State) -> Memories:
        return state.latent

    def advance(
        self, state: State, trajectory: Trajectory, noise: Noise, fidelity: Fidelity, last: int
    ) -> list[Memories]:
        return [state.latent] * last

    def decode(self, states: Sequence[State]) -> Tensor:
        poses = stack_poses(states)
        room = self.look(states[0].latent, poses, states[0].offsets).colours
        return draw_arms(room.unflatten(0, poses.shape[:2]), self.arms(poses, states[0].offsets))

    def look(self, memories: Memories, poses: Tensor, offsets: Tensor) -> Views:
        """The room from `poses` (N, L, 48), without the arms, as N × L views."""
        return self.draw(self.sources(memories, poses, offsets))

    def sources(self, memories: Memories, poses: Tensor, offsets: Tensor) -> Sources:
        """The N × L cameras at `poses` (N, L, 48), with the keyframes that show most of their views."""
        return gather_sources(memories, *self.camera.extrinsics(poses, offsets[:, None]))

    def draw(self, sources: Sources) -> Views:
        """The room from each camera, without the arms."""
        keyframes, chosen, origins, axes = sources
        size = max(1, _PIXELS_AT_ONCE // self.image_size**2) if chosen.is_cpu else len(chosen)
        groups = zip(chosen.split(size), origins.split(size), axes.split(size), strict=True)
        views = [warp(self.camera.lens, keyframes, *group) for group in groups]
        return views[0] if len(views) == 1 else Views(*map(torch.cat, zip(*views, strict=True)))

    def arms(self, poses: Tensor, offsets: Tensor) -> Tensor:
        """(N, L, 4, H, H): the arms at `poses` (N, L, 48), for `draw_arms`."""
        return render_arms(self.camera, self.image_size, poses, offsets[:, None])
