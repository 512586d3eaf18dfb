"""The simulator as a world model. It needs the hidden room, so planning in it is an oracle."""

from dataclasses import dataclass

import torch
from torch import Tensor

from ..body.camera import Camera
from ..body.poses import integrate
from ..core.noise import Noise
from ..core.protocols import Fidelity
from ..core.records import Context
from ..sim.homes import make_home
from ..sim.render import render


@dataclass(frozen=True)
class Simulator:
    image_size: int = 64
    camera: Camera = Camera()  # noqa: RUF009 (frozen)
    context_frames: int = 1

    def predict(self, context: Context, actions: Tensor, noise: Noise, fidelity: Fidelity) -> Tensor:
        if context.scene is None:
            raise ValueError("'sim' needs a task that was recorded in a simulated home; use a learned world model")
        poses = integrate(context.scene.poses, actions)[:, -1 if fidelity == "fast" else 0 :]
        homes, offsets = context.scene.homes.tolist(), context.offsets[:, None]
        if len(set(homes)) == 1:
            return render(make_home(homes[0]), self.camera, self.image_size, poses, offsets)[0]
        rows = zip(map(make_home, homes), poses, offsets, strict=True)
        return torch.stack([render(home, self.camera, self.image_size, *body)[0] for home, *body in rows])
