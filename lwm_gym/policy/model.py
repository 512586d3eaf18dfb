"""The policy: a lifting from 4 image points to 8 joint actions, or one of the paper's variants."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from ..body.kinematics import head_frame
from ..body.skeleton import POSE_DIM
from ..body.waypoints import MASKED, visible
from ..core.noise import Noise, normal
from ..core.prior import Prior
from ..core.records import Context
from ..networks.checkpoints import Checkpointed
from ..networks.diffusion import Diffusion
from .config import PolicyConfig
from .encoder import ContextEncoder, NomadEncoder
from .unet import ActionUNet

PRIOR_EXAMPLES = 2048
PAPER_SPREAD = 0.3


@dataclass(frozen=True)
class EncodedContext(Context):
    """A context that the policy's image encoder has been through."""

    tokens: Tensor | None = None  # (N, K, L, E)


class Policy(Checkpointed):
    """The diffusion policy's networks and sampling."""

    kind = "lwm-gym policy checkpoint"
    config_class = PolicyConfig
    config: PolicyConfig
    action_mean: Tensor  # (48,)
    action_std: Tensor  # (48,)
    waypoint_examples: Tensor  # (PRIOR_EXAMPLES, 8 or 12) from the training motion; zeros if it is not known

    def __init__(self, config: PolicyConfig) -> None:
        super().__init__(config)
        self.frames = config.horizon
        self.context_frames = config.context_frames
        width = config.width
        self.vision_encoder = (NomadEncoder if config.architecture == "nomad" else ContextEncoder)(config)
        if config.output == "actions":
            self.noise_pred_net = ActionUNet(config.unet_widths, width, config.step_width)
        else:
            self.regression_head = nn.Linear(width, POSE_DIM)
        if config.distance_head:
            layers = [nn.Linear(width, width // 4), nn.ReLU(), nn.Linear(width // 4, width // 16), nn.ReLU()]
            self.dist_pred_net = nn.ModuleDict({"network": nn.Sequential(*layers, nn.Linear(width // 16, 1))})
        self.diffusion = Diffusion(10, "squaredcos_cap_v2", config.prediction, config.clip_sample, False)
        self.register_buffer("action_mean", torch.zeros(POSE_DIM))
        self.register_buffer("action_std", torch.ones(POSE_DIM))
        self.register_buffer("waypoint_examples", torch.zeros(PRIOR_EXAMPLES, 4 * config.waypoint_size))
        tokens = len(self.vision_encoder.positional_encoding) if isinstance(self.vision_encoder, ContextEncoder) else 0
        self.bytes_per_row = 4 * (tokens * (12 * width + config.heads * tokens) + 40 * config.image_size**2)

    @property
    def prior(self) -> Prior:
        """The waypoints of its training motion; or where those are not known, the paper's Gaussian."""
        examples = self.waypoint_examples.cpu().double().numpy()
        if not examples.any():
            return Prior(np.zeros(examples.shape[1]), np.full(examples.shape[1], PAPER_SPREAD))
        return Prior(examples.mean(0), examples.std(0), examples)

    @property
    def deterministic(self) -> bool:
        """One step to the clean sample gives the expected motion, all but whatever the noise."""
        return (self.config.sampling_steps, self.config.prediction) == (1, "sample")

    def encode(self, context: Context) -> EncodedContext:
        """The part of `lift` that does not depend on the waypoints, so that a search does it once."""
        assert isinstance(self.vision_encoder, ContextEncoder)
        context = context.last(self.context_frames)
        with self.lower_precision():
            tokens = self.vision_encoder.tokens(context.images)
        return EncodedContext(context.images, context.poses, context.offsets, context.odometry, tokens=tokens)

    def lift(self, context: Context, actions: Tensor, noise: Noise) -> Tensor:
        """Waypoints (N, 8 or 12) -> joint actions (N, horizon, 48) in metres and radians."""
        waypoints = actions.reshape(len(actions), 4, -1)
        return self.act(context, waypoints, noise, ~visible(waypoints).any(1) if self.config.goal_masking else None)

    def act(self, context: Context, goal: Tensor, noise: Noise, masked: Tensor | None = None) -> Tensor:
        """Joint actions (N, T, 48) towards any kind of `goal`, which is ignored where `masked` (N,)."""
        with self.lower_precision():
            tokens = context.tokens if isinstance(context, EncodedContext) else None
            encoded = self.vision_encoder(context, goal, masked, tokens)
            if self.config.output == "goal-pose":
                return self.regress(encoded)
            return self.denoise(encoded, normal(noise, self.frames, POSE_DIM, device=goal.device), noise)

    def act_unconditioned(self, context: Context, noise: Noise) -> Tensor:
        """Joint actions (N, T, 48) with no goal. A policy that never trained without one is told to stay put."""
        if size := self.config.waypoint_size:
            return self.lift(context, context.poses.new_full((len(noise), 4 * size), MASKED), noise)
        here = (context.images if self.config.goal == "image" else context.poses)[:, -1]
        if self.config.goal == "head":
            here = head_frame(here, context.offsets)
        masked = torch.ones(len(noise), dtype=torch.bool, device=here.device) if self.config.goal_masking else None
        return self.act(context, here.expand(len(noise), *here.shape[1:]), noise, masked)

    def regress(self, encoded: Tensor) -> Tensor:
        """Context vectors (N, D) -> (N, 1, 48): one action that spans the whole horizon."""
        return self.regression_head(encoded).float()[:, None] * self.action_std + self.action_mean

    def denoise(self, encoded: Tensor, start: Tensor, noise: Noise) -> Tensor:
        """Context vectors (N, D) and a noisy start (N, horizon, 48) -> joint actions."""
        steps = self.config.sampling_steps
        denoiser = partial(self.noise_pred_net, context=encoded)
        sample = self.diffusion.sample(denoiser, start, steps, noise if steps == self.diffusion.steps else None)
        return sample * self.action_std + self.action_mean
