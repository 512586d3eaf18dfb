"""The simulator as a world model. It needs the hidden room, so planning in it is an oracle."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from torch import Tensor

from ..body.camera import Camera
from ..body.poses import transform
from ..core.noise import Noise
from ..core.protocols import Fidelity
from ..core.records import Context, Scene
from ..sim.homes import make_home
from ..sim.render import render_colours
from .base import State, Trajectory, WorldModel, stack_poses


@dataclass
class Simulator(WorldModel):
    """Its latent is the `Scene`, and a picture is cast only when it is decoded."""

    image_size: int = 64
    camera: Camera = Camera()  # noqa: RUF009 (frozen)
    oracle = True

    def __post_init__(self) -> None:
        self.bytes_per_row = 200 * self.image_size**2

    def at_size(self, image_size: int) -> "Simulator":
        return replace(self, image_size=image_size)

    def encode(self, latent: Scene | None, seen: Context) -> Scene:
        if seen.scene is None:
            raise ValueError("'sim' needs a task that was recorded in a simulated home; use a learned world model")
        return seen.scene

    def advance(self, state: State, trajectory: Trajectory, noise: Noise, fidelity: Fidelity, last: int) -> list[Scene]:
        return [state.latent] * last

    def decode(self, states: Sequence[State]) -> Tensor:
        scene: Scene = states[0].latent
        poses = transform(stack_poses(states), scene.origins[:, None])
        homes = [make_home(seed) for seed in scene.homes]
        return render_colours(homes, self.camera, self.image_size, poses, states[0].offsets[:, None])
