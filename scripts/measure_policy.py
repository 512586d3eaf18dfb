"""How close the policy comes when it is given the true waypoints: all four, or one alone; and what it sees changes."""

import itertools
from pathlib import Path

import numpy as np
import torch
import tyro

from lwm_gym import Lookahead
from lwm_gym.body.kinematics import joint_positions
from lwm_gym.body.poses import accumulate, integrate
from lwm_gym.body.skeleton import LEAVES
from lwm_gym.body.waypoints import MASKED, NAMES, project_waypoints, visible
from lwm_gym.envs.lifted_ego import LiftedEgoEnv
from lwm_gym.sim.events import reaching_hands
from lwm_gym.sim.homes import make_home
from lwm_gym.sim.render import render


def compare_scenes(policy: str, count: int = 24) -> None:
    """Gives the waypoint of a hand that is about to reach a thing, with the real view and with one of open floor."""
    env = LiftedEgoEnv(policy=policy, tasks="errands", goals=1, device="cpu")
    reaches = []
    open_views = []
    lookahead = Lookahead(env)
    camera = env.task_shape.camera
    for number in itertools.count():
        observation, _ = env.reset(options={"task": number})
        start = env.task.poses[-1]
        goal = env.task.goal_poses[0]
        home = make_home(env.task.home)
        shown = torch.tensor([False, False, *reaching_hands(home, goal[None])[0]])
        waypoints = project_waypoints(camera, start, goal).where(shown[:, None], MASKED)
        if visible(waypoints).any() and (goal - start)[:2].norm() < 0.3:
            reaches.append((observation, waypoints.view(1, 8)))
        elif render(home, camera, 8, start)[1][3:5, 3:5].min() > 2.5:
            open_views.append({key: observation[key] for key in ("image", "past_images")})
        if min(len(reaches), len(open_views)) >= count:
            break
    for name, views in (("At the thing", [{}] * count), ("Shown open floor", open_views)):
        walked = []
        for (observation, waypoints), view in zip(reaches[:count], views, strict=False):
            actions = lookahead.lift(lookahead.observe(observation | view), waypoints, seed=0)
            walked.append(accumulate(actions)[0, -1, :3].norm())
        print(f"{name}, the same hand waypoint moves the pelvis {np.mean(walked):.2f} m")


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
    compare_scenes(policy)


if __name__ == "__main__":
    tyro.cli(main)
