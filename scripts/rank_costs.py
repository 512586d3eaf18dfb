"""How well each cost ranks plans against their true MJE."""

from pathlib import Path

import numpy as np
import torch
import tyro

from lwm_gym import imagine
from lwm_gym.body.kinematics import mje
from lwm_gym.body.poses import integrate
from lwm_gym.body.waypoints import project_waypoints
from lwm_gym.envs.lifted_ego import LiftedEgoEnv
from lwm_gym.models.registry import load_cost


def ranking_quality(costs: torch.Tensor, errors: torch.Tensor) -> dict[str, float]:
    """Both (tasks, plans): the mean rank correlation, and how many metres worse than the best the cheapest plan is."""
    given, true = (part.argsort(1).argsort(1) - (part.shape[1] - 1) / 2 for part in (costs, errors))
    regret = errors.gather(1, costs.argmin(1, keepdim=True))[:, 0] - errors.amin(1)
    return {"rank correlation": torch.cosine_similarity(given, true).mean().item(), "regret": regret.mean().item()}


@torch.no_grad()
def main(tasks: Path, /, costs: tuple[str, ...] = ("pixel", "dino", "rotation"), plans: int = 16) -> None:
    """`tasks` is a benchmark folder. Each task's `plans` lie between its true waypoints and draws from the prior."""
    env, rng = LiftedEgoEnv(tasks=tasks, goals=1, device="cpu"), np.random.default_rng(0)
    imagined, camera, rows = imagine(env, plans), env.task_shape.camera, []
    functions = [load_cost(name, camera, env.device) for name in costs]
    for number in range(len(env.tasks)):  # type: ignore[arg-type]
        imagined.reset(seed=number, options={"observation": env.reset(options={"task": number})[0]})
        start, goal = env.task.poses[-1], env.task.goal_poses[0]
        truth = project_waypoints(camera, start, goal).flatten().numpy()
        batch, *_, info = imagined.step(truth + rng.random((plans, 1)) * (imagined.prior.sample(rng, plans) - truth))
        ends = integrate(start.expand(plans, -1), torch.from_numpy(info["joint_actions"]))[:, -1]
        images = torch.from_numpy(batch["image"]).permute(0, 3, 1, 2)
        rows.append(
            torch.stack([mje(ends, goal)[:, 2], *(cost(images, env.task.goal_images[0]) for cost in functions)])
        )
    errors, *values = torch.stack(rows, 1)
    for name, value in zip(costs, values, strict=True):
        print(name, *(f"{key} {figure:.3f}" for key, figure in ranking_quality(value, errors).items()), sep=", ")


if __name__ == "__main__":
    tyro.cli(main)
