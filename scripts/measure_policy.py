"""How close the policy comes when it is given the true waypoints: all four, or one alone."""

from pathlib import Path

import numpy as np
import torch
import tyro

from lwm_gym import Lookahead
from lwm_gym.body.kinematics import joint_positions
from lwm_gym.body.poses import integrate
from lwm_gym.body.skeleton import LEAVES
from lwm_gym.body.waypoints import MASKED, NAMES, project_waypoints, visible
from lwm_gym.envs.lifted_ego import LiftedEgoEnv


def main(tasks: Path, /, policy: str = "policy-mini") -> None:
    """`tasks` is a benchmark folder."""
    env = LiftedEgoEnv(policy=policy, tasks=tasks, goals=1, device="cpu")
    shown = torch.cat([torch.eye(4), torch.ones(1, 4), torch.zeros(1, 4)]).bool()  # each alone, all, none
    lookahead = Lookahead(env)
    errors = []
    seen = []
    for number in range(len(env.tasks)):  # type: ignore[arg-type]
        outlook = lookahead.observe(env.reset(options={"task": number})[0])
        start = env.task.poses[-1]
        goal = env.task.goal_poses[0]
        truth = project_waypoints(env.task_shape.camera, start, goal)
        actions = lookahead.lift(outlook, truth.where(shown[..., None], MASKED).flatten(1), number)
        ends = torch.cat([integrate(start.expand(len(shown), -1), actions)[:, -1], start[None]])
        errors.append((joint_positions(ends) - joint_positions(goal)).norm(dim=-1).numpy())
        seen.append(visible(truth).numpy())
    error = np.array(errors)
    in_view = np.array(seen)
    everything, nothing, still = error[:, 4:].mean((0, 2))
    print(f"MJE: {everything:.3f} m with all waypoints, {nothing:.3f} m with none, {still:.3f} m standing still")
    for leaf, name in enumerate(NAMES):
        alone, masked = error[in_view[:, leaf]][:, [leaf, 5], LEAVES[leaf]].mean(0)
        print(f"{name}, where in view: ends {alone:.3f} m off given its waypoint alone, {masked:.3f} m given none")


if __name__ == "__main__":
    tyro.cli(main)
