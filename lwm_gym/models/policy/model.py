"""The waypoint policy: a `Lifting` from 4 image points to 8 joint actions."""

from functools import partial

import torch
from torch import Tensor, nn

from ...body.skeleton import POSE_DIM
from ...core.noise import Noise, normal
from ...core.prior import Prior
from ...core.records import Context
from ..checkpoints import Checkpointed
from ..diffusion import Diffusion
from .config import PolicyConfig
from .encoder import ContextEncoder
from .unet import ActionUNet

PRIOR_EXAMPLES = 2048


class Policy(Checkpointed):
    kind = "lwm-gym policy checkpoint"
    config_class = PolicyConfig
    config: PolicyConfig
    action_mean: Tensor  # (48,)
    action_std: Tensor  # (48,)
    waypoint_examples: Tensor  # (PRIOR_EXAMPLES, 8) from the training motion

    def __init__(self, config: PolicyConfig) -> None:
        super().__init__(config)
        self.frames, self.context_frames, width = config.horizon, config.context_frames, config.width
        self.vision_encoder = ContextEncoder(config)
        self.noise_pred_net = ActionUNet(config.unet_widths, width, config.step_width)
        if config.distance_head:
            layers = [nn.Linear(width, width // 4), nn.ReLU(), nn.Linear(width // 4, width // 16), nn.ReLU()]
            self.dist_pred_net = nn.ModuleDict({"network": nn.Sequential(*layers, nn.Linear(width // 16, 1))})
        self.diffusion = Diffusion(10, "squaredcos_cap_v2", config.prediction, config.clip_sample, False)
        self.register_buffer("action_mean", torch.zeros(POSE_DIM))
        self.register_buffer("action_std", torch.ones(POSE_DIM))
        self.register_buffer("waypoint_examples", torch.zeros(PRIOR_EXAMPLES, 8))

    @property
    def prior(self) -> Prior:
        examples = self.waypoint_examples.cpu().double().numpy()
        return Prior(examples.mean(0), examples.std(0), examples)

    def lift(self, context: Context, actions: Tensor, noise: Noise) -> Tensor:
        """Waypoints (N, 8) -> joint actions (N, horizon, 48) in metres and radians."""
        start = normal(noise, self.frames, POSE_DIM).to(actions)
        return self.denoise(self.vision_encoder(context, actions.view(-1, 4, 2)), start, noise)

    def denoise(self, encoded: Tensor, start: Tensor, noise: Noise) -> Tensor:
        """Context vectors (N, D) and a noisy start (N, horizon, 48) -> joint actions."""
        steps = self.config.sampling_steps
        denoiser = partial(self.noise_pred_net, context=encoded)
        sample = self.diffusion.sample(denoiser, start, steps, noise if steps == self.diffusion.steps else None)
        return sample * self.action_std + self.action_mean
