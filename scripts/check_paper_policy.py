"""Overfits the paper-size policy on one batch, with DINOv2-S's weights standing in for the gated DINOv3's."""

from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
import tyro

from lwm_gym.core.noise import Noise, seeded_noise
from lwm_gym.core.processes import find_place
from lwm_gym.datasets.dataset import Dataset, Header
from lwm_gym.importers.replay import record_actor
from lwm_gym.objectives.dino import MODEL
from lwm_gym.policy.config import PAPER_POLICY
from lwm_gym.policy.model import Policy
from lwm_gym.training.loop import fit
from lwm_gym.training.objective import Share
from lwm_gym.training.policy import PAPER_SCHEDULE, Examples, PolicyObjective
from lwm_gym.training.windows import Windows


class OneBatch(PolicyObjective):
    """The same windows, masks and noise at every step."""

    def draw(self, share: Share) -> Examples:
        return super().draw(replace(share, rng=np.random.default_rng(0)))

    def loss(self, model: Policy, examples: Examples, noise: Noise) -> torch.Tensor:
        return super().loss(model, examples, seeded_noise(0, len(noise)))


def main(steps: int = 30, batch_size: int = 2, bfloat16: bool = False, device: str = "auto") -> None:
    """Train on one batch, and print the loss as it falls."""
    config = replace(PAPER_POLICY, encoder=MODEL)
    schedule = replace(
        PAPER_SCHEDULE, steps=steps, batch_size=batch_size, bfloat16=bfloat16, save_every=max(1, steps // 6)
    )
    with TemporaryDirectory() as folder:
        record_actor(Dataset.create(data := Path(folder, "data"), Header(224)), 5, 0, 16, range(1))
        objective = OneBatch(config, Windows([data], config.horizon, 1, 224, config.camera.crop), None)
        fit(
            objective,
            schedule,
            Path(folder, "policy"),
            find_place(device),
            lambda step, figures: print(step, figures) if figures else None,
        )


if __name__ == "__main__":
    tyro.cli(main)
