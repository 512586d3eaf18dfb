from functools import partial

import numpy as np
import pytest
import roma
import torch
from conftest import make, play, same
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.monitor import Monitor

from lwm_agents import (
    CEMAgent,
    CMAAgent,
    ICEMAgent,
    MeanMotionAgent,
    MPPIAgent,
    NearestAgent,
    PaperCEMAgent,
    PriorMeanAgent,
    RandomAgent,
    RefineAgent,
    UnconditionedAgent,
)
from lwm_agents.correction import STANDING_STILL, correct
from lwm_gym import check_agent
from lwm_gym.body.poses import integrate, unpack
from lwm_gym.body.skeleton import CHEST, HEAD

PLANNERS = [CEMAgent, MPPIAgent, ICEMAgent, CMAAgent]
SMALL = [partial(planner, samples=4, iterations=3) for planner in (*PLANNERS, PaperCEMAgent, RefineAgent)]


@pytest.mark.parametrize("build", [*SMALL, RandomAgent, UnconditionedAgent, PriorMeanAgent])
def test_every_agent_plays_in_both_modes_and_forgets_on_reset(build, mode):
    env = make(action_mode=mode, world_model="sim", goals=2)
    agent = build(env, seed=3)
    first = play(env, agent)
    assert all(step[0] in env.action_space for step in first[1:])
    assert agent.model_calls == (24 if build in SMALL else 0)
    agent.act(env.reset(seed=9)[0])
    agent.reset(3)
    assert same(first, play(env, agent))
    check_agent(build, make(action_mode=mode, world_model="sim", cost="pixel", goals=1))


@pytest.mark.parametrize(
    "build", [partial(CEMAgent, search_mode="waypoint", caution=0), partial(RefineAgent, caution=0)]
)
def test_lifted_search_executes_exactly_the_motion_that_it_scored(build):
    env = make(action_mode="joint", world_model="sim", goals=1)
    agent = build(env, seed=0, samples=8, iterations=3)
    final = play(env, agent)[-1][3]["cost"]
    assert final == pytest.approx(min(iteration.costs.min() for iteration in agent.trace), rel=0.01)
    assert agent.oracle


def test_cem_on_the_bundled_models_uses_the_goal():
    env = make(goals=1)

    def mean_error(agent):
        return np.mean([play(env, agent, task, {"task": task})[-1][3]["mje"] for task in range(12)])

    assert mean_error(CEMAgent(env, seed=0, samples=32, iterations=3)) < 0.85 * mean_error(UnconditionedAgent(env, 0))


def test_agents_run_in_sb3s_evaluation():
    env = Monitor(make(world_model="sim", goals=2))
    rewards, lengths = evaluate_policy(SMALL[0](env, seed=0), env, 2, return_episode_rewards=True)
    assert lengths == [2, 2] and np.isfinite(rewards).all()


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (partial(CEMAgent, samples=4, elites=5), "elites must be a whole number from 1 to 4"),
        (partial(CEMAgent, iterations=0), "iterations"),
        (partial(MPPIAgent, temperature=0), "temperature"),
        (partial(CEMAgent, search_mode="joint"), "action_mode='joint'"),
        (MeanMotionAgent, "action_mode='joint'"),
    ],
)
def test_bad_settings(build, message):
    with pytest.raises(ValueError, match=message):
        build(make(world_model="sim"))


def test_plans_of_two_waypoint_actions_with_repeats_and_a_warm_start():
    env = make(world_model="sim", goals=1, goal_horizon=16)
    agent = CEMAgent(env, seed=0, samples=4, iterations=2, repeats=3, replan_every=1)
    action = agent.act(env.reset(seed=0)[0])
    second_leg = agent.trace[-1].belief.mean[1]
    agent.act(env.step(action)[0])
    assert agent.trace[0].candidates[0, 0] == pytest.approx(second_leg)
    assert agent.model_calls == 2 * 4 * 2 * 3


def test_corrections_are_smooth_and_keep_the_neck_in_range():
    env = make(world_model="sim", goals=1)
    pose = torch.from_numpy(env.reset(seed=0)[0]["poses"][-48:])
    plan, wild = env.unwrapped.task.actions, torch.rand(200, 7, generator=torch.Generator().manual_seed(0)) * 2 - 1
    same_plan, still = correct(pose, plan, torch.tensor(np.stack([0 * STANDING_STILL, STANDING_STILL])).float())
    torch.testing.assert_close((same_plan, still), (plan, 0 * plan), atol=1e-4, rtol=0)
    actions = correct(pose, plan, wild.sign() * torch.tensor([1] * 6 + [0]))
    rotations = unpack(integrate(pose.expand(200, -1), actions))[1]
    assert roma.rotmat_to_rotvec(rotations[..., CHEST, :, :].mT @ rotations[..., HEAD, :, :]).norm(dim=-1).max() < 1.301
    assert (actions - plan).abs().max() < 0.45


def test_refining_can_choose_to_stand_still():
    env = make(action_mode="joint", world_model="sim", goals=1)
    observation = env.reset(seed=0)[0]
    plan = RefineAgent(env, 0, samples=8, iterations=3).plan(observation | {"goal_image": observation["image"]})
    assert np.abs(plan).max() < 1e-4


def test_a_search_over_some_waypoints_leaves_the_others_masked():
    env = make(world_model="sim", goals=1)
    action = CEMAgent(env, 0, samples=4, iterations=2, waypoints="pelvis+left_hand").act(env.reset(seed=0)[0])
    assert (action[2:6] == -1).all() and (action[:2] != -1).any()


def test_the_nearest_neighbour_of_a_training_task_is_its_own_motion(actor_data):
    env = make(action_mode="joint", world_model="sim", tasks=actor_data, goals=1)
    assert play(env, NearestAgent(env, data=actor_data, examples=400))[-1][3]["mje"] < 1e-3
