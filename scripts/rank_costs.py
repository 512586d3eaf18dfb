"""How well each cost ranks plans against their true MJE, at each fidelity of the world model."""

from itertools import product
from pathlib import Path

import numpy as np
import torch
import tyro

from lwm_gym import Lookahead
from lwm_gym.body.kinematics import mje
from lwm_gym.body.poses import transform
from lwm_gym.body.waypoints import project_waypoints
from lwm_gym.core.protocols import Fidelity
from lwm_gym.envs.lifted_ego import LiftedEgoEnv
from lwm_gym.evaluation.harness import choose_tasks
from lwm_gym.evaluation.intervals import ratio_by_clip


def ranking_quality(costs: torch.Tensor, errors: torch.Tensor) -> dict[str, torch.Tensor]:
    """Both (tasks, plans) -> each task's rank correlation, and how many metres worse than the best its cheapest is."""
    given, true = (part.argsort(1).argsort(1) - (part.shape[1] - 1) / 2 for part in (costs, errors))
    regret = errors.gather(1, costs.argmin(1, keepdim=True))[:, 0] - errors.amin(1)
    return {"rank correlation": torch.cosine_similarity(given, true), "regret": regret}


@torch.no_grad()
def main(
    tasks: Path,
    /,
    costs: tuple[str, ...] = ("rotation", "pixel", "dino"),
    fidelities: tuple[Fidelity, ...] = ("fast",),
    plans: int = 16,
    num_tasks: int | None = None,
) -> None:
    """`tasks` is a benchmark folder. Each task's `plans` lie between its true waypoints and draws from the prior."""
    env = LiftedEgoEnv(tasks=tasks, goals=1, device="cpu")
    rng = np.random.default_rng(0)
    camera = env.task_shape.camera
    rows = []
    clips = []
    lookaheads = [Lookahead(env, cost=name, fidelity=fidelity) for fidelity, name in product(fidelities, costs)]
    for number in choose_tasks(env, num_tasks):
        observation, _ = env.reset(options={"task": number})
        start = env.task.poses[-1]
        goal = env.task.goal_poses[0]
        values = []
        truth = project_waypoints(camera, start, goal).flatten().numpy()
        candidates = truth + rng.random((plans, 1)) * (env.dynamics.lifting.prior.sample(rng, plans) - truth)
        for lookahead in lookaheads:
            scored = lookahead.score(lookahead.observe(observation), torch.from_numpy(candidates)[:, None], number)
            values.append(scored.costs)
        ends = transform(scored.trajectory.poses[:, -1], env.task.origin)
        rows.append(torch.stack([mje(ends, goal)[:, 2], *values]))
        clips.append(env.task.clip)
    errors, *columns = torch.stack(rows, 1)
    first = ranking_quality(columns[0], errors)
    for (fidelity, name), column in zip(product(fidelities, costs), columns, strict=True):
        for key, figures in ranking_quality(column, errors).items():
            gap, low, high = ratio_by_clip((figures - first[key]).numpy(), np.ones(len(clips)), clips)
            print(
                f"{name}, {fidelity}: {key} {figures.mean():.3f}; gap to the first {gap:+.3f}",
                np.round(np.array([low, high], float), 3),
            )


if __name__ == "__main__":
    tyro.cli(main)
