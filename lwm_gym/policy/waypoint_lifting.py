"""The policy as an env's lifting, even where the waypoints are placed in another camera's view than its own."""

from dataclasses import replace

import torch
from torch import Tensor

from ..body.camera import Camera
from ..body.waypoints import MASKED, to_waypoints, visible
from ..core.images import resize, through_lens, to_uint8
from ..core.noise import Noise
from ..core.records import Context
from ..world_models.reproject.depth import DepthModel
from .lifting import Lifting
from .model import Policy
from .reaching import reach_for_surfaces


def move_waypoints(actions: Tensor, source: Camera, target: Camera) -> Tensor:
    """Waypoints (N, 8 or 12) in `source`'s view -> those in `target`'s that point the same way from the head."""
    waypoints = actions.reshape(len(actions), 4, -1)
    rays = source.lens.unproject(waypoints[..., :2].clamp(-0.5, 0.5)) @ source.mount(actions).T @ target.mount(actions)
    moved = to_waypoints(target, rays).where(visible(waypoints)[..., None], MASKED)
    return torch.cat([moved, waypoints[..., 2:]], -1).flatten(1)


class WaypointLifting(Lifting):
    """`weights` as the lifting of a world model that sees through `camera`. With `depth`, it reaches for things."""

    weights: Policy

    def __init__(self, weights: Policy, camera: Camera, depth: DepthModel | None = None) -> None:
        config = weights.config
        if not config.waypoint_size or config.output != "actions":
            raise ValueError(
                f"this policy maps the goal {config.goal!r} to {config.output}, and an env's must map waypoints to "
                "actions; run a goal-image policy with GoalImageAgent"
            )
        if config.camera != camera and config.waypoint_input == "dots":
            raise ValueError(
                "the policy reads dots in another camera's images than the world model's; pass one that matches"
            )
        self.weights = weights
        self.camera = camera
        self._depth = depth
        self.frames = weights.frames
        self.context_frames = weights.context_frames
        self.waypoint_size = config.waypoint_size
        self.deterministic = weights.deterministic
        self.differentiable = config.waypoint_input == "coordinates"  # dots fall on whole pixels
        self.bytes_per_row = weights.bytes_per_row
        self.trained_on = weights.trained_on | (depth.trained_on if depth else frozenset())
        self.prior = weights.prior
        if config.camera != camera and self.prior.examples is not None:
            examples = move_waypoints(torch.from_numpy(self.prior.examples), config.camera, camera).numpy()
            self.prior = replace(self.prior, mean=examples.mean(0), std=examples.std(0), examples=examples)

    def with_camera(self, camera: Camera) -> "WaypointLifting":
        return self if camera == self.camera else WaypointLifting(self.weights, camera, self._depth)

    def encode(self, context: Context) -> Context:
        if (own := self.weights.config.camera) != self.camera:
            recent = context.last(self.context_frames)
            images = resize(recent.images, self.weights.config.image_size).flatten(0, 1)
            images = through_lens(images, self.camera.image_lens, own.image_lens, "border")
            context = replace(recent, images=images.unflatten(0, recent.images.shape[:2]))
        if not self.differentiable:
            context = replace(context, images=to_uint8(context.images))
        return self.weights.encode(context)

    def lift(self, context: Context, actions: Tensor, noise: Noise) -> Tensor:
        if self.camera != self.weights.config.camera:
            actions = move_waypoints(actions, self.camera, self.weights.config.camera)
        joint_actions = self.weights.lift(context, actions, noise)
        if self._depth and self._depth.config.camera == self.camera == self.weights.config.camera:
            return reach_for_surfaces(self._depth, context, actions.reshape(len(actions), 4, 2), joint_actions)
        return joint_actions
