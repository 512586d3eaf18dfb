"""The simulator as a world model. It needs the hidden room, so planning in it is an oracle."""

from dataclasses import dataclass

from torch import Generator, Tensor

from ..body.camera import Camera
from ..body.poses import integrate
from ..core.protocols import Fidelity
from ..core.records import Context
from ..sim.homes import make_home
from ..sim.render import render


@dataclass(frozen=True)
class Simulator:
    image_size: int = 64
    camera: Camera = Camera()  # noqa: RUF009 (frozen)
    context_frames: int = 1

    def predict(self, context: Context, actions: Tensor, rng: Generator, fidelity: Fidelity) -> Tensor:
        if context.scene is None:
            raise ValueError("'sim' needs a task that was recorded in a simulated home; use a learned world model")
        poses = integrate(context.scene.poses, actions)[:, -1 if fidelity == "fast" else 0 :]
        return render(make_home(context.scene.home), self.camera, self.image_size, poses, context.offsets[:, None])[0]
