"""Clicks a hand's waypoint on things within 2 m in the simulator, and reports where the hand ends."""

import numpy as np
import torch
import tyro

from lwm_gym import LiftedEgoEnv
from lwm_gym.body.kinematics import joint_positions
from lwm_gym.body.skeleton import LEAVES
from lwm_gym.body.waypoints import MASKED
from lwm_gym.sim.homes import make_home
from lwm_gym.sim.render import render_depth

WITHIN = 2.0  # metres from the camera
TOUCH = 0.2  # metres from the wrist
SIZE = 64


def choose_click(env: LiftedEgoEnv, on_handle: bool, rng: np.random.Generator) -> tuple[torch.Tensor, ...] | None:
    """A waypoint (2,) and the point (3,) that it shows: a thing to be handled, or any surface from 0.4 to 1.9 m up."""
    home = make_home(env.task.home)
    pose = env.task.poses[-1]
    lens = env.camera.lens
    origin, axes = env.camera.extrinsics(pose)
    depth = render_depth(home, env.camera, SIZE, pose)
    if on_handle:
        points = torch.from_numpy(home.handles[:, :3])
        clicks = lens.project((points - origin) @ axes)
    else:
        clicks = (torch.from_numpy(rng.integers(SIZE, size=(32, 2))) + 0.5) / SIZE - 0.5
    x, y = ((clicks + 0.5) * SIZE).long().clamp(0, SIZE - 1).T
    if not on_handle:
        points = origin + lens.unproject(clicks) @ axes.T * depth[y, x, None]
    ranges = (points - origin).norm(dim=1)
    suits = (clicks.abs() < 0.48).all(1) & (ranges < WITHIN) & (depth[y, x] > ranges - 0.1)
    (rows,) = (suits & (points[:, 2] > 0.4) & (points[:, 2] < 1.9)).nonzero(as_tuple=True)
    return (clicks[row := rng.choice(rows)], points[row]) if len(rows) else None


def main(policy: str = "policy-mini", split: str = "test", count: int = 60) -> None:
    """The bodies stand at the starts of the suite `look`, in unseen homes. The hands take turns."""
    env = LiftedEgoEnv(world_model="sim", policy=policy, tasks="look", split=split, device="cpu")
    for on_handle in (True, False):
        rng = np.random.default_rng(0)
        misses: list[list[float]] = []
        contacts = 0
        for number in range(256):
            env.reset(seed=number, options={"task": number})
            if len(misses) < count and (click := choose_click(env, on_handle, rng)):
                hand = 2 + len(misses) % 2
                action = torch.full((4, 2), MASKED)
                action[hand] = click[0]
                contacts += env.step(action.flatten().numpy())[-1]["contact"]
                hands = joint_positions(env.episode_state.pose)[[LEAVES[hand], LEAVES[5 - hand]]]
                misses.append((hands - click[1]).norm(dim=1).tolist())
            if len(misses) == count:
                break
        own, other = np.array(misses).T
        print(
            f"{'Things' if on_handle else 'Any surface'}: {(own < TOUCH).sum()} of {len(own)} within {TOUCH} m; "
            f"median {np.median(own):.3f} m, worst {own.max():.2f}; {contacts} stopped by something; "
            f"the other hand nearer in {(other < own).sum()}"
        )


if __name__ == "__main__":
    tyro.cli(main)
