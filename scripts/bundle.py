"""Copies a trained checkpoint into the package, in float16."""

from pathlib import Path

import tyro

from lwm_gym.networks.checkpoints import BUNDLED, Checkpointed, load_checkpoint
from lwm_gym.policy.model import Policy
from lwm_gym.world_models.peva.model import Peva
from lwm_gym.world_models.reproject.depth import DepthModel

NAMES: dict[type[Checkpointed], str] = {
    Peva: "peva-mini",
    Policy: "policy-mini",
    DepthModel: "reproject",
}


def main(checkpoints: list[Path], /) -> None:
    """Each checkpoint replaces the bundled model of its kind."""
    for folder in checkpoints:
        model: Checkpointed = load_checkpoint(folder, *NAMES)
        is_head_policy = isinstance(model, Policy) and model.config.goal == "head"
        has_encoder = isinstance(model, DepthModel) and model.config.encoder
        name = "head-mini" if is_head_policy else "reproject-real" if has_encoder else NAMES[type(model)]
        model.save(BUNDLED / name, half=True)


if __name__ == "__main__":
    tyro.cli(main)
