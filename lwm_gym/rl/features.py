"""What an SB3 policy makes of an observation. Saved models name this class, so it must stay here."""

import torch
from gymnasium import spaces
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from torch import Tensor, nn
from torch.nn.functional import adaptive_avg_pool2d

from ..body.skeleton import POSE_DIM

_SIZE = 32
_SEEN = 64  # features


class GoalFeatures(BaseFeaturesExtractor):
    """The view and the goal image go through one small network, so that it can compare them.

    SB3's own gives each of the three image keys a large one.
    """

    def __init__(self, observation_space: spaces.Dict) -> None:
        super().__init__(observation_space, _SEEN + POSE_DIM + 6 + 2)
        self.pictures = nn.Sequential(
            *(nn.Conv2d(6, 16, 4, 2, 1), nn.ReLU()),
            *(nn.Conv2d(16, 32, 4, 2, 1), nn.ReLU()),
            *(nn.Conv2d(32, 32, 4, 2, 1), nn.ReLU()),
            *(nn.Flatten(), nn.Linear(32 * (_SIZE // 8) ** 2, _SEEN), nn.Tanh()),
        )

    def forward(self, observations: dict[str, Tensor]) -> Tensor:
        """A batch, with its images channel-first and in [0, 1] -> (N, features), each of about unit size."""
        pair = torch.cat([adaptive_avg_pool2d(observations[key], _SIZE) for key in ("image", "goal_image")], 1)
        clocks = [observations[key] / 16 for key in ("frames_left", "frames_elapsed")]
        body = [observations["poses"][:, -POSE_DIM:], observations["odometry"] / 2]
        return torch.cat([self.pictures(2 * pair - 1), *body, *clocks], 1)
