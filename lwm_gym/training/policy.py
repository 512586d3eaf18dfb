"""What the policy learns from."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..body.kinematics import forward_kinematics, head_frame, joint_positions, mje
from ..body.poses import actions_along, integrate, integrate_unpacked
from ..body.waypoints import MASKED, visible
from ..core.noise import Noise, seeded_noise
from ..core.processes import Place
from ..core.records import Context
from ..networks.checkpoints import digest_weights
from ..networks.pretrained import load_pretrained
from ..policy.config import PolicyConfig
from ..policy.model import PRIOR_EXAMPLES, Policy
from ..tasks.shape import frames_before
from ..viz.overlay import ORANGE, WHITE, overlay, sheet
from .cache import FeatureCache
from .objective import Share, Validation
from .schedule import Schedule
from .variation import vary
from .windows import Batch, Windows

PAPER_SCHEDULE = Schedule(130_000, 256, 5e-4, 0.01, "adamw", 0.999, 1, 13_000, "cosine", save_every=2000)
_PATH_WEIGHT = 3.0  # per metre
_END_WEIGHT = 6.0  # per metre
_JITTER = 0.007  # image widths; a search proposes points that do not quite agree with each other


class Examples(NamedTuple):
    """A batch for the policy."""

    context: Context
    goal: Tensor  # of the policy's kind
    masked: Tensor | None  # (N,) where the goal is withheld
    future: Tensor  # (N, T, 48) the poses to pass through; for a regression only the last
    tokens: Tensor | None  # a frozen encoder's, for the context

    @property
    def actions(self) -> Tensor:
        """(N, T, 48): the joint actions that lead through `future`."""
        return actions_along(torch.cat([self.context.poses[:, -1:], self.future], 1))


def choose_masked(share: Share, rate: float) -> Tensor:
    """(N, 4) bool: 1 to 4 distinct waypoints, in a share `rate` of the rows."""
    count = np.ceil(4 * share.uniform(1)) * (share.uniform(1) < rate)
    return torch.from_numpy(share.uniform(4).argsort(1) < count)


def make_examples(config: PolicyConfig, windows: Windows, batch: Batch) -> Examples:
    """The batch with its true goals, of the kind that the policy takes."""
    if config.waypoint_size:
        goal = batch.waypoints(config.waypoint_size == 3)
    elif config.goal == "image":
        goal = windows.images_ahead(batch.starts, [windows.horizon] * len(batch.starts))
    elif config.goal == "head":
        goal = head_frame(batch.future[:, -1], batch.context.offsets)
    else:
        goal = batch.future[:, -1]
    return Examples(batch.context, goal, None, batch.future[:, 0 if config.output == "actions" else -1 :], None)


@torch.no_grad()
def final_poses(policy: Policy, windows: Windows, batch: Batch) -> Tensor:
    """(3, N, 48): where the bodies end when they stand still, when the policy is told the goal, and when it is not."""
    device = policy.action_mean.device
    start = batch.context.poses[:, -1]
    context = batch.context.to(device)
    goal = make_examples(policy.config, windows, batch).goal.to(device)
    noise = seeded_noise([begin for _, begin in batch.starts], len(start))
    motions = policy.act(context, goal, noise), policy.act_unconditioned(context, noise)
    return torch.stack([start, *(integrate(start, motion.cpu())[:, -1] for motion in motions)])


@dataclass
class PolicyObjective:
    """The diffusion loss on joint actions, and the error of the joints that they lead to."""

    start: PolicyConfig | Policy
    train: Windows
    val: Windows | None
    varied: bool = False
    """For waypoints given as coordinates to an encoder that learns: bend the motion, and jitter the points."""
    cached: bool = True
    _cache: FeatureCache | None = None

    def __post_init__(self) -> None:
        self.config = config = self.start.config if isinstance(self.start, Policy) else self.start
        coordinates = config.waypoint_size > 0 and config.waypoint_input == "coordinates"
        self.varied &= (coordinates or config.goal == "head") and not config.frozen_encoder

    def build(self) -> Policy:
        if isinstance(self.start, Policy):
            policy = self.start.requires_grad_(True)
        else:
            policy = self._fresh(replace(self.start, camera=self.train.camera))
        if self.config.frozen_encoder:
            policy.get_submodule("vision_encoder.encoder").requires_grad_(False)
        return policy

    def _fresh(self, config: PolicyConfig) -> Policy:
        policy = Policy(config)
        rng = np.random.default_rng(0)
        if config.frozen_encoder:
            pretrained = load_pretrained(
                config.encoder, img_size=config.image_size, num_classes=0, **config.encoder_options
            )
            policy.get_submodule("vision_encoder.encoder").load_state_dict(pretrained.state_dict())
        draws = (make_examples(config, self.train, self.train.sample(rng.random(256), 1)) for _ in range(16))
        pairs = [
            (examples.goal if config.waypoint_size else torch.zeros(0, 4, 2), examples.actions) for examples in draws
        ]
        waypoints, actions = (torch.cat(column) for column in zip(*pairs, strict=True))
        policy.action_mean = actions.mean((0, 1))
        policy.action_std = actions.std((0, 1)).clamp_min(1e-3)
        if config.waypoint_size:
            in_view_first = visible(waypoints).any(1).argsort(descending=True, stable=True)
            policy.waypoint_examples = waypoints[in_view_first[:PRIOR_EXAMPLES]].flatten(1)
        return policy

    def settings(self) -> dict[str, Any]:
        return {"vary": self.varied}

    def prepare(self, model: Policy, place: Place) -> None:
        if self.cached and self.config.frozen_encoder:
            encoder: Any = model.vision_encoder
            self._cache = FeatureCache.fill(
                f"tokens-{digest_weights(encoder.encoder)}", self.train, encoder.tokens, place
            )

    def draw(self, share: Share) -> Examples:
        config = self.config
        frames = self.config.context_frames
        batch = self.train.sample(share.uniform(), frames)
        dropped = choose_masked(share, config.waypoint_masking)
        masked = torch.from_numpy(share.uniform() < config.goal_masking) if config.goal_masking else None
        examples = make_examples(config, self.train, vary(batch, share, ~dropped.all(1)) if self.varied else batch)
        goal = examples.goal
        if self.varied and config.waypoint_size:
            goal = goal + _JITTER * torch.from_numpy(share.normal(1, 1) * share.normal(*goal.shape[1:]))
        if config.waypoint_size:
            goal = goal.masked_fill(dropped[..., None], MASKED)
        wanted = [(recording, frames_before(start, frames)) for recording, start in batch.starts]
        tokens = self._cache.read(wanted) if self._cache else None
        return examples._replace(goal=goal, masked=masked, tokens=tokens)

    def loss(self, model: Policy, examples: Examples, noise: Noise) -> Tensor:
        context = examples.context
        geometry = partial(torch.autocast, examples.goal.device.type, enabled=False)
        with geometry():
            wanted = (examples.actions - model.action_mean) / model.action_std
        encoded = model.vision_encoder(context, examples.goal, examples.masked, examples.tokens)
        if self.config.output == "goal-pose":
            actions = model.regress(encoded)
            loss = ((actions - model.action_mean) / model.action_std - wanted).square().mean()
        else:
            loss, clean = model.diffusion.training_step(partial(model.noise_pred_net, context=encoded), wanted, noise)
            if self.config.prediction == "epsilon":  # its clean sample is too wild at high noise to integrate
                return loss
            actions = clean * model.action_std + model.action_mean
        # Small errors in each action add up, so also score where the joints end up.
        with geometry():
            offsets = context.offsets[:, None]
            path = integrate_unpacked(context.poses[:, -1], actions)
            error = (forward_kinematics(*path, offsets) - joint_positions(examples.future, offsets)).norm(dim=-1)
        return loss + _PATH_WEIGHT * error.mean() + _END_WEIGHT * error[:, -1].mean()

    def validate(self, model: Policy) -> Validation | None:
        """All-joint MJE in metres: standing still, told the goal, and not told. The strip has the truth in orange."""
        if self.val is None:
            return None
        size = 64 if self.config.image_size <= 64 else 8
        errors = []
        tiles = []
        for seed in range(8):
            batch = self.val.sample(np.random.default_rng(seed).random(size), self.config.context_frames)
            ends = final_poses(model, self.val, batch)
            truth = batch.future[:, -1]
            offsets = batch.context.offsets
            errors.append(mje(ends, truth, offsets)[..., 2].mean(1))
            camera = replace(batch.starts[0][0].camera, crop=self.val.camera.crop)
            bodies = [(truth[0], ORANGE), (ends[1, 0], WHITE)]
            tiles.append(("", overlay(batch.context.images[0, -1], camera, ends[0, 0], offsets[0], bodies)))
        names = ("MJE still", "MJE conditioned", "MJE unconditioned")
        return Validation(dict(zip(names, torch.stack(errors).mean(0).tolist(), strict=True)), sheet([tiles]))
