"""The env's contract."""

import warnings
from dataclasses import replace
from itertools import pairwise

import gymnasium as gym
import numpy as np
import pytest
import torch
from conftest import make, play, same
from gymnasium.utils.env_checker import check_env
from stable_baselines3.common.env_checker import check_env as check_sb3_env

from lwm_agents import CEMAgent, RandomAgent
from lwm_gym import joint_action, waypoint_action
from lwm_gym.body.kinematics import joint_positions, mje
from lwm_gym.body.poses import integrate
from lwm_gym.body.skeleton import PELVIS
from lwm_gym.body.success import GAZE_WEIGHT, gaze_error
from lwm_gym.objectives.functions import PixelCost
from lwm_gym.sim.events import in_bedroom, reaching_hands
from lwm_gym.sim.homes import make_home
from lwm_gym.world_models.simulator import Simulator


@pytest.mark.parametrize("world_model", ["peva-mini", "reproject", "sim"])
def test_both_checkers_pass_without_warnings(mode, world_model):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        env = make(action_mode=mode, world_model=world_model, render_mode="rgb_array")
        check_env(env.unwrapped)
        check_sb3_env(env, skip_render_check=False)
    assert env.action_space == gym.spaces.Box(-1, 1, (8 if mode == "waypoint" else 48,), np.float32)


def test_a_seed_repeats_a_whole_episode_whatever_the_global_state(mode):
    def episode(seed, global_seed):
        torch.manual_seed(global_seed)
        np.random.seed(global_seed)
        env = make(action_mode=mode, goals=2)
        return play(env, CEMAgent(env, seed=1, samples=4, iterations=2), seed)

    assert same(episode(5, 0), episode(5, 1))
    assert not same(episode(5, 0), episode(6, 0))


@pytest.mark.parametrize("source", ["actor", "dataset"])
def test_replaying_a_recording_reaches_every_goal(source, actor_data):
    env = make(action_mode="joint", world_model="sim", tasks=actor_data if source == "dataset" else None)
    observation, info = env.reset(seed=0)
    assert info["mje"] > 0.05
    for frame, action in enumerate(joint_action(env.unwrapped.task.actions), 1):
        goal = observation["goal_image"]
        observation, _, terminated, _, info = env.step(action)
        assert terminated == (frame == 24)
        if frame % 8 == 0:
            assert info["mje"] < 1e-3
            assert np.abs(observation["image"].astype(int) - goal).mean() < 0.1


def test_only_visible_waypoints_matter():
    def step(**points):
        env = make()
        env.reset(seed=0)
        return env.step(waypoint_action(**points))

    plain = step(pelvis=(0.0, 0.3), head=(0.7, 0.1))
    assert same(plain, step(pelvis=(0.0, 0.3), head=(-0.2, -0.9)))
    assert same(plain, step(pelvis=(0.0, 0.3)))
    moved = step(pelvis=(0.3, 0.3), head=(0.7, 0.1))
    assert np.abs(moved[-1]["joint_actions"] - plain[-1]["joint_actions"]).max() > 0.01
    assert not same(moved[0]["image"], plain[0]["image"])


def test_the_body_follows_a_pelvis_waypoint():
    env, sideways = make(world_model="sim"), []
    for x in (-0.3, 0.3):
        env.reset(seed=0)
        actions = torch.from_numpy(env.step(waypoint_action(pelvis=(x, 0.25)))[-1]["joint_actions"])
        sideways.append(joint_positions(integrate(torch.zeros(48), actions)[-1])[PELVIS, 1])
    assert sideways[0] > sideways[1] + 0.3  # y is left


