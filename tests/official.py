"""Writes checkpoints as the authors' code does, with random weights."""

import argparse
import json

import torch
import yaml
from diffusers import AutoencoderKL

from lwm_gym.body.skeleton import SEGMENTS
from lwm_gym.world_models.peva.network import CDiT, NetworkConfig

TINY = NetworkConfig(2, 20, 2, input_size=4, context_size=9)


def save_vae(folder):
    blocks = {"down_block_types": ["DownEncoderBlock2D"] * 4, "up_block_types": ["UpDecoderBlock2D"] * 4}
    torch.manual_seed(0)
    AutoencoderKL(**blocks, block_out_channels=[4] * 4, norm_num_groups=2).save_pretrained(folder)
    return folder


def save_peva(folder, vae, network=TINY, prefix="_orig_mod.", inference=None, **settings):
    """The "model" entry differs from "ema", so that loading the wrong one shows."""
    torch.manual_seed(0)
    state = {prefix + key: value for key, value in CDiT(network).state_dict().items()}
    others = {"opt": {"state": {}}, "args": argparse.Namespace(config="peva.yaml"), "epoch": 3, "train_steps": 9}
    folder.mkdir(exist_ok=True)
    torch.save(
        {"model": {key: 0 * value for key, value in state.items()}, "ema": state, **others},
        path := folder / "peva.pth.tar",
    )
    own = {"heads": network.heads, "vae": str(vae), "steps": 3, "fast_steps": 2, **(inference or {})}
    (folder / "peva.yaml").write_text(
        yaml.safe_dump({"context_size": network.context_size, "lwm_gym": own, **settings})
    )
    return path


def save_policy(folder, policy, mean, variance, **settings):
    ours = ("action_mean", "action_std", "waypoint_examples")
    state = {f"module.{key}": value for key, value in policy.state_dict().items() if key not in ours}
    folder.mkdir(exist_ok=True)
    torch.save(state | {"module.vision_encoder.sa_layer.norm1.bias": torch.zeros(3)}, path := folder / "ema_9.pth")
    (folder / "config.yaml").write_text(
        yaml.safe_dump(
            {"goal_type": "draw", "pool_curr_obs": True, "context_size": policy.context_frames - 1, **settings}
        )
    )
    pelvis, *rest = (
        {"mean": m, "var": v} for m, v in zip(mean.view(16, 3).tolist(), variance.view(16, 3).tolist(), strict=True)
    )
    (folder / "stats.json").write_text(
        json.dumps({"pelvis_xyz": pelvis, "rpy": dict(zip(SEGMENTS, rest, strict=True))})
    )
    return path
