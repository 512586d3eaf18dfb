"""Measures predicted views and RefineAgent on posed footage, for goals 2 s on. It reads no depth file."""

from collections import defaultdict
from pathlib import Path
from typing import Literal

import numpy as np
import torch
import tyro
from measure_models import predict

from lwm_agents import RefineAgent, UnconditionedAgent
from lwm_gym import LiftedEgoEnv
from lwm_gym.body.poses import turn_angle
from lwm_gym.core.records import Context
from lwm_gym.planning.finding import carry_on
from lwm_gym.tasks.sources import DatasetTasks
from lwm_gym.training.world_model import psnr
from lwm_gym.viz.overlay import sheet, to_picture


def choose(tasks: DatasetTasks, half: str, stride: int) -> dict[str, list[int]]:
    """Each recording's tasks that lie wholly in one half of it, with a whole context."""
    chosen = defaultdict(list)
    for number, (name, start) in enumerate(tasks.starts):
        middle = tasks.dataset.recordings[name].length // 2
        inside = 3 <= start < middle - 8 if half == "first" else start >= middle + 3
        if inside and start % stride == 0:
            chosen[name].append(number)
    return chosen


def extrapolate(env: LiftedEgoEnv) -> tuple[float, float]:
    """The metres and degrees that are left by a camera that ignores the goal, and carries on as it was moving."""
    task = env.task
    context = Context.from_path(task.images[None], task.poses[None], task.offsets[None])
    reached = carry_on(env.camera, context, env.deadline)
    origin, axes = env.camera.extrinsics(task.goal_poses[0], task.offsets)
    return float((reached.origins[0] - origin).norm()), float(turn_angle(reached.axes[0].T @ axes).rad2deg())


def plan_from_pictures(env: LiftedEgoEnv, agent: RefineAgent, number: int) -> tuple[float, float]:
    """The metres and degrees that are left when the agent has only a task's last frame and its goal image."""
    task = env.tasks.sample(np.random.default_rng(), number)
    image, goal_image = (picture[-1].permute(1, 2, 0).numpy() for picture in (task.images, task.goal_images))
    observation, _ = env.reset(seed=0, options={"image": image, "goal_image": goal_image, "lens": task.camera.lens})
    agent.reset(number)
    start = env.episode_state.pose
    for _ in range(env.deadline):
        observation = env.step(agent.act(observation))[0]
    moves = []
    for camera, poses in (
        (env.camera, (start, env.episode_state.pose)),
        (task.camera, (task.poses[-1], task.goal_poses[0])),
    ):
        origins, axes = camera.extrinsics(torch.stack(poses))
        moves.append(((origins[1] - origins[0]) @ axes[0], axes[0].T @ axes[1]))
    (shift, turn), (true_shift, true_turn) = moves
    return float((shift - true_shift).norm()), float(turn_angle(turn.T @ true_turn).rad2deg())


@torch.no_grad()
def main(
    dataset: Path,
    /,
    half: Literal["first", "second"] = "second",
    stride: int = 3,
    history: int = 0,
    models: tuple[str, ...] = ("reproject", "peva-mini"),
    pictures: bool = False,
    sheet_to: Path | None = None,
) -> None:
    """Settings are tuned on the first half of each recording, and reported on the second.

    `pictures` also plans from each task's two pictures alone.
    """
    env = LiftedEgoEnv("joint", models[-1], tasks=dataset, goals=1, history=history, device="cpu")
    refine = RefineAgent(env)
    agents = {"refine": refine, "blind": UnconditionedAgent(env)}
    assert isinstance(env.tasks, DatasetTasks)
    rows = []
    for recording, numbers in choose(env.tasks, half, stride).items():
        figures = defaultdict(list)
        for count, number in enumerate(numbers):
            _, info = env.reset(options={"task": number})
            truth = env.task.goal_images
            views = {"copy": env.task.images[-1:]} | {name: predict(env, name, 8)[-1:] for name in models}
            for name, view in views.items():
                figures[f"PSNR of {name}"].append(float(psnr(view, truth)))
            figures["metres at the start"].append(info["camera_error"])
            figures["degrees at the start"].append(np.degrees(info["camera_angle"]))
            metres, degrees = extrapolate(env)
            figures["metres after carrying on"].append(metres)
            figures["degrees after carrying on"].append(degrees)
            for name, agent in agents.items():
                observation, info = env.reset(seed=0, options={"task": number})
                agent.reset(number)
                for _ in range(env.deadline):
                    observation, *_, info = env.step(agent.act(observation))
                figures[f"metres after {name}"].append(info["camera_error"])
                figures[f"degrees after {name}"].append(np.degrees(info["camera_angle"]))
                if isinstance(agent, RefineAgent):
                    figures["found"].append(float(bool(agent.found)))
                    views["refine's end"] = env.episode_state.context.images[:, -1]
            if pictures:
                metres, degrees = plan_from_pictures(env, refine, number)
                figures["metres from two pictures"].append(metres)
                figures["degrees from two pictures"].append(degrees)
            if count % (len(numbers) // 3 + 1) == 0:
                rows.append([(name, to_picture(view[0], 160)) for name, view in (views | {"goal": truth}).items()])
        print(f"{recording}: {len(numbers)} tasks")
        for name, values in figures.items():
            print(f"  {name}: mean {np.mean(values):.2f}, median {np.median(values):.2f}, most {max(values):.2f}")
    if sheet_to:
        sheet(rows).save(sheet_to)


if __name__ == "__main__":
    tyro.cli(main)
