"""The suites' tasks, the scripted agent, and what an evaluation makes of them."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
import torch
from conftest import make, play, same

from lwm_agents import RandomAgent, ScriptedAgent
from lwm_gym.body.camera import Camera
from lwm_gym.body.success import is_success
from lwm_gym.evaluation.episodes import run_episode
from lwm_gym.evaluation.outcomes import stages_of
from lwm_gym.evaluation.statistics import summarise
from lwm_gym.sim.events import in_bedroom
from lwm_gym.sim.homes import TRAINING_HOMES, UNSEEN_HOMES
from lwm_gym.tasks.outings import WALK_BANDS
from lwm_gym.tasks.suites import SPLIT_HOMES, SUITES


def suite(name, **settings):
    usual = {"action_mode": "joint", "world_model": "sim", "cost": "pixel", "image_size": 32, "split": "test"}
    return make(tasks=name, **usual | settings)


def task_of(env, number):
    return env.unwrapped.tasks.sample(np.random.default_rng(), number)


@pytest.mark.parametrize("name", SUITES)
def test_the_scripted_agent_meets_every_goal_by_the_reference_route(name):
    env = suite(name)
    episode = run_episode(env, ScriptedAgent(env), "scripted", task_of(env, 1), 1, seed=0)
    scripted, still = summarise([[episode]]).rows
    assert len(episode.outcomes) == SUITES[name].goals
    assert scripted.oracle
    assert scripted.success.value == 1
    assert scripted.efficiency.value > 0.95
    assert still.mje.value > scripted.mje.value


@pytest.mark.parametrize("name", SUITES)
def test_tasks_start_unsolved_each_in_a_home_of_its_own(name):
    tasks = suite(name).unwrapped.tasks
    outings = [tasks.outing(number) for number in (0, 2, 3, 255)]
    assert len({outing.home.seed for outing in outings}) == len(outings)
    for home, poses, goal_frames in outings:
        stops = poses[[0, *goal_frames]]
        rooms = in_bedroom(home, stops)
        assert home.seed in SPLIT_HOMES["test"]
        assert not is_success(Camera(), stops[:-1], stops[1:]).any()
        assert rooms[0] != rooms[1] or name in ("look", "reach", "walk")


def test_walks_take_the_bands_in_turn_and_searches_are_out_of_sight():
    walks = suite("walk")
    for number, (nearest, farthest) in enumerate(WALK_BANDS):
        (stage,) = stages_of(task_of(walks, number))
        assert nearest <= stage.distance < farthest
        assert stage.in_sight
    (stage,) = stages_of(task_of(suite("search"), 0))
    assert stage.in_sight is False
    assert stage.route > stage.distance


def test_a_task_is_fixed_by_its_number_whatever_the_seed_and_the_model():
    env = suite("look")
    assert same(*(env.reset(seed=seed, options={"task": 5})[0] for seed in (0, 1)))
    other = suite("look", world_model="reproject", image_size=64)
    assert torch.equal(task_of(env, 5).goal_poses, task_of(other, 5).goal_poses)


def test_homes_are_unseen_unless_chosen():
    homes = [UNSEEN_HOMES, *SPLIT_HOMES.values()]
    assert all(first.stop <= second.start for first, second in pairwise(sorted(homes, key=lambda seeds: seeds.start)))
    assert min(seeds.start for seeds in homes) == 10_000 >= TRAINING_HOMES.stop
    assert task_of(make(world_model="sim", goals=1), 0).home in UNSEEN_HOMES
    assert task_of(suite("look", split=None), 10**9).home in SPLIT_HOMES["train"]
    assert task_of(suite("look", homes="training"), 0).home in TRAINING_HOMES
    assert task_of(suite("look", homes=[7]), 3).home == 7


def test_a_tour_advances_on_arrival_and_otherwise_at_the_deadline():
    env = suite("tour", goal_deadline=2)
    assert [info["goal"] for *_, info in play(env, RandomAgent(env, 0))[1:]] == [0, 0, 1, 1, 2, 2, 3, 3]
    env = suite("tour")
    task = task_of(env, 0)
    env.reset(seed=0, options={"task": replace(task, goal_poses=task.poses[-1].repeat(4, 1))})
    assert [env.step(np.zeros(48))[2] for _ in range(4)] == [False, False, False, True]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"tasks": "serch"}, "search"),
        ({"tasks": "walk", "goals": 2}, "fixes goals=1"),
        ({"tasks": "walk", "split": "dev"}, "val"),
        ({"split": "test"}, "only a suite has splits"),
        ({"homes": []}, "list of seeds"),
        ({"homes": [-1]}, "each seed"),
        ({"constrained": "no"}, "constrained must be"),
    ],
)
def test_bad_settings_are_refused_with_the_remedy(settings, message):
    with pytest.raises((ValueError, FileNotFoundError), match=message):
        make(world_model="sim", **settings)