@pytest.mark.parametrize("reward", ["image", "pose"])
def test_rewards_are_right_across_a_change_of_goal(mode, reward):
    env = make(action_mode=mode, reward=reward, cost="pixel")
    steps = play(env, RandomAgent(env, seed=0))
    task, per_goal = env.unwrapped.task, 1 if mode == "waypoint" else 8
    assert len(steps) == 1 + 3 * per_goal

    def distance(observation, pose, goal):
        if reward == "pose":
            return float(mje(pose, task.goal_poses[goal])[2] + GAZE_WEIGHT * gaze_error(pose, task.goal_poses[goal]))
        return PixelCost()(torch.from_numpy(observation["image"]).permute(2, 0, 1)[None], task.goal_images[goal]).item()

    pose = task.poses[-1]
    for number, ((_, before, _, _), (_, after, earned, info)) in enumerate(pairwise(steps)):
        goal, previous, pose = number // per_goal, pose, integrate(pose, torch.from_numpy(info["joint_actions"]))[-1]
        baseline = distance(before, previous, goal)
        if goal and number % per_goal == 0:  # it counts from the last goal, wherever the body ended
            reached = {"image": task.goal_images[goal - 1].permute(1, 2, 0).numpy()}
            baseline = distance(reached, task.goal_poses[goal - 1], goal)
        assert earned == pytest.approx(baseline - distance(after, pose, goal), abs=1e-5)
        assert info["goal"] == goal
        assert info["mje"] == pytest.approx(mje(pose, task.goal_poses[goal])[2].item(), abs=1e-5)
        if number % per_goal == 0:
            assert info["initial_mje"] == pytest.approx(mje(previous, task.goal_poses[goal])[2].item(), abs=1e-5)
        shown = min((number + 1) // per_goal, 2)
        assert np.array_equal(after["goal_image"], task.goal_images[shown].permute(1, 2, 0))


def test_the_goal_pose_reaches_no_observation_action_or_default_reward(mode):
    env = make(action_mode=mode, goals=2)
    env.reset(seed=0)
    task = env.unwrapped.task
    other = replace(task, goal_poses=task.goal_poses + 0.5, actions=torch.zeros_like(task.actions))
    first, second = (play(env, CEMAgent(env, 0, samples=4, iterations=2), 0, {"task": t}) for t in (task, other))
    assert same([step[:3] for step in first], [step[:3] for step in second])
    assert first[-1][3]["mje"] != second[-1][3]["mje"]


@pytest.mark.parametrize(("action_mode", "frames_left"), [("waypoint", [16, 8, 0]), ("joint", [*range(12, -1, -1)])])
def test_deadlines_round_up_to_whole_steps(action_mode, frames_left):
    env = make(action_mode=action_mode, world_model="sim", goals=1, goal_horizon=12)
    assert [step[1]["frames_left"][0] for step in play(env, RandomAgent(env, 0))] == frames_left
    with pytest.raises(gym.error.ResetNeeded):
        env.step(env.action_space.sample())


def test_extreme_actions_are_clipped_and_stay_in_the_space(mode):
    results = []
    for size in (1, 50):
        env = make(action_mode=mode)
        env.reset(seed=0)
        results.append([env.step(size * np.sign(np.sin(np.arange(env.action_space.shape[0]) + i))) for i in (1, 2, 3)])
    assert same(*results)
    assert all(step[0] in env.observation_space for step in results[0])


def test_own_world_model_and_cost_at_another_size():
    env = make(world_model=Simulator(image_size=96), cost=lambda images, goal: images.float().mean((1, 2, 3)))
    observation, info = env.reset(seed=0)
    assert observation["image"].shape == (96, 96, 3)
    assert info["cost"] == pytest.approx(observation["image"].mean())
    assert env.step(waypoint_action())[0] in env.observation_space


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (np.zeros(48), r"shape \(8,\), got \(48,\).*'joint' takes 48"),
        ([np.nan] * 8, "NaN"),
        ("left", "array of numbers"),
    ],
)
def test_a_bad_action_is_refused_and_changes_nothing(action, message):
    env, twin = make(), make()
    env.reset(seed=0), twin.reset(seed=0)
    with pytest.raises(ValueError, match=message):
        env.step(action)
    assert same(env.step(waypoint_action()), twin.step(waypoint_action()))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"action_mode": "waypoints"}, "Did you mean 'waypoint'.*'joint'"),
        ({"world_model": "peva"}, "'peva-mini', 'reproject', 'reproject-real', 'sim'"),
        ({"world_model": "runs/none.pth"}, "no checkpoint at runs/none.pth"),
        ({"policy": "big"}, "'policy-mini'"),
        ({"cost": "l2"}, "'pixel'"),
        ({"reward": "mje"}, "'image', 'pose'"),
        ({"goals": 0}, "goals must be a whole number"),
        ({"device": "tpu"}, "device 'tpu' is not usable"),
        ({"tasks": "nowhere"}, "no dataset.json"),
    ],
)
def test_bad_settings_name_the_choices(settings, message):
    with pytest.raises((ValueError, FileNotFoundError), match=message):
        make(**settings)


def test_action_helpers():
    assert joint_action([0.5, 0, 0] + [np.pi / 2] * 45).tolist() == [0.5, 0, 0] + [0.5] * 45
    assert waypoint_action(left_hand=(0.25, 0.5)).tolist() == [-1] * 6 + [0.25, 0.5]
    with pytest.raises(ValueError, match="not pixels"):
        waypoint_action(head=(32, 20))


def test_collisions_are_reported_for_a_walk_through_the_wall_and_not_for_the_actors_errands():
    env = make(action_mode="joint", world_model="sim", tasks="errands", cost="pixel")
    for number in range(4):
        env.reset(seed=0, options={"task": number})
        task = env.unwrapped.task
        home, path = make_home(task.home), torch.cat([task.poses[-1:], task.goal_poses])
        assert len(set(in_bedroom(home, path))) == 2 if number % 2 else reaching_hands(home, task.goal_poses).any()
        assert not any(env.step(action)[-1]["collision"] for action in joint_action(task.actions))
    env.reset(seed=0)
    assert any(env.step(joint_action([1.0] + [0] * 47))[-1]["collision"] for _ in range(16))
