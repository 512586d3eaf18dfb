"""The pictures. Their tasks follow from a rule, and are not chosen by eye."""

from itertools import chain

import numpy as np
import torch
from PIL import Image

from lwm_agents import CEMAgent

from ..body.poses import integrate
from ..body.skeleton import FPS
from ..body.waypoints import project_waypoints, visible
from ..core.records import Task
from ..envs.actions import waypoint_action
from ..envs.lifted_ego import LiftedEgoEnv
from ..evaluation.harness import choose_tasks
from ..report.page import Media, Section, png
from ..report.videos import BODY_KEY
from ..viz.overlay import ORANGE, TILE, WHITE, Tile, overlay, sheet, to_picture, with_waypoints
from .study import Study

_MASKED_GROUND = (176, 180, 188)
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
    task = env.task
    with env.watch():  # so that every frame is made
        motion = torch.from_numpy(env.step(action)[-1]["joint_actions"])
    bodies = [*[(task.goal_poses[0], ORANGE)] * goal, (integrate(task.poses[-1], motion)[-1], WHITE)]
    start = overlay(task.images[-1], task.camera, task.poses[-1], task.offsets, bodies, torch.tensor(action).view(4, 2))
    return start, env.episode_state.shot.frames


def _pairs(env: LiftedEgoEnv, cases: list[tuple[str, int, np.ndarray]]) -> list[list[Tile]]:
    """Two rows: each case's start, over its last frame."""
    played = [(caption, *_act(env, number, action)) for caption, number, action in cases]
    return [
        [(caption, start) for caption, start, _ in played],
        [("2 s on", to_picture(frames[-1])) for *_, frames in played],
    ]


def _candidates(task: Task, candidates: np.ndarray) -> Image.Image:
    """Waypoints (N, 1, 8) over the whole action space, whose middle is the task's first frame."""
    space = Image.new("RGB", (TILE, TILE), _MASKED_GROUND)
    rows = round(TILE / 2 * task.camera.crop)
    space.paste(to_picture(task.images[-1]).resize((TILE // 2, rows)), (TILE // 4, (TILE - rows) // 2))
    return with_waypoints(space, torch.from_numpy(candidates).view(len(candidates), 4, -1) / 2, 2, 1)


def _shown_tasks(env: LiftedEgoEnv, count: int) -> list[int]:
    """In the evaluation's order, but first those whose goal pose has most leaves in view, so that it can be drawn."""

    def hidden_leaves(number: int) -> int:
        task = env.tasks.sample(np.random.default_rng(), number)
        return int((~visible(project_waypoints(task.camera, task.poses[-1], task.goal_poses[0], task.offsets))).sum())

    return sorted(choose_tasks(env, 8 * count, at_most=True), key=hidden_leaves)[:count]


def _plan(env: LiftedEgoEnv, agent: CEMAgent, number: int) -> tuple[list[Tile], list[Tile]]:
    """Two rows: the rollout of the agent's plan, and its search."""
    agent.reset(number)
    action = agent.act(env.reset(seed=number, options={"task": number})[0])
    (start, frames) = _act(env, number, action, goal=True)
    task = env.task
    way = [(f"{(frame + 1) / FPS:g} s", to_picture(frames[frame])) for frame in range(1, len(frames), 2)]
    search = [(f"iteration {i}", _candidates(task, it.candidates)) for i, it in enumerate(agent.trace, 1)]
    goal = ("goal", to_picture(task.goal_images[0]))
    return [("start", start), *way, goal], [*search, goal]


def pictures(study: Study) -> list[Section]:
    """Sheets of rollouts, counterfactual waypoints, and a search closing in."""
    env = study.env
    numbers = _shown_tasks(study.env, 6)
    agent = CEMAgent(env, samples=study.design.samples, iterations=study.design.iterations, locate=False)
    rollouts, searches = zip(*(_plan(env, agent, number) for number in numbers[:4]), strict=True)
    wishes = [_pairs(env, [(name, number, wish) for name, wish in _WISHES.items()]) for number in numbers[:2]]
    scenes = [_pairs(env, [(name, n, _WISHES[name]) for n in numbers]) for name in ("walk ahead", "right hand")]
    sheets = {
        "Lifted CEM's plans, a task to a row: the start with the planned pose and the goal pose, the world model's "
        "views as the plan runs, and the goal image.": rollouts,
        "Different waypoints from one start. Under each choice is the view that it leads to.": [*chain(*wishes)],
        "The same waypoints in different scenes. Under each start is the view that they lead to.": [*chain(*scenes)],
        "The waypoints that the search tries in each iteration, a task to a row. A dot in the grey border is outside "
        "the view, which leaves that joint free.": searches,
    }
    text = (
        "What plans look like. Dots are waypoints, and a skeleton is the pose where a motion ends. The tasks are those "
        "with most of the goal pose in view, whatever their results."
    )
    media = [Media(caption, "image/png", png(sheet(rows))) for caption, rows in sheets.items()]
    return [Section("pictures", "Pictures", text, media=media, key=BODY_KEY)]
