"""Measures predicted frames against true ones, and draws a strip of 24-frame rollouts. Needs DINOv2's weights."""

from pathlib import Path

import numpy as np
import torch
import tyro
from PIL import Image, ImageDraw

from lwm_gym.core.noise import seeded_noise
from lwm_gym.core.protocols import Fidelity
from lwm_gym.envs.lifted_ego import LiftedEgoEnv
from lwm_gym.loading.registry import load_world_model
from lwm_gym.objectives.dino import DinoCost
from lwm_gym.training.world_model import psnr


def roll_out(env: LiftedEgoEnv, model: str, frames: int, fidelity: Fidelity) -> torch.Tensor:
    """(T, 3, H, W): what `model` predicts for the task's own actions."""
    actions, rng = env.task.actions[None, :frames], seeded_noise(0, 1)
    return load_world_model(model, env.runtime).predict(env.progress.context, actions, rng, fidelity)[0]


def draw_strip(models: tuple[str, ...], path: Path) -> None:
    env, rows = LiftedEgoEnv(device="cpu"), []
    for task in range(3):
        env.reset(options={"task": task})
        for name in ("sim", *models):
            frames = torch.cat([env.task.images[-1:], roll_out(env, name, 24, "standard")[2::3]])
            row = Image.fromarray(torch.cat(list(frames), 2).permute(1, 2, 0).numpy())
            row = row.resize((row.width * 3 // 2, row.height * 3 // 2), Image.Resampling.BICUBIC)
            ImageDraw.Draw(row).text((3, 2), "true" if name == "sim" else name, stroke_width=2, stroke_fill="black")
            rows.append(np.pad(np.array(row), ((10 * (name == "sim"), 0), (0, 0), (0, 0)), constant_values=255))
    Image.fromarray(np.concatenate(rows)).save(path)


@torch.no_grad()
def main(
    tasks: Path,
    /,
    models: tuple[str, ...] = ("reproject", "peva-mini"),
    fidelity: Fidelity = "standard",
    strip: Path | None = None,
) -> None:
    """`tasks` is a benchmark folder. The strip shows every third frame of generated tasks 0, 1 and 2."""
    env, dino = LiftedEgoEnv(tasks=tasks, goals=1, device="cpu"), DinoCost()
    scores = []
    for task in range(len(env.tasks)):  # type: ignore[arg-type]
        env.reset(options={"task": task})
        frames = [roll_out(env, name, ahead, fidelity)[-1] for name in ("sim", *models) for ahead in (1, 8)]
        truth, guesses = torch.stack(frames[:2]), torch.stack([env.task.images[-1]] * 2 + frames[2:])
        distance = 1 - (dino.features(guesses).unflatten(0, (-1, 2)) * dino.features(truth)).sum(-1).mean(-1)
        scores.append(torch.cat([psnr(guesses, truth.repeat(len(models) + 1, 1, 1, 1)).view(-1, 2), distance], 1))
    print("PSNR in dB at 1 and 8 frames ahead, then DINOv2 distance at 1 and 8")
    for name, row in zip(("copy", *models), torch.stack(scores).mean(0).tolist(), strict=True):
        print(f"| {name} | {row[0]:.2f} | {row[1]:.2f} | {row[2]:.3f} | {row[3]:.3f} |")
    if strip:
        draw_strip(models, strip)


if __name__ == "__main__":
    tyro.cli(main)
