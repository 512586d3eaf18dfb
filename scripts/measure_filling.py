"""Compares how world models fill what they have not seen, paired with `reproject`. Needs DINOv2's weights."""

from collections import defaultdict
from pathlib import Path

import numpy as np
import torch
import tyro
from measure_models import predict

from lwm_gym import LiftedEgoEnv
from lwm_gym.body.poses import relative
from lwm_gym.evaluation.harness import choose_tasks
from lwm_gym.objectives.dino import DinoCost
from lwm_gym.training.world_model import psnr
from lwm_gym.viz.overlay import Tile, sheet, to_picture
from lwm_gym.world_models.reproject.model import Reproject

UNSEEN = 0.3


def unseen_share(env: LiftedEgoEnv) -> float:
    """Of the goal's view, what no keyframe shows."""
    model = env.dynamics.world_model
    assert isinstance(model, Reproject)
    state = env.episode_state.situation.state
    goal = relative(env.task.goal_poses[None], env.task.origin)
    return 1 - float(model.look(state.latent, goal, state.offsets).known.mean())


@torch.no_grad()
def main(
    tasks: Path,
    /,
    models: tuple[str, ...] = ("peva-mini",),
    num_tasks: int | None = None,
    picture: Path | None = None,
    only_unseen: bool = False,
) -> None:
    """`tasks` is a dataset folder in unseen homes. Views are 2 s on, along its own motion."""
    env = LiftedEgoEnv(world_model="reproject", tasks=tasks, goals=1, device="cpu")
    dino = DinoCost()
    figures = defaultdict(list)
    rows: list[list[Tile]] = []
    for number in choose_tasks(env, num_tasks):
        env.reset(options={"task": number})
        group = "unseen" if unseen_share(env) >= UNSEEN else "seen"
        if only_unseen and group == "seen":
            continue
        truth = env.task.goal_images
        views = {name: predict(env, name, 8)[-1:] for name in ("reproject", *models)}
        wanted, *made = dino.prepare(torch.cat([truth, *views.values()]))
        distances = {
            name: float(1 - (tokens * wanted).sum(-1).mean()) for name, tokens in zip(views, made, strict=True)
        }
        for name in models:
            again = predict(env, name, 8, seed=1)[-1:]
            figures[group, name, "dB gained"].append(float(psnr(views[name], truth) - psnr(views["reproject"], truth)))
            figures[group, name, "DINOv2 distance gained"].append(distances["reproject"] - distances[name])
            figures[group, name, "grey levels between seeds"].append(float((again.float() - views[name]).abs().mean()))
        if group == "unseen" and len(rows) < 8:
            shown = views | {"another seed": again, "true": truth}
            rows.append([(name, to_picture(view[0], 160)) for name, view in shown.items()])
    for key, values in sorted(figures.items()):
        error = 1.96 * np.std(values) / len(values) ** 0.5
        spread = f"median {np.median(values):.3f}, least {min(values):.3f}"
        print(f"{'; '.join(key)}: mean {np.mean(values):.3f} ± {error:.3f}, {spread}, of {len(values)}")
    if picture:
        sheet(list(map(list, zip(*rows, strict=True)))).save(picture)


if __name__ == "__main__":
    tyro.cli(main)
