"""Writes an XXL-shaped PEVA with random weights as the authors' code would, and steps it once with the real VAE."""

import argparse
import multiprocessing
import resource
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import gymnasium as gym
import numpy as np
import torch
import tyro

from lwm_gym.envs.unwrapping import unwrap
from lwm_gym.world_models.peva.model import Peva
from lwm_gym.world_models.peva.network import SIZES, CDiT


def write(path: Path, steps: int) -> None:
    """The optimiser's state is as large as in a real file, so that reading it would show in the peak memory."""
    state = {f"_orig_mod.{key}": value for key, value in CDiT(SIZES["XXL/2"]).state_dict().items()}
    moments = {number: {"exp_avg": value + 1, "exp_avg_sq": value + 2} for number, value in enumerate(state.values())}
    extras = {"opt": {"state": moments}, "args": argparse.Namespace(), "epoch": 0, "train_steps": 0}
    torch.save({"model": state, "ema": state, **extras}, path)
    path.with_name("config.yaml").write_text(f"model: CDiT-XXL/2\ncontext_size: 15\nlwm_gym: {{steps: {steps}}}\n")


def main(steps: int = 2, device: str = "cpu") -> None:
    """Needs 12 GB of temporary disk space, and as much memory for the writing, which is a process of its own."""
    with TemporaryDirectory() as folder:
        writer = multiprocessing.get_context("spawn").Process(
            target=write, args=(path := Path(folder, "xxl.pth.tar"), steps)
        )
        writer.start()
        writer.join()
        env = gym.make("lwm_gym:LiftedEgo-v0", action_mode="joint", world_model=path, device=device)
        model = unwrap(env).dynamics.world_model.weights
        assert isinstance(model, Peva)
        sizes = [value.numel() for value in model.state_dict().values()]
        print(f"{path.stat().st_size / 1e9:.1f} GB file: {sum(sizes):,} parameters, {len(sizes)} keys")
        env.reset(seed=0)
        clock = time.perf_counter()
        image = env.step(np.zeros(48))[0]["image"]
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6  # Linux counts kilobytes
        print(f"One step: image {image.shape}, {time.perf_counter() - clock:.0f} s, peak {peak:.1f} GB")


if __name__ == "__main__":
    tyro.cli(main)
