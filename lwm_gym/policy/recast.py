"""Lets a policy take waypoints that were placed in another camera's view."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from ..body.camera import Camera
from ..body.waypoints import MASKED, to_waypoints, visible
from ..core.noise import Noise
from ..core.prior import Prior
from ..core.protocols import Lifting
from ..core.records import Context
from .model import Policy


def _move(actions: Tensor, source: Camera, target: Camera) -> Tensor:
    """Waypoints (N, 8 or 12) in `source`'s view -> those in `target`'s that point the same way from the head."""
    waypoints = actions.view(len(actions), 4, -1)
    rays = source.lens.unproject(waypoints[..., :2].clamp(-0.5, 0.5)) @ source.mount(actions).T @ target.mount(actions)
    moved = to_waypoints(target, rays).where(visible(waypoints)[..., None], MASKED)
    return torch.cat([moved, waypoints[..., 2:]], -1).flatten(1)


@dataclass(frozen=True)
class _Recast:
    policy: Policy
    camera: Camera
    frames: int
    context_frames: int

    @property
    def prior(self) -> Prior:
        if (prior := self.policy.prior).examples is None:
            return prior
        examples = _move(torch.from_numpy(prior.examples), self.policy.config.camera, self.camera).numpy()
        return replace(prior, mean=examples.mean(0), std=examples.std(0), examples=examples)

    def lift(self, context: Context, actions: Tensor, noise: Noise) -> Tensor:
        return self.policy.lift(context, _move(actions, self.camera, self.policy.config.camera), noise)


def for_camera(policy: Policy, camera: Camera) -> Lifting:
    """`policy` as the lifting of a world model that sees through `camera`."""
    config = policy.config
    if not config.waypoint_size or config.output != "actions":
        raise ValueError(
            f"this policy maps the goal {config.goal!r} to {config.output}, and an env's must map waypoints to "
            "actions; run a goal-image policy with GoalImageAgent"
        )
    if config.camera == camera:
        return policy
    if config.waypoint_input == "dots":
        raise ValueError(
            "the policy reads dots in another camera's images than the world model's; pass one that matches"
        )
    return _Recast(policy, camera, policy.frames, policy.context_frames)
