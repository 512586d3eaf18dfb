"""The caller's global torch settings change no result, and are left as they were."""

from contextlib import ExitStack, contextmanager
from functools import cache, partial

import numpy as np
import pytest
import torch
from conftest import make, same
from torch.utils._pytree import tree_leaves

from lwm_agents import CEMAgent, GradientAgent, MeanMotionAgent, RandomAgent, RefineAgent
from lwm_agents.base import Agent
from lwm_gym import GoalEnv, Lookahead, Scorer, check_agent, check_world_model, imagine


@contextmanager
def setting(change, value, usual):
    change(value)
    try:
        yield
    finally:
        change(usual)


SETTINGS = {
    "autocast": partial(torch.autocast, "cpu"),
    "float64": partial(setting, torch.set_default_dtype, torch.float64, torch.float32),
    "default device": partial(setting, torch.set_default_device, "meta", None),
    "device context": partial(torch.device, "meta"),
    "deterministic": partial(setting, torch.use_deterministic_algorithms, True, False),
    "inference": torch.inference_mode,
    "no grad": torch.no_grad,
}


def current():
    modes = [torch.is_autocast_enabled("cpu"), torch.is_inference_mode_enabled(), torch.is_grad_enabled()]
    return [torch.get_default_dtype(), torch.get_default_device(), torch.are_deterministic_algorithms_enabled(), *modes]


class Descending(Agent):
    def plan(self, observation):
        plans = torch.zeros(1, 48 * 8, requires_grad=True)
        Scorer(self.env, observation, 0)(plans).backward()
        return -plans.grad.view(8, 48).numpy()


def use_everything():
    env = make(action_mode="joint", goals=1, render_mode="rgb_array")
    observation, info = env.reset(seed=0)
    agents = [CEMAgent(env, 0, samples=2, iterations=1), MeanMotionAgent(env, 0), Descending(env)]
    actions = [agent.act(observation) for agent in agents]
    imagined = imagine(env, 2, action_mode="waypoint")
    lookahead = Lookahead(env)
    plans = torch.from_numpy(np.zeros((1, 8, 48)))
    return [
        RefineAgent(env, 0, samples=2, iterations=3).act(observation),
        observation,
        info,
        *actions,
        agents[0].plan(observation),
        imagined.reset(seed=0, options={"observation": observation}),
        imagined.step(np.zeros((2, 8))),
        Scorer(env, observation, 0)(plans),
        lookahead.score(lookahead.observe(observation), plans, 0).costs.numpy(),
        GoalEnv(env).compute_reward(*(observation[key].transpose(2, 0, 1) for key in ("image", "goal_image")), None),
        env.step(actions[0]),
        env.render(),
    ]


def test_the_planners_that_locate_and_descend_plan_the_same_under_several_settings_at_once():
    def plans():
        env = make(action_mode="joint", world_model="reproject", goals=1)
        observation = env.reset(seed=0, options={"task": 0})[0]
        return [agent.plan(observation) for agent in (RefineAgent(env, 0), GradientAgent(env, 0, samples=2))]

    with SETTINGS["autocast"](), SETTINGS["float64"](), SETTINGS["inference"]():
        results = plans()
    assert same(results, plans())


usual_results = cache(use_everything)


@pytest.mark.parametrize("name", SETTINGS)
def test_results_are_the_same(name):
    with SETTINGS[name]():
        before = current()
        results = use_everything()
        assert current() == before
    if "device" not in name:
        assert same(results, usual_results())
        return
    # With any default device set, torch leaves its fused kernels, such as the transformer's, and rounds differently.
    for result, usual in zip(tree_leaves(results), tree_leaves(usual_results()), strict=True):
        dtype = np.asarray(usual).dtype
        assert np.asarray(result).dtype == dtype
        if dtype == np.uint8:
            assert np.abs(result.astype(int) - usual).mean() < 0.05
        elif dtype.kind == "f":
            np.testing.assert_allclose(result, usual, atol=1e-4)
        else:
            assert same(result, usual)


@pytest.mark.parametrize("name", SETTINGS)
def test_a_scorer_has_a_gradient_when_its_caller_records_one(name):
    env = make(goals=1)
    observation = env.reset(seed=0)[0]
    usual = torch.zeros(1, 8, requires_grad=True)
    Scorer(env, observation, 0)(usual).backward()
    plans = torch.zeros(1, 8, requires_grad=True)
    with SETTINGS[name]():
        scorer = Scorer(env, observation, 0)
        costs = scorer(plans)
    if name in ("inference", "no grad"):
        assert isinstance(costs, np.ndarray)
        scorer(plans).backward()
        assert plans.grad.any()
    else:
        costs.backward()
        assert plans.grad.any() and plans.grad.equal(usual.grad)


def test_the_checks_pass_sound_parts_under_all_settings_at_once():
    with ExitStack() as stack:
        for enter in SETTINGS.values():
            stack.enter_context(enter())
        check_world_model("peva-mini")
        check_agent(RandomAgent, make(world_model="sim", goals=1))


def test_the_settings_come_back_after_an_error():
    with SETTINGS["float64"](), SETTINGS["inference"](), SETTINGS["autocast"]():
        before = current()
        with pytest.raises(ValueError, match="goals"):
            make(goals=0)
        assert current() == before
