"""Measures the learned world models against the simulator, and draws a strip of rollouts. Needs DINOv2's weights."""

from collections import defaultdict
from functools import cache
from pathlib import Path

import numpy as np
import torch
import tyro
from torch import Tensor

from lwm_gym import LiftedEgoEnv, joint_action
from lwm_gym.body.poses import actions_along, transform
from lwm_gym.body.skeleton import FPS
from lwm_gym.core.images import resize, to_uint8
from lwm_gym.core.noise import seeded_noise
from lwm_gym.evaluation.harness import choose_tasks
from lwm_gym.loading.parts import load_world_model
from lwm_gym.objectives.dino import DinoCost
from lwm_gym.training.world_model import psnr
from lwm_gym.viz.overlay import sheet, to_picture

LARGE = 224
Figures = dict[tuple[str, str], list[float]]
"""Each task's value, by figure and model."""
_dino = cache(DinoCost)


def predict(env: LiftedEgoEnv, name: str, frames: int, seed: int = 0) -> Tensor:
    """uint8 (T, 3, H, W): what the model expects of the task's own actions."""
    model = load_world_model(name, env.runtime).at_size(env.task_shape.image_size).with_camera(env.camera)
    state = model.observe(None, env.episode_state.shown_to(model, env.episode_state.context))
    actions = env.task.actions[None, :frames].to(env.device)
    return to_uint8(model.rollout(state, actions, seeded_noise(seed, 1), "standard", frames).frames[0]).cpu()


def there_and_back(pose: Tensor) -> dict[str, Tensor]:
    """Joint actions (T, 48) that end at `pose` (48,) again: a circle on the spot in 10 s, and 2 m and back."""
    circle = torch.zeros(10 * FPS + 1, 6)
    circle[:, :3] = pose[:3]
    circle[:, 5] = torch.linspace(0, 2 * torch.pi, len(circle))
    turned = transform(torch.cat([0 * pose[:3], pose[3:]]).expand(len(circle), -1), circle)
    walked = pose.repeat(17, 1)
    walked[:, :2] += (2 - torch.linspace(-2, 2, 17).abs())[:, None] * torch.stack([pose[5].cos(), pose[5].sin()])
    return {"a circle": actions_along(turned), "2 m and back": actions_along(walked)}


def measure_predictions(small: LiftedEgoEnv, large: LiftedEgoEnv, models: tuple[str, ...], figures: Figures) -> None:
    """Add the figures for the task that both envs are at the start of."""
    dino = _dino()
    truth = predict(small, "sim", 8)[[0, 7]]
    sharp_truth = predict(large, "sim", 1)
    for name in ("copy", *models):
        guesses = small.task.images[[-1, -1]] if name == "copy" else predict(small, name, 8)[[0, 7]]
        distances = 1 - (dino.prepare(guesses) * dino.prepare(truth)).sum(-1).mean(-1)
        for ahead, decibels, distance in zip((1, 8), psnr(guesses, truth).tolist(), distances.tolist(), strict=True):
            figures[f"PSNR, {ahead} on", name].append(decibels)
            figures[f"DINOv2 distance, {ahead} on", name].append(distance)
        if name != "copy":
            sharp = float(psnr(predict(large, name, 1), sharp_truth))
            figures[f"PSNR at {LARGE} px, 1 on", name].append(sharp)
            enlarged = float(psnr(resize(guesses[:1], LARGE, "bicubic"), sharp_truth))
            figures["its gain on the enlarged picture", name].append(sharp - enlarged)


def measure_memory(env: LiftedEgoEnv, name: str, number: int, figures: Figures) -> None:
    """Step a joint-mode env away from a task's start and back, and compare the view with the first."""
    env.reset(options={"task": number})
    for route, actions in there_and_back(env.task.poses[-1]).items():
        env.reset(seed=0, options={"task": number})
        for action in joint_action(actions):
            env.step(action)
        view = env.episode_state.context.images[:, -1].cpu()
        figures[f"PSNR after {route}", name].append(float(psnr(view, env.task.images[-1:])))


def draw_strip(models: tuple[str, ...], path: Path) -> None:
    """Every third frame of 24, on generated tasks 0, 1 and 2."""
    env = LiftedEgoEnv(image_size=LARGE, device="cpu")
    rows = []
    for task in range(3):
        env.reset(options={"task": task})
        for name in ("sim", *models):
            frames = torch.cat([env.task.images[-1:], predict(env, name, 24)[2::3]])
            captions = ["true" if name == "sim" else name, *[""] * 8]
            rows.append([(caption, to_picture(frame, 128)) for caption, frame in zip(captions, frames, strict=True)])
    sheet(rows).save(path)


@torch.no_grad()
def main(
    tasks: Path,
    /,
    models: tuple[str, ...] = ("reproject", "peva-mini"),
    num_tasks: int | None = None,
    memory_tasks: int = 16,
    strip: Path | None = None,
) -> None:
    """`tasks` is a benchmark folder. The first `memory_tasks` of its tasks are also walked away from and back to."""
    small, large = (LiftedEgoEnv(tasks=tasks, goals=1, image_size=size, device="cpu") for size in (64, LARGE))
    numbers = choose_tasks(small, num_tasks)
    figures: Figures = defaultdict(list)
    for number in numbers:
        small.reset(options={"task": number})
        large.reset(options={"task": number})
        measure_predictions(small, large, models, figures)
    for name in models:
        # A body that a wall stopped would not come back to where it began.
        env = LiftedEgoEnv(
            "joint", name, tasks=tasks, goals=1, goal_deadline=64, cost="pixel", constrained=False, device="cpu"
        )
        for number in numbers[:memory_tasks]:
            measure_memory(env, name, number, figures)
    for (figure, name), values in sorted(figures.items()):
        print(f"{figure}; {name}: mean {np.mean(values):.3f}, median {np.median(values):.3f}, least {min(values):.3f}")
    if strip:
        draw_strip(models, strip)


if __name__ == "__main__":
    tyro.cli(main)
