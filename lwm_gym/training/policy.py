"""What the waypoint policy learns from."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import torch
from torch import Tensor

from ..body.kinematics import forward_kinematics, joint_positions, mje
from ..body.poses import actions_along, integrate, integrate_unpacked
from ..body.waypoints import MASKED, project_waypoints, visible
from ..core.noise import seeded_noise
from ..models.policy.config import PolicyConfig
from ..models.policy.model import PRIOR_EXAMPLES, Policy
from .windows import Batch, Windows

_JOINT_WEIGHT = 3.0  # per metre


def mask_waypoints(waypoints: Tensor) -> Tensor:
    """(N, 4, 2) -> the same, with 1 to 4 distinct points masked in half of the rows."""
    count = len(waypoints)
    dropped = torch.randint(1, 5, (count, 1)) * (torch.rand(count, 1) < 0.5)
    return waypoints.masked_fill((torch.rand(count, 4).argsort(1) < dropped)[..., None].to(waypoints.device), MASKED)


@dataclass(frozen=True)
class PolicyObjective:
    config: PolicyConfig
    train: Windows
    val: Windows | None

    def _draw(self, windows: Windows, size: int, rng: np.random.Generator) -> tuple[Batch, Tensor, Tensor]:
        """A batch, its true waypoints (N, 4, 2) and its actions (N, horizon, 48)."""
        batch = windows.sample(size, self.config.context_frames, rng)
        start = batch.context.poses[:, -1]
        waypoints = project_waypoints(windows.camera, start, batch.future[:, -1], batch.context.offsets)
        return batch, waypoints, actions_along(torch.cat([start[:, None], batch.future], 1))

    def build(self) -> Policy:
        policy = Policy(replace(self.config, camera=self.train.camera))
        draws = [self._draw(self.train, 256, np.random.default_rng(seed))[1:] for seed in range(16)]
        waypoints, actions = (torch.cat(column).cpu() for column in zip(*draws, strict=True))
        policy.action_mean, policy.action_std = actions.mean((0, 1)), actions.std((0, 1)).clamp_min(1e-3)
        in_view_first = visible(waypoints).any(1).argsort(descending=True, stable=True)
        policy.waypoint_examples = waypoints[in_view_first[:PRIOR_EXAMPLES]].flatten(1)
        return policy

    def loss(self, model: Policy, size: int, rng: np.random.Generator) -> Tensor:
        geometry = partial(torch.autocast, self.train.device.type, enabled=False)
        with geometry():
            batch, waypoints, actions = self._draw(self.train, size, rng)
        # A search proposes points that do not quite agree with each other.
        jitter = 0.015 * torch.randn_like(waypoints[:, :1, :1]) * torch.randn_like(waypoints)
        encoded = model.vision_encoder(batch.context, mask_waypoints(waypoints + jitter))
        denoiser = partial(model.noise_pred_net, context=encoded)
        loss, clean = model.diffusion.training_step(denoiser, (actions - model.action_mean) / model.action_std)
        if self.config.prediction == "epsilon":  # its clean sample is too wild at high noise to integrate
            return loss
        # Small errors in each action add up, so also score where the joints end up.
        with geometry():
            offsets = batch.context.offsets[:, None]
            path = integrate_unpacked(batch.context.poses[:, -1], clean * model.action_std + model.action_mean)
            error = (forward_kinematics(*path, offsets) - joint_positions(batch.future, offsets)).norm(dim=-1)
        return loss + _JOINT_WEIGHT * (error.mean() + error[:, -1].mean())

    def validate(self, model: Policy) -> dict[str, float]:
        """All-joint MJE in metres: standing still, with the true waypoints, and with all of them masked."""
        if self.val is None:
            return {}
        batch, waypoints, _ = self._draw(self.val, 512, np.random.default_rng(0))
        ends = {"still": (start := batch.context.poses[:, -1])}
        for name, points in (("waypoints", waypoints), ("masked", torch.full_like(waypoints, MASKED))):
            actions = model.lift(batch.context, points.flatten(1), seeded_noise(0, len(points)))
            ends[name] = integrate(start, actions)[:, -1]
        goal, offsets = batch.future[:, -1], batch.context.offsets
        return {f"MJE {name}": mje(end, goal, offsets)[:, 2].mean().item() for name, end in ends.items()}
