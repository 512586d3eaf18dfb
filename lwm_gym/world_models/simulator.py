"""The simulator as a world model. It needs the hidden room, so planning in it is an oracle."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from ..body.camera import Camera
from ..body.poses import euler_to_matrix, rotate, transform
from ..core.noise import Noise
from ..core.protocols import Fidelity
from ..core.records import Context, Scene
from ..sim.contacts import Slide, slide
from ..sim.homes import make_home
from ..sim.render import render_colours
from .base import State, Trajectory, WorldModel, stack_poses, upload_slide


@dataclass
class Simulator(WorldModel):
    """Its latent is the `Scene`, and a picture is cast only when it is decoded."""

    image_size: int = 64
    camera: Camera = Camera()  # noqa: RUF009 (frozen)
    constrained: bool = True
    oracle = True

    def __post_init__(self) -> None:
        self.bytes_per_row = 200 * self.image_size**2

    def at_size(self, image_size: int) -> "Simulator":
        return replace(self, image_size=image_size)

    def with_camera(self, camera: Camera) -> "Simulator":
        return self if camera == self.camera else replace(self, camera=camera)

    def encode(self, latent: Scene | None, seen: Context) -> Scene:
        if seen.scene is None:
            raise ValueError("'sim' needs a task that was recorded in a simulated home; use a learned world model")
        return seen.scene

    def move(self, state: State, joint_actions: Tensor) -> Trajectory:
        """The home stops the body, which slides along it. A frame whose posture does not fit is not made at all."""
        if not self.constrained:
            return super().move(state, joint_actions)
        refused = np.zeros(joint_actions.shape[:2], bool)
        while True:  # standing still always fits, so each round gets at least one frame further
            free = super().move(state, joint_actions)
            shifts, contacts, wedged = self._slide(state, free.path_from(state.pose))
            if not wedged.any():
                break
            refused |= wedged
            joint_actions = joint_actions.masked_fill(torch.from_numpy(wedged).to(joint_actions.device)[..., None], 0)
        if not (contacts | refused).any():
            return free
        pushes, touched = upload_slide(shifts, contacts | refused, joint_actions)
        return free.shifted(state.pose, rotate(euler_to_matrix(state.latent.origins[:, None, 3:]).mT, pushes), touched)

    def advance(self, state: State, trajectory: Trajectory, noise: Noise, fidelity: Fidelity, last: int) -> list[Scene]:
        return [state.latent] * last

    def decode(self, states: Sequence[State]) -> Tensor:
        scene: Scene = states[0].latent
        poses = transform(stack_poses(states), scene.origins[:, None])
        homes = [make_home(seed) for seed in scene.homes]
        return render_colours(homes, self.camera, self.image_size, poses, states[0].offsets[:, None])

    def _slide(self, state: State, path: Tensor) -> Slide:
        """For `path` (N, T + 1, 48) in the episode frame, where all rows share a home or each has its own."""
        scene: Scene = state.latent
        homes = [make_home(seed) for seed in scene.homes]
        return slide(homes, self.camera, transform(path, scene.origins[:, None]), state.offsets)
