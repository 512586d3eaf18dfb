"""The pictures. Tasks are the first of the evaluation's order, not chosen by eye."""

import numpy as np
import torch
from PIL import Image

from lwm_agents import CEMAgent

from ..body.poses import integrate
from ..envs.actions import waypoint_action
from ..envs.lifted_ego import LiftedEgoEnv
from ..evaluation.harness import choose_tasks
from ..report.page import Media, Section
from ..report.plots import png
from ..viz.overlay import ORANGE, WHITE, Tile, overlay, sheet, to_picture, with_waypoints
from .study import Study

_WISHES = {
    "walk left": waypoint_action(pelvis=(-0.25, 0.1), head=(-0.25, -0.12)),
    "walk ahead": waypoint_action(pelvis=(0.0, 0.1), head=(0.0, -0.12)),
    "walk right": waypoint_action(pelvis=(0.25, 0.1), head=(0.25, -0.12)),
    "right hand": waypoint_action(right_hand=(0.12, 0.2)),
    "left hand": waypoint_action(left_hand=(-0.12, 0.2)),
}


def _act(env: LiftedEgoEnv, number: int, action: np.ndarray, goal: bool = False) -> tuple[Image.Image, torch.Tensor]:
    """The task's first frame with the skeleton where `action` ends, and the frames (T, 3, H, W) on the way."""
    env.reset(seed=number, options={"task": number})
    task, motion = env.task, torch.from_numpy(env.step(action)[-1]["joint_actions"])
    bodies = [*[(task.goal_poses[0], ORANGE)] * goal, (integrate(task.poses[-1], motion)[-1], WHITE)]
    start = overlay(task.images[-1], task.camera, task.poses[-1], task.offsets, bodies, torch.tensor(action).view(4, 2))
    return start, env.progress.shot.frames


def _pairs(env: LiftedEgoEnv, cases: list[tuple[str, int, np.ndarray]]) -> list[list[Tile]]:
    """Two rows: each case's start, over its last frame."""
    played = [(caption, *_act(env, number, action)) for caption, number, action in cases]
    return [
        [(caption, start) for caption, start, _ in played],
        [("2 s on", to_picture(frames[-1])) for *_, frames in played],
    ]


def pictures(study: Study) -> list[Section]:
    env, design = study.env, study.design
    agent, numbers = (
        CEMAgent(env, samples=design.samples, iterations=design.iterations),
        choose_tasks(env, 6, at_most=True),
    )
    rollouts, searches = [], []
    for number in numbers[:4]:
        agent.reset(number)
        action = agent.act(env.reset(seed=number, options={"task": number})[0])
        (start, frames), task = _act(env, number, action, goal=True), env.task
        way = [(f"{(frame + 1) / 4:g} s", to_picture(frames[frame])) for frame in range(1, len(frames), 2)]
        rollouts.append([("start", start), *way, goal := ("goal", to_picture(task.goal_images[0]))])
        view, clouds = to_picture(task.images[-1]), (torch.tensor(it.candidates).view(-1, 4, 2) for it in agent.trace)
        searches.append(
            [
                *(
                    (f"iteration {i + 1}", with_waypoints(view, cloud, 2, task.camera.crop))
                    for i, cloud in enumerate(clouds)
                ),
                goal,
            ]
        )
    wishes = [
        row for number in numbers[:2] for row in _pairs(env, [(name, number, wish) for name, wish in _WISHES.items()])
    ]
    scenes = [
        row for name in ("walk ahead", "right hand") for row in _pairs(env, [(name, n, _WISHES[name]) for n in numbers])
    ]
    sheets = {
        "Rollouts of CEM's plans. The planned pose is white, and the goal pose orange.": rollouts,
        "Other waypoints from the same start.": wishes,
        "The same waypoints in different scenes.": scenes,
        "The search's candidates, tightening over its iterations.": searches,
    }
    text = (
        "Dots are waypoints: red for the pelvis, green for the head, blue for the right hand and yellow for the left."
    )
    return [
        Section(
            "pictures",
            "Pictures",
            text,
            media=[Media(name, "image/png", png(sheet(rows))) for name, rows in sheets.items()],
        )
    ]
