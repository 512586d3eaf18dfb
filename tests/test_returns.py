"""No way of playing earns more than meeting every goal."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from conftest import make

from lwm_gym.body.poses import actions_along, integrate
from lwm_gym.envs.dynamics import fork_noise

HORIZON = 2


def return_of(env, start, ends):
    """Of the episode in which the body heads straight for each of the poses `ends` (G, 48), a goal at a time."""
    episodes = start.batch
    total = 0.0
    for end in ends:
        action = actions_along(torch.stack([episodes.poses[0], end]))
        action[:, 3:] /= np.pi
        episodes = episodes.step(action, fork_noise(np.random.default_rng(0), 0, 1), every_frame=False)
        total += float(episodes.report.rewards)
    assert episodes.frames_left == 0
    return total


@pytest.mark.parametrize("reward", ["image", "pose"])
def test_a_search_finds_no_better_return_than_the_reference_motions(reward):
    settings = {"goal_horizon": HORIZON, "goal_deadline": 1, "image_size": 32, "constrained": False}
    env = make(action_mode="joint", world_model="sim", reward=reward, **settings).unwrapped
    env.reset(seed=0, options={"task": 0})
    start = env.episode_state
    goals = integrate(env.task.poses[-1], env.task.actions)[HORIZON - 1 :: HORIZON]
    reference = return_of(env, start, goals)
    rng = np.random.default_rng(0)
    fleeing = goals.clone()
    fleeing[:2, 0] += 5
    # It climbs from the reference, and from missing the first goals on purpose, which a refund would pay for.
    for best in (goals, fleeing):
        most = return_of(env, start, best)
        for _ in range(20):
            ends = best.clone()
            ends[rng.integers(3)] += torch.tensor(rng.normal(0, rng.choice([0.02, 0.2]), 48), dtype=torch.float32)
            if (found := return_of(env, start, ends)) > most:
                best = ends
                most = found
        assert most <= reference + 1e-3
    if reward == "pose":
        assert return_of(env, start, fleeing) == pytest.approx(reference - 2 * 5, abs=1e-3)


def test_arriving_in_a_tour_earns_the_goals_whole_distance():
    env = make(action_mode="joint", world_model="sim", tasks="tour", split="val", reward="pose", cost="pixel").unwrapped
    env.reset(seed=0, options={"task": 0})
    task = env.task
    returns = []
    for metres_off in (0.01, 0.1):
        poses = task.poses.clone()
        poses[:] = task.goal_poses[0]
        poses[:, 2] += 0.2
        env.reset(seed=0, options={"task": replace(task, poses=poses)})
        _, earned, *_, info = env.step([0, 0, metres_off - 0.2] + [0] * 45)
        assert info["is_success"]
        returns.append(earned)
    assert returns == pytest.approx([0.2, 0.2], abs=1e-3)
