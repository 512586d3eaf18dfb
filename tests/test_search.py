"""Planners as optimisers, and the ways in which a search can be poisoned."""

import random

import numpy as np
import pytest
import torch
from conftest import make, same

from lwm_agents import CEMAgent, CMAAgent, ICEMAgent, MPPIAgent, PaperCEMAgent, RefineAgent
from lwm_agents.search import search
from lwm_gym.core.prior import Prior
from lwm_gym.objectives.functions import PixelCost

PLANNERS = [CEMAgent, MPPIAgent, ICEMAgent, CMAAgent, PaperCEMAgent, RefineAgent]


def minimise(planner, function, seed=0):
    prior = planner.begin(Prior(np.zeros((1, 8)), np.full((1, 8), 0.3)))
    return search(lambda plans: function(plans[:, 0]), planner.update, prior, 64, 6, np.random.default_rng(seed))


@pytest.fixture(scope="module")
def env():
    return make(world_model="sim", goals=1)


@pytest.fixture(params=PLANNERS)
def planner(request, env):
    return request.param(env, seed=0)


@pytest.mark.parametrize(
    ("build", "noise", "target"),
    [(CEMAgent, 0, 0.003), (CEMAgent, 0.1, 0.025), (MPPIAgent, 0, 0.015), (ICEMAgent, 0, 0.015), (CMAAgent, 0, 0.015)],
)
def test_the_median_cost_on_a_sphere(env, build, noise, target):
    planner, costs = build(env, seed=0), []
    for seed in range(50):
        optimum = (rng := np.random.default_rng([seed, 1])).normal(0, 0.2, 8)
        trace = minimise(
            planner, lambda x, at=optimum, rng=rng: np.square(x - at).sum(1) + rng.normal(0, noise, len(x)), seed
        )
        costs.append(np.square(trace[-1].belief.mean - optimum).sum())
    assert np.median(costs) < target


def test_only_plans_within_bounds_are_scored_and_returned(planner):
    trace = minimise(planner, lambda x: -x[:, 0] * 1000)
    assert max(np.abs(iteration.candidates).max() for iteration in trace) <= 1
    assert 0.5 < trace[-1].belief.mean[0, 0] <= 1 + 1e-12


@pytest.mark.parametrize("count", [1, 40])
@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
def test_bad_costs_do_not_poison_a_search(planner, bad, count):
    mean = minimise(planner, lambda x: np.where(np.arange(64) < count, bad, np.square(x - 0.2).sum(1)))[-1].belief.mean
    assert np.square(mean - 0.2).sum() < 0.15  # it starts at 0.32


@pytest.mark.parametrize("build", PLANNERS)
@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
def test_a_bad_cost_never_wins_in_the_env(build, bad, mode):
    poisoned = [0]

    def cost(images, goal):
        return PixelCost()(images, goal).masked_fill(torch.arange(len(images)) < poisoned[0], bad)

    observation = (env := make(action_mode=mode, world_model="sim", goals=1, cost=cost)).reset(seed=0)[0]
    agent, poisoned[0] = build(env, 0, samples=8, iterations=3, fidelity="fast"), 5
    assert agent.act(observation) in env.action_space and np.isfinite(agent.iterates[-1].cost)
    poisoned[0] = 8
    with pytest.raises(ValueError, match="all 8 candidates"):
        agent.plan(observation)


@pytest.mark.parametrize("build", PLANNERS)
def test_the_smallest_searches_work_or_say_why_not(build, mode):
    env = make(action_mode=mode, world_model="sim", goals=1, goal_horizon=8 if build is RefineAgent else 1)
    observation, few = env.reset(seed=0)[0], 4 if build is CMAAgent else 1
    assert build(env, 0, samples=few, iterations=3).act(observation) in env.action_space
    if issubclass(build, CEMAgent):
        assert build(env, 0, samples=4, iterations=3, elites=1).act(observation) in env.action_space
        with pytest.raises(ValueError, match="elites"):
            build(env, samples=4, elites=5)
    for settings in ({"samples": few - 1}, {"iterations": 0}, {"samples": 10**9}):
        with pytest.raises(ValueError, match=next(iter(settings))):
            build(env, **settings)


def test_the_scale_of_the_cost_changes_nothing(planner):
    means = []
    for scale in (1, 1000):
        planner.reset(0)
        means.append(minimise(planner, lambda x, scale=scale: scale * np.square(x - 0.2).sum(1))[-1].belief.mean)
    assert means[1] == pytest.approx(means[0], abs=1e-9)


def test_mppi_does_not_drift_under_a_constant_cost(env):
    assert not minimise(MPPIAgent(env), lambda x: np.full(len(x), 7.0))[-1].belief.mean.any()


@pytest.mark.parametrize("build", PLANNERS)
def test_a_plan_neither_reads_nor_moves_the_global_random_state(env, build):
    observation, actions = env.reset(seed=0)[0], []
    for seed in (1, 2):
        random.seed(seed), np.random.seed(seed), torch.manual_seed(seed)
        before = np.random.get_state()[1].copy(), torch.get_rng_state().numpy()
        actions.append(build(env, 0, samples=4, iterations=3).act(observation))
        assert same(before, (np.random.get_state()[1], torch.get_rng_state().numpy()))
    assert same(*actions)


def test_common_noise_gives_equal_plans_equal_costs():
    env = make(goals=1)
    observation, spreads = env.reset(seed=0)[0], []
    for common in (False, True):
        agent = CEMAgent(env, 0, common_noise=common, caution=0, fidelity="standard")
        outlook = agent.lookahead.observe(observation)
        spreads.append(np.ptp(agent.score(outlook, torch.full((4, 1, 8), 0.1), "waypoint")[1], axis=0).max())
    assert spreads[1] < 1e-6 < spreads[0]
