"""A recorded motion of the default Xsens skeleton."""

from dataclasses import dataclass

import numpy as np
import roma
import torch
from torch import Tensor

from ...body.poses import pack, unpack
from ...body.skeleton import FPS
from ...datasets.dataset import MAX_FRAMES

MAX_SAMPLES = 1_000_000
TOE_HEIGHT = 0.04  # metres from the floor to a body's lowest joint
_FASTEST = 20.0  # metres a second


def check_timing(samples: int, fps: float) -> None:
    """Refuses a take whose length or rate is past the limits."""
    if not (2 <= samples <= MAX_SAMPLES and 1 <= fps <= 10_000 and samples / fps <= MAX_FRAMES / FPS):
        raise ValueError(
            f"it has {samples} frames at {fps:g} fps, and the limits are 2 to {MAX_SAMPLES:,} frames, 1 to 10,000 fps "
            f"and {MAX_FRAMES // FPS // 3600} hours; check its frame count and rate, or split the take"
        )


@dataclass(frozen=True)
class Motion:
    """Poses (T, 48) at `fps`, z up, over a floor at z = 0."""

    poses: Tensor
    fps: float

    def __post_init__(self) -> None:
        if not self.poses.isfinite().all():
            raise ValueError("it has values that are not numbers, or bones of no length; export it again")
        if (speed := float(self.poses[:, :3].diff(dim=0).norm(dim=1).quantile(0.7)) * self.fps) > _FASTEST:
            raise ValueError(
                f"its body travels at {speed:.0f} m/s; export it with positions and bones in one unit, "
                "and check its frame rate"
            )

    def resample(self, phase: float = 0.0, speed: float = 1.0) -> Tensor:
        """(T', 48) at 4 frames a second, starting `phase` of a frame in and played at `speed`."""
        last = len(self.poses) - 1
        step = speed * self.fps / FPS
        times = torch.from_numpy(np.arange(phase * step, last + 1e-3, step)).float()
        before = times.long().clamp(max=last)
        share = (times - before)[:, None]
        (x0, r0) = unpack(self.poses[before])
        (x1, r1) = unpack(self.poses[(before + 1).clamp(max=last)])
        turn = roma.rotvec_to_rotmat(roma.rotmat_to_rotvec(r0.mT @ r1) * share[..., None])
        return pack(x0.lerp(x1, share), r0 @ turn)
